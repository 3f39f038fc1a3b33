"""A role's module, imported as Ansible would, with a folder standing in for the node's disk."""

import importlib.util
from pathlib import Path

import ansible.module_utils

from kiso_htcondor.bundled import ROLES


def import_module(role, monkeypatch, root):
    """Return a fresh copy, whose constant paths lie below `root`."""
    monkeypatch.setattr(
        ansible.module_utils,
        "__path__",
        [*ansible.module_utils.__path__, str(ROLES / role / "module_utils")],
    )
    spec = importlib.util.spec_from_file_location(role, ROLES / role / f"library/{role}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    move_paths(module, monkeypatch, root)
    return module


def move_paths(module, monkeypatch, root):
    for name, value in list(vars(module).items()):
        if isinstance(value, Path):
            moved = root / value.relative_to("/")
            moved.parent.mkdir(parents=True, exist_ok=True)
            monkeypatch.setattr(module, name, moved)
