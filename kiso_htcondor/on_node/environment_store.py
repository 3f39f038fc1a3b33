"""On a submit node, as a run's owner: the packages that the pool has, and what was made of them."""

from __future__ import annotations

import contextlib
import http.client
import json
import os
import platform
import re
import shutil
import tempfile
import time
import urllib.request
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.bytecode import compile_modules
from kiso_htcondor.on_node.environments import (
    begin_environment,
    check_room,
    environment_id,
    keep_checked,
    own_files,
    unpack_package,
)
from kiso_htcondor.on_node.errors import RefusedError
from kiso_htcondor.on_node.files import atomic_write, digest_of, write_json
from kiso_htcondor.on_node.installed import ENVIRONMENTS, ask_installer
from kiso_htcondor.on_node.run_folders import built_folder, packages_folder
from kiso_htcondor.on_node.tools import config_value

_TRIAL_SECONDS = 3  # for an index to answer, and then to show how fast it is
_BUILD_SECONDS = 6 * 3600  # after which a command that has not finished is taken for dead


def main(top: str, record: str, declaration: str) -> dict[str, Any]:
    """This node's system, and the environments built for a declaration, the latest first."""
    paths = sorted(built_folder(top).glob(f"{declaration}-*.json"), key=os.path.getmtime)
    built = [json.loads(path.read_text()) for path in reversed(paths)]
    whole = [each for each in built if Path(packages_folder(top), f"{each['id']}.json").exists()]
    claim_environments(record, [each["id"] for each in whole])
    return {
        "built": [{**e, "is_here": Path(ENVIRONMENTS, e["id"]).is_dir()} for e in whole],
        "system": f"{config_value('ARCH')}/{config_value('OPSYSANDVER')}",
        "python": platform.python_version(),
        "glibc": str(os.confstr("CS_GNU_LIBC_VERSION")).rpartition(" ")[2],
    }


def claim_environments(record: str, ids: list[str]) -> None:
    """Keep them from `runs --prune` for as long as this run is there."""
    for each in ids if Path(record).exists() else ():  # a dry run has no records
        Path(record, f"environment-{each}").touch()


def lacking(top: str, digests: list[str]) -> dict[str, Any]:
    packages = packages_folder(top)
    packages.parent.mkdir(mode=0o700, exist_ok=True)
    packages.mkdir(exist_ok=True)
    atomic_write(packages / f".wanted-{Path(top).name}", " ".join(digests))  # not to be pruned
    absent = [digest for digest in digests if not (packages / digest).exists()]
    return {"lacking": absent, "free": shutil.disk_usage(packages).free}


def download(top: str, files: list[dict[str, Any]], least_rate: float) -> list[str]:
    """Return the hashes of those that came. A host that fails, or is slower, is given up."""
    fetched, given_up = [], set()
    for file in files:
        host, draft = file["url"].split("/")[2], _draft_of(top, file["sha256"])
        try:
            if host not in given_up:
                keep_checked(_from_index(file, least_rate), draft, file)
                draft.rename(packages_folder(top) / file["sha256"])
                fetched.append(file["sha256"])
        except (OSError, ValueError, http.client.HTTPException):
            given_up.add(host)
            with contextlib.suppress(OSError):
                draft.unlink()
    return fetched


def _from_index(file: dict[str, Any], least_rate: float) -> Iterator[bytes]:
    began, size = time.monotonic(), 0
    with urllib.request.urlopen(file["url"], timeout=_TRIAL_SECONDS) as answer:
        for block in iter(lambda: answer.read(1 << 16), b""):
            size, seconds = size + len(block), time.monotonic() - began
            if size > file["size"] or size < (seconds - _TRIAL_SECONDS) * least_rate:
                raise ValueError("it is too long or too slow")
            yield block


def accept(top: str, folder: str, digests: list[str]) -> list[str]:
    """Take what the laptop has sent to that folder. Return the hashes that do not hold."""
    wrong = [digest for digest in digests if digest_of(Path(folder, digest)) != digest]
    for digest in set(digests) - set(wrong):
        Path(folder, digest).rename(packages_folder(top) / digest)
    shutil.rmtree(folder, ignore_errors=True)
    return wrong


def build(top: str, record: str, manifest: dict[str, Any], about: dict[str, Any]) -> dict[str, Any]:
    """Compile its modules, and write its manifest. Completes `about`."""
    packages = packages_folder(top)
    try:
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=packages) as scratch:
            bytecode, size = _compile(manifest, packages, Path(scratch))
            programs = [path.name for path in Path(scratch).glob("tree/bin/*")]
    except (ValueError, zipfile.BadZipFile) as error:
        raise RefusedError(str(error)) from error
    files = {machine: [*own, *bytecode] for machine, own in manifest["files"].items()}
    text = json.dumps({**manifest, "files": files, "bytes": size, "format": 1}, sort_keys=True)
    about = {**about, "id": environment_id(text), "bytes": size}
    claim_environments(record, [about["id"]])
    atomic_write(packages / f"{about['id']}.json", text)
    with contextlib.suppress(FileNotFoundError):
        (packages / f".wanted-{Path(top).name}").unlink()
    return {**about, "programs": programs}


def keep_built(top: str, about: dict[str, Any]) -> None:
    """For later runs, once the nodes are known to have room for it."""
    built_folder(top).mkdir(exist_ok=True)
    write_json(built_folder(top) / f"{about['declaration']}-{about['id']}.json", about)


def install(top: str, environment: str) -> None:
    packages = packages_folder(top)

    def read(file: dict[str, Any]) -> Iterator[bytes]:
        with (packages / file["sha256"]).open("rb") as package:
            yield from iter(lambda: package.read(1 << 20), b"")

    ask_installer((packages / f"{environment}.json").read_text(), read)


def _draft_of(top: str, name: str) -> Path:
    return packages_folder(top) / f".draft-{name}-{os.getpid()}"


def _compile(
    manifest: dict[str, Any], packages: Path, scratch: Path
) -> tuple[list[dict[str, Any]], int]:
    """Return archives of compiled modules, and the installed size."""
    tree, files = scratch / "tree", own_files(manifest)
    tree.mkdir()
    check_room(tree, 2 * sum(file["size"] for file in files))
    prefix = begin_environment(manifest, tree, tree)
    size = sum(unpack_package(packages / f["sha256"], f, prefix, only_programs=True) for f in files)
    wheels = [packages / file["sha256"] for file in files if file["kind"] == "wheel"]
    archives = compile_modules(prefix, wheels, packages)
    return [file for file, _ in archives], size + sum(own for _, own in archives)


def prune_environments(top: str, kept: list[str]) -> list[str]:
    """Delete all but those, and the packages that those do not use. Return the ids that went."""
    packages, gone = packages_folder(top), []
    needed: set[str] = set()
    for path in (*packages.glob(".draft-*"), *packages.glob(".wanted-*")):
        if path.lstat().st_mtime < time.time() - _BUILD_SECONDS:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        elif path.name.startswith(".wanted-"):
            needed.update(path.read_text().split())
    for path in packages.glob("*.json"):
        if path.stem in kept:
            needed.update(re.findall(r'"sha256": "(\w+)"', path.read_text()))
        else:
            gone.append(path.stem)
            for each in (*built_folder(top).glob(f"*-{path.name}"), path):
                each.unlink()
    for path in packages.glob("[0-9a-f]" * 64):
        if path.name not in needed:
            path.unlink()
    return gone
