"""What the subcommands share: their arguments, their output, and how failures end them."""

from __future__ import annotations

import contextlib
import io
import json
import os
import signal
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from kiso_htcondor.errors import InputError, KisoHTCondorError, PoolError, StepError
from kiso_htcondor.progress import Progress

if TYPE_CHECKING:
    from kiso_htcondor.model import Experiment

DEFAULT_FILE = "experiment.yml"

file_argument = click.argument(
    "file", default=DEFAULT_FILE, type=click.Path(path_type=Path, readable=False)
)
local_option = click.option(
    "--local", is_flag=True, help="Act on a rehearsal in local containers, not on real machines."
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document and nothing else."
)


def read_experiment(file: Path) -> Experiment:
    from kiso_htcondor.load import load

    experiment = load(file)
    for notice in experiment.notices:
        Progress().warn(str(notice))
    return experiment


def show(document: dict[str, Any], text: object, *, as_json: bool) -> None:
    click.echo(json.dumps(document, indent=2) if as_json else str(text))


@contextlib.contextmanager
def live_progress() -> Iterator[Progress]:
    progress = Progress()
    if sys.stderr.isatty():
        from kiso_htcondor.cli.terminal import TerminalProgress

        progress = TerminalProgress()
    # The testbeds' clients print, and standard output is for results alone.
    with contextlib.closing(progress), contextlib.redirect_stdout(sys.stderr):
        yield progress


@contextlib.contextmanager
def explained(*, as_json: bool = False, **on_failure: Any) -> Iterator[None]:
    """End a failed command with its message and exit status. `on_failure` joins its JSON."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # names need not fit the locale
    try:
        yield
    except KisoHTCondorError as error:
        _fail(error, on_failure if as_json else None)
    except OSError as error:
        if error.filename is None:
            raise
        fix = "Check that path's owner and mode, and that its disk has room."
        cause = f"cannot use {error.filename} on this machine: {error.strerror}"
        _fail(StepError(cause, fix), on_failure if as_json else None)
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, lambda *_: os._exit(130))  # a second waits for no thread
        click.echo("\nInterrupted. The same command carries on from here.", err=True)
        sys.exit(130)


def _fail(error: KisoHTCondorError, document: dict[str, Any] | None) -> NoReturn:
    if isinstance(error, InputError):
        items: list[Any] = error.problems
        details = {
            "problems": [{**asdict(p.place), "message": p.message, "fix": p.fix} for p in items]
        }
    else:
        items = error.findings if isinstance(error, PoolError) else [error]
        details = {"findings": [asdict(finding) for finding in items]}
    for item in items:
        click.echo(f"{click.style('error:', fg='red', bold=True)} {item}", err=True)
    if document is not None:
        click.echo(json.dumps({**document, "error": str(error), **details}, indent=2))
    sys.exit(error.exit_status)
