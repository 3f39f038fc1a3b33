"""What the `kiso` command was asked to do. Both answers are None when Kiso is used as a library."""

from __future__ import annotations

from pathlib import Path

import click


def command() -> str | None:
    context = _kiso_context()
    return context.command.name if context else None


def experiment_file() -> Path | None:
    context = _kiso_context()
    path = Path(context.params["experiment_config"]) if context else None
    # Kiso has already emptied a pipe.
    return path if path and path.is_file() else None


def _kiso_context() -> click.Context | None:
    context = click.get_current_context(silent=True)
    return context if context and context.params.get("experiment_config") else None
