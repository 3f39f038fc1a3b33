"""Running uv, which resolves Python packages and builds those that come as source."""

from __future__ import annotations

import os
import re
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from uv import find_uv_bin

from kiso_htcondor.base import laptop
from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.redaction import redact
from kiso_htcondor.runs.environment.indexes import Indexes
from kiso_htcondor.runs.environment.packages import UnresolvableError

_SECONDS = 1800
_NEWEST_GLIBC = 40  # that uv has a name for
# Only a pure wheel is of use, so a build that compiles may as well fail at once.
_NO_COMPILERS = dict.fromkeys(("CC", "CXX", "FC", "CARGO", "RUSTC"), "false")
_UNBUILT = re.compile(r"Failed to (?:download and )?build `([\w.-]+)")
_UNREACHABLE = re.compile(r"Failed to fetch|Request failed|error sending request|HTTP status")
_OF_THIS_COMPUTER = re.compile(
    r"\.dist-info/(RECORD|INSTALLER|REQUESTED|direct_url\.json|uv_\w+\.json)$"
)


class Uv:
    def __init__(self, folder: Path, indexes: Indexes) -> None:
        """uv looks for its settings from `folder` upwards."""
        self._folder, self._indexes = folder, indexes

    def compile(
        self,
        sources: Sequence[str],
        text: str,
        target: tuple[str, str, str],
        constraints: Iterable[str],
        only_binary: Iterable[str],
    ) -> str:
        """Return a pylock.toml for the `target`: a Python, a machine and a glibc."""
        python, machine, glibc = target
        minor = min(int(glibc.split(".")[1]), _NEWEST_GLIBC)
        platform = f"{machine}-manylinux_2_{minor if minor > 30 else 28 if minor > 27 else 17}"
        with tempfile.NamedTemporaryFile("w", suffix=".txt") as file:
            print(*constraints, sep="\n", file=file, flush=True)
            return self._run(
                *("pip", "compile", *sources, "--format=pylock.toml", f"--constraints={file.name}"),
                *(f"--python-version={python}", f"--python-platform={platform}"),
                *(f"--only-binary={name}" for name in only_binary),
                *self._indexes.options,
                stdin=text,
            )

    def export(self) -> str:
        return self._run("export", "--frozen", "--no-dev", "--format=pylock.toml")

    def build(self, requirement: str, python: str, into: Path) -> Path | None:
        """Return its wheel, the same for the same source. None if that is not pure Python."""
        with tempfile.TemporaryDirectory() as target:
            self._run(
                *("pip", "install", "--no-deps", "--no-sources", "--link-mode=copy", "-r", "-"),
                *(f"--target={target}", f"--python-version={python}", *self._indexes.options),
                stdin=requirement,
            )
            [about] = Path(target).glob("*.dist-info")
            if not re.search(r"(?m)^Tag: .*-none-any", (about / "WHEEL").read_text()):
                return None
            into.mkdir(parents=True, exist_ok=True)
            draft = into / f".{os.getpid()}"
            _pack(Path(target), about, draft)
            return draft.rename(into / f"{about.stem}-py3-none-any.whl")

    def _run(self, *arguments: str, stdin: str = "") -> str:
        variables = os.environ | self._indexes.variables | _NO_COMPILERS
        options = [
            f"--directory={self._folder}",
            "--quiet",
            "--color=never",
            "--no-python-downloads",
        ]
        done = laptop.run(
            *(find_uv_bin(), *arguments, *options, f"--python={sys.executable}"),
            timeout=_SECONDS,
            name="uv",
            stdin=stdin,
            env=variables,
            check=False,
        )
        if not done.returncode:
            return done.stdout
        said = redact(" ".join(re.sub(r"[^\x20-\x7e]|\b(error|cause):", " ", done.stderr).split()))
        if unbuilt := _UNBUILT.search(said):
            raise UnbuiltError(said[:200] + said[200:][-400:], "", unbuilt[1])
        if _UNREACHABLE.search(said):
            cause = "this computer cannot read the package index"
            fix = "Check its connection and your index's settings, then try again."
            raise StepError(cause, fix, said[:1000], code="package_unavailable")
        raise UnresolvableError(said[:1500], "Change the versions that it asks for.")


class UnbuiltError(UnresolvableError):
    """A package that comes as source could not be built."""


def _pack(target: Path, about: Path, wheel: Path) -> None:
    names = []
    with zipfile.ZipFile(wheel, "w") as archive:
        for path in sorted(filter(Path.is_file, target.rglob("*"))):
            name, content = path.relative_to(target).as_posix(), path.read_bytes()
            if name == ".lock" or _OF_THIS_COMPUTER.search(name):
                continue
            if name.startswith("bin/"):
                name = f"{about.stem}.data/scripts/{path.name}"
                content = re.sub(
                    rb"\A#!(/bin/sh\n'''exec.*\n' '''|.*python.*)", b"#!python", content
                )
            member = zipfile.ZipInfo(name)
            member.external_attr = (path.stat().st_mode & 0o111 | 0o644) << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
            names.append(name)
        archive.writestr(
            zipfile.ZipInfo(f"{about.name}/RECORD"), "".join(f"{n},,\n" for n in names)
        )
