"""Reading a lock in the format of PEP 751, for one Python on one kind of machine."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging import tags
from packaging.markers import Marker
from packaging.utils import parse_wheel_filename

from kiso_htcondor.runs.environment.declaration import parse_toml
from kiso_htcondor.runs.environment.packages import PackageFile

_OLD_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


@dataclass(frozen=True)
class Locked:
    name: str
    version: str
    wheel: PackageFile | None = None  # the best that fits
    has_compiled_wheels: bool = False
    sdist: PackageFile | None = None
    git: str | None = None  # as a requirement has it
    folder: Path | None = None


def read_lock(text: str, folder: Path, target: tuple[str, str, str]) -> dict[str, Locked]:
    """By name. `target` is a Python, a machine and a glibc, and paths start from `folder`."""
    python, machine, glibc = target
    ranks = {tag: rank for rank, tag in reversed(list(enumerate(_tags(python, machine, glibc))))}
    facts = {
        "python_version": ".".join(python.split(".")[:2]),
        **dict.fromkeys(("python_full_version", "implementation_version"), python),
        "sys_platform": "linux",
        "platform_system": "Linux",
        "os_name": "posix",
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
        "platform_machine": machine,
    }
    packages = parse_toml(folder / "pylock.toml", text).get("packages", ())
    wanted = (p for p in packages if "marker" not in p or Marker(p["marker"]).evaluate(facts))
    return {package["name"]: _locked(package, folder, ranks) for package in wanted}


def _locked(package: dict[str, Any], folder: Path, ranks: dict[tags.Tag, int]) -> Locked:
    listed = [*package.get("wheels", ()), *filter(None, map(package.get, ("archive", "sdist")))]
    files = [_file(each, folder) for each in listed]
    wheels = {
        file: parse_wheel_filename(file.name)[3] for file in files if file.name.endswith(".whl")
    }
    fitting = {
        file: min(ranks[t] for t in own if t in ranks)
        for file, own in wheels.items()
        if own & ranks.keys()
    }
    git = None
    if vcs := package.get("vcs"):
        within = f"#subdirectory={vcs['subdirectory']}" if vcs.get("subdirectory") else ""
        git = f"git+{vcs['url']}@{vcs['commit-id']}{within}"
    return Locked(
        package["name"],
        package.get("version", ""),
        min(fitting, key=fitting.__getitem__, default=None),
        any(tag.platform != "any" for own in wheels.values() for tag in own),
        next((file for file in files if file not in wheels), None),
        git,
        (folder / package["directory"]["path"]).resolve() if "directory" in package else None,
    )


def _file(entry: dict[str, Any], folder: Path) -> PackageFile:
    url = entry.get("url") or (folder / entry["path"]).resolve().as_uri()
    name = entry.get("name") or unquote(urlsplit(url).path).rpartition("/")[2]
    return PackageFile(name, url, "wheel", entry.get("hashes", {}).get("sha256"), entry.get("size"))


def _tags(python: str, machine: str, glibc: str) -> Iterator[tags.Tag]:
    version, platforms = tuple(map(int, python.split(".")[:2])), []
    for minor in range(int(glibc.split(".")[1]), 4, -1):
        names = filter(None, (f"manylinux_2_{minor}", _OLD_NAMES.get(minor)))
        platforms += [f"{name}_{machine}" for name in names]
    platforms.append(f"linux_{machine}")
    interpreter = f"cp{version[0]}{version[1]}"
    yield from tags.cpython_tags(version, [interpreter], platforms)
    yield from tags.compatible_tags(version, interpreter, platforms)
