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

from kiso_htcondor.runs.environment.declaration import Declaration, module_of, parse_toml
from kiso_htcondor.runs.environment.downloads import cache_folder, local_file
from kiso_htcondor.runs.environment.indexes import Indexes
from kiso_htcondor.runs.environment.packages import Package, Resolution, UnresolvableError
from kiso_htcondor.runs.environment.uv import Uv
from kiso_htcondor.runs.project.folder import Folder

_MOST_COPIED_BYTES = 1 << 20


def fingerprint(folders: Sequence[Folder]) -> str:
    files = [
        {
            name: folder.inputs[name].target or folder.original_digest(name)
            for name in _own_files(folder)
        }
        for folder in folders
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
    names = (n for n in folder.inputs if n not in ours and not n.startswith("../"))
    return [name for name in names if folder.inputs[name].kind != "folder"]


def _build(uv: Uv, folder: Folder, python: str, into: Path) -> Path | None:
    """In a copy, since build backends write beside the source."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, folder.path.name)
        copy.mkdir()
        for name in _own_files(folder):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            if folder.is_link(name):
                (copy / name).symlink_to(folder.inputs[name].target)
            elif folder.inputs[name].size > _MOST_COPIED_BYTES:
                (copy / name).symlink_to(folder.source(name))
            else:
                shutil.copy(folder.source(name), copy / name)
        for name in (".git", "pyproject.toml"):  # its version may come from the first
            if (folder.path / name).exists() and not (copy / name).exists():
                (copy / name).symlink_to(folder.path / name)
        _name_module(copy)
        return uv.build(copy.as_uri(), python, into)


def _name_module(copy: Path) -> None:
    """With no build system named, setuptools would refuse to choose between it and `data/`."""
    path = copy / "pyproject.toml"
    if not path.is_file() or any((copy / name).exists() for name in ("setup.py", "setup.cfg")):
        return
    document = parse_toml(path, text := path.read_text(encoding="utf-8-sig", errors="replace"))
    module = module_of(document)
    is_said = "build-system" in document or "setuptools" in document.get("tool", {})
    if (copy / module).is_dir() and not is_said:
        path.unlink()
        path.write_text(f'{text}\n[tool.setuptools.packages.find]\ninclude = ["{module}*"]\n')
