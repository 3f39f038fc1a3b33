"""A role's module, imported as Ansible would, with a folder standing in for the node's disk."""

import importlib.util
import os
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from kiso_htcondor.bundled import MODULES
from plugins.module_utils.htcondor import pending
from plugins.module_utils.htcondor.changes import converge
from plugins.module_utils.htcondor.errors import ModuleError


def import_module(role, monkeypatch, root):
    """Return a fresh copy, whose constant paths lie below `root`."""
    spec = importlib.util.spec_from_file_location(f"plugins.modules.{role}", MODULES / f"{role}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    move_paths(module, monkeypatch, root)
    move_paths(pending, monkeypatch, root)
    return module


def move_paths(module, monkeypatch, root):
    for name, value in list(vars(module).items()):
        if isinstance(value, Path):
            moved = root / value.relative_to("/")
            moved.parent.mkdir(parents=True, exist_ok=True)
            monkeypatch.setattr(module, name, moved)


def result_of(act, *, check_mode=False, **params):
    """What Ansible would get from a module that does `act`."""

    def end(**result):
        raise SystemExit(result)

    module = SimpleNamespace(
        params=params, check_mode=check_mode, _diff=True, warn=print, exit_json=end, fail_json=end
    )
    umask = os.umask(0o077)
    try:
        with mock.patch.dict(os.environ):
            converge(module, act, ModuleError("node_error", "it failed", "Repair it."))
    except SystemExit as ended:
        return ended.code
    finally:
        os.umask(umask)
