"""Python's callers may give an argument in several forms. Commands take one."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from kiso_htcondor.base.errors import InputError, Place, Problem

PathName = str | os.PathLike[str]


def as_path(name: PathName) -> Path:
    """No shell has been at a path that comes from Python."""
    return Path(os.path.expanduser(name))  # noqa: PTH111 (Path's raises for an unknown user)


def as_folder(output: PathName | None) -> Path | None:
    return None if output is None else as_path(output)


def as_words(arguments: str | Sequence[str]) -> list[str]:
    try:
        return shlex.split(arguments) if isinstance(arguments, str) else list(map(str, arguments))
    except ValueError as error:
        fix = "Close the quotes, or give a list of words."
        raise InputError([Problem(Place("arguments"), str(error).lower(), fix)]) from error


def as_assignments(env: Mapping[str, str] | Sequence[str]) -> list[str]:
    if isinstance(env, Mapping):
        return [f"{name}={value}" for name, value in env.items()]
    return [env] if isinstance(env, str) else list(env)
