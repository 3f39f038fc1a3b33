"""Making an environment from its manifest, which lists each file by its hash.

An environment's id is the manifest's own hash. So whoever supplies the files, an id can only ever
stand for one content.
"""

from __future__ import annotations

import errno
import hashlib
import json
import os
import platform
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.conda_packages import unpack_conda
from kiso_htcondor.on_node.prefix import Prefix
from kiso_htcondor.on_node.wheels import unpack_wheel

SPARE_BYTES = 100 << 20  # that an install leaves free, for the daemons and their jobs
_BINDINGS = ("htcondor", "htcondor2", "classad", "classad2")
_ACTIVATE_CONDA = """\
export CONDA_PREFIX="$VIRTUAL_ENV" PYTHONNOUSERSITE=1
for kiso_file in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do
    if [ -n "${BASH_VERSION:-}" ] && [ -e "$kiso_file" ]; then . "$kiso_file"; fi
done
"""


def environment_id(manifest: str) -> str:
    return hashlib.sha256(manifest.encode()).hexdigest()[:32]


def make_environment(
    text: str, draft: Path, final: Path, read: Callable[[dict[str, Any]], Iterable[bytes]]
) -> None:
    """It appears whole, or not at all. `read` gives a file that the manifest lists."""
    manifest = json.loads(text)
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        check_room(draft, manifest["bytes"] + max([0, *(f["size"] for f in own_files(manifest))]))
        prefix, spool = begin_environment(manifest, draft, final), draft / ".package"
        for file in own_files(manifest):
            keep_checked(read(file), spool, file)
            unpack_package(spool, file, prefix)
            spool.unlink()
        _finish_environment(manifest, prefix)
        draft.rename(final)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def own_files(manifest: dict[str, Any]) -> list[dict[str, Any]]:
    if platform.machine() not in manifest["files"]:
        raise ValueError(f"it was not built for {platform.machine()}")
    return list(manifest["files"][platform.machine()])


def check_room(folder: Path, size: int) -> None:
    free, needed = shutil.disk_usage(folder).free, size + SPARE_BYTES
    if needed > free:
        cause = f"No space left: it needs {needed // 10**6} MB, and {free // 10**6} MB are free"
        raise OSError(errno.ENOSPC, cause)


def keep_checked(blocks: Iterable[bytes], path: Path, file: dict[str, Any]) -> None:
    digest = hashlib.sha256()
    with path.open("wb") as kept:
        for block in blocks:
            digest.update(block)
            kept.write(block)
    if digest.hexdigest() != file["sha256"]:
        raise ValueError(f"{file['name']} does not have the hash that was locked")


def begin_environment(manifest: dict[str, Any], draft: Path, final: Path) -> Prefix:
    """Its `base` is the node's Python, a conda package, or for a layer another environment."""
    version, base = manifest["python"], manifest["base"]
    interpreter = "/usr/bin/env python3" if base == "layer" else f"{final}/bin/python"
    prefix = Prefix(draft, final, version, interpreter)
    if base == "system":
        folders = f"/usr/bin:/usr/local/bin:{Path(sys.executable).resolve().parent}"
        found = shutil.which(f"python{version}", path=folders)
        if not found:
            raise ValueError(f"the node has no python{version}")
        settings = f"home = {Path(found).parent}\ninclude-system-site-packages = false\n"
        prefix.write("pyvenv.cfg", settings.encode())
        prefix.link("lib64", "lib")
        for name in ("python", "python3", f"python{version}"):
            prefix.link(f"bin/{name}", found)
    return prefix


def unpack_package(
    path: Path, file: dict[str, Any], prefix: Prefix, *, only_programs: bool = False
) -> int:
    if file["kind"] == "wheel":
        return unpack_wheel(path, prefix, only_programs=only_programs)
    return unpack_conda(path, prefix, is_noarch_python=file["kind"] == "noarch python")


def _finish_environment(manifest: dict[str, Any], prefix: Prefix) -> None:
    base, final = manifest["base"], shlex.quote(str(prefix.final))
    lines = [f'export PATH={final}/bin:"$PATH"']
    if base == "layer":
        lines.append(
            f'export PYTHONPATH={final}/{prefix.site_packages}"${{PYTHONPATH:+:$PYTHONPATH}}"'
        )
    else:
        lines += [f"export VIRTUAL_ENV={final}", "deactivate() { :; }"]
    lines += [f"export {shlex.quote(f'{n}={v}')}" for n, v in manifest["variables"].items()]
    if base == "conda":
        lines.append(_ACTIVATE_CONDA)
    prefix.write("bin/activate", "\n".join(lines).encode() + b"\n")
    if base == "system":
        _lend_bindings(manifest["python"], prefix)


def _lend_bindings(version: str, prefix: Prefix) -> None:
    """HTCondor's own Python bindings come with the node, unless the project declares others."""
    if any(Path(prefix.draft, prefix.site_packages, name).exists() for name in _BINDINGS):
        return
    for folder in ("/usr/lib/python3/dist-packages", f"/usr/lib64/python{version}/site-packages"):
        for name in (name for name in _BINDINGS if os.path.isdir(f"{folder}/{name}")):  # noqa: PTH112
            prefix.link(f"{prefix.site_packages}/{name}", f"{folder}/{name}")
