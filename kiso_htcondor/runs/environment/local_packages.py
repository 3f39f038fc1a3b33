"""The project itself, and other packages in folders on the laptop.

They form a layer of their own, so that an edit does not reinstall all the rest.
"""

from __future__ import annotations

import hashlib
import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kiso_htcondor.runs.environment.declaration import Declaration
from kiso_htcondor.runs.environment.downloads import cache_folder, local_file
from kiso_htcondor.runs.environment.indexes import Indexes
from kiso_htcondor.runs.environment.packages import Package, Resolution, UnresolvableError
from kiso_htcondor.runs.environment.uv import Uv
from kiso_htcondor.runs.project.folder import Folder

_MOST_COPIED_BYTES = 1 << 20


def fingerprint(folders: Sequence[Folder]) -> str:
    files = [
        {name: folder.original_digest(name) for name in _own_files(folder)} for folder in folders
    ]
    return hashlib.sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()[:32]


def build_layer(
    declaration: Declaration, folders: Sequence[Folder], python: str, machines: Sequence[str]
) -> Resolution:
    uv, packages = Uv(declaration.path.parent, Indexes(declaration)), []
    for folder in folders:
        into = cache_folder("built") / fingerprint([folder])
        fix = "Mend its build, or put what needs compiling in a wheel of its own."
        try:
            wheel = next(into.glob("*.whl"), None) or _build(uv, folder, python, into)
        except UnresolvableError as error:
            cause = f"the package in {folder.path} cannot be built for the pool: {error}"
            raise declaration.refusal(cause, fix, error.package) from error
        if not wheel:
            raise declaration.refusal(f"the package in {folder.path} would need compiling", fix)
        name, version = wheel.name.split("-")[:2]
        packages.append(Package(name, version, "built", dict.fromkeys(machines, local_file(wheel))))
    return Resolution(python, "layer", packages)


def _own_files(folder: Folder) -> list[str]:
    ours = folder.contents.keys() - folder.originals.keys()
    return [name for name in folder.files if name not in ours and not name.startswith("../")]


def _build(uv: Uv, folder: Folder, python: str, into: Path) -> Path | None:
    """In a copy, since build backends write beside the source."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, folder.path.name)
        copy.mkdir()
        for name in _own_files(folder):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            if folder.inputs[name].size > _MOST_COPIED_BYTES:
                (copy / name).symlink_to(folder.source(name))
            else:
                shutil.copy(folder.source(name), copy / name)
        for name in (".git", "pyproject.toml"):  # its version may come from the first
            if (folder.path / name).exists() and not (copy / name).exists():
                (copy / name).symlink_to(folder.path / name)
        return uv.build(copy.as_uri(), python, into)
