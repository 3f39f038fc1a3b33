"""Serves `deployment.htcondor`, a key that Kiso registers itself and lets nobody share.

Kiso loads every plugin as it starts, in no fixed order, so it may hold its built-in's classes
already. They are therefore changed in place, and only in memory.
"""

from __future__ import annotations

import dataclasses
import inspect
import multiprocessing
import os
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any, get_args

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.plugin.deployment import PoolDeployment, without_traceback
from kiso_htcondor.plugin.entry import KEYS, KisoEntry
from kiso_htcondor.plugin.task import named_file

_SWITCH = "KISO_HTCONDOR_TAKEOVER"
_METHODS = ("__init__", "check", "__call__")
_RENAME = "Rename the key `htcondor` to `htcondor_pool` in the experiment file"


def take_over() -> None:
    if os.environ.get(_SWITCH) == "0" or find_spec("kiso") is None:
        return
    built_in = None
    try:
        (entry_point,) = set(entry_points(group="kiso.deployment", name="htcondor"))
        built_in = entry_point.load()
        _replace(built_in)
    except Exception as error:  # noqa: BLE001 - whatever has changed, Kiso must still start
        if multiprocessing.current_process().name == "MainProcess":
            Progress().warn(
                f"kiso-htcondor cannot serve `htcondor:` in this release of Kiso ({error}), so "
                f"Kiso's own installer would run. {_RENAME}, and set {_SWITCH}=0 to hide this."
            )
        if inspect.isclass(built_in) and "__call__" in vars(built_in):
            _keep_off_our_pools(built_in)


def _replace(built_in: Any) -> None:
    (entry_class,) = get_args(built_in.config_type)
    methods = {name for name, _ in inspect.getmembers(built_in, inspect.isroutine)}
    if unknown := {name for name in methods if not name.startswith("_")} - {"check"}:
        raise TypeError(f"its installer has new methods: {', '.join(sorted(unknown))}")
    for name in _METHODS:
        if _parameters(built_in, name) != _parameters(PoolDeployment, name):
            raise TypeError(f"its installer's {name} has other parameters")
    if unknown := {field.name for field in dataclasses.fields(entry_class)} - set(KEYS):
        raise TypeError(f"its entries have new keys: {', '.join(sorted(unknown))}")
    if entry_class.__dataclass_params__.frozen or hasattr(entry_class, "__slots__"):
        raise TypeError("its entries cannot take more keys")

    for name in ("__annotations__", "__dataclass_fields__", "__init__"):
        setattr(entry_class, name, getattr(KisoEntry, name))
    for name in ("schema", *_METHODS):
        setattr(built_in, name, vars(PoolDeployment)[name])


def _parameters(cls: type, method: str) -> list[str]:
    return list(inspect.signature(vars(cls)[method]).parameters)


def _keep_off_our_pools(built_in: Any) -> None:
    install = built_in.__call__

    def install_elsewhere(*arguments: Any, **keywords: Any) -> Any:
        from kiso_htcondor.sites.kiso_record import has_machines

        with without_traceback():
            if has_machines(named_file() or Path("experiment.yml")):
                raise StepError(
                    "Kiso's own installer would restart this pool, and kill its jobs",
                    f"{_RENAME}. To use Kiso's installer all the same, set {_SWITCH}=0.",
                    code="pool_conflict",
                )
        return install(*arguments, **keywords)

    built_in.__call__ = install_elsewhere
