"""What Kiso was asked to do, by the `kiso` command or by a Python program."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click


@dataclass(frozen=True)
class Task:
    name: str | None  # "check", "up", "run" or "down"
    folder: Path  # the experiment's, which `run` copies
    force: bool = False
    sites: Sequence[dict[str, Any]] = ()  # the very ones that the task goes on to read
    experiments: Sequence[Any] = ()
    file: Path | None = None  # unless Kiso was given a mapping, or a pipe


def current_task() -> Task:
    """Kiso does not tell a plugin, so this reads the variables of its `validate_config`."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        own = frame.f_locals if frame.f_globals.get("__name__") == "kiso.task" else {}
        if own.keys() >= {"func", "wd", "args", "kwargs"}:
            force = own["kwargs"].get("force", own["args"][:1] == (True,))
            sites = getattr(own.get("kiso_config"), "sites", ())
            experiments = getattr(own.get("kiso_config"), "experiments", ())
            given = own.get("experiment_config")
            file = Path(given) if isinstance(given, str | Path) and Path(given).is_file() else None
            return Task(
                own["func"].__name__, Path(own["wd"]), bool(force), sites, experiments, file
            )
    file = named_file()
    return Task(kiso_command(), file.parent.resolve() if file else Path.cwd(), file=file)


def kiso_command() -> str | None:
    """None when Kiso is used as a library."""
    context = click.get_current_context(silent=True)
    return context.command.name if context and context.params.get("experiment_config") else None


def named_file() -> Path | None:
    """Return the experiment file on the `kiso` command's line, if there is such a command."""
    path = Path(click.get_current_context().params["experiment_config"]) if kiso_command() else None
    # Kiso has already emptied a pipe.
    return path if path and path.is_file() else None
