"""What the subcommands share: their arguments, their output, and how failures end them."""

from __future__ import annotations

import contextlib
import io
import json
import os
import re
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import click

from kiso_htcondor.api import Deployment
from kiso_htcondor.base.errors import InputError, KisoHTCondorError, PoolError, worded
from kiso_htcondor.base.result import Result

Shown = TypeVar("Shown", bound=Result)

PATH = click.Path(path_type=Path, readable=False)
POOL = click.Option(["--pool"], metavar="NAME", help="Act on this pool alone.")
LOCAL = click.Option(
    ["--local/--no-local"],
    default=None,
    help="Act on a rehearsal in local containers, not on real machines.",
)
JSON = click.Option(
    ["--json", "as_json"], is_flag=True, help="Print one JSON document and nothing else."
)


def subcommand(
    flags: Sequence[click.Option] = (POOL, LOCAL, JSON), **attributes: Any
) -> Callable[[Callable[..., None]], click.Command]:
    """As `click.command`. FILE and the `flags` follow the command's own parameters."""

    def make(function: Callable[..., None]) -> click.Command:
        command: click.Command = click.command(**attributes)(function)
        command.params += [click.Argument(["file"], required=False, type=PATH), *flags]
        return command

    return make


class PassingOn(click.Command):
    """The parameter `passed_on` gets what follows `--`, which click would mix with the file."""

    def __init__(self, *args: Any, passed_on: str, **attributes: Any) -> None:
        super().__init__(*args, **attributes)
        self._passed_on = passed_on

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.params[self._passed_on] = args[split + 1 :]
        return super().parse_args(ctx, args[:split])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), f"[-- {self._passed_on.upper()}]"]


class NameOrFile(click.Command):
    """Of the optional `named` and FILE, a lone one is the file if it is named like one."""

    def __init__(self, *args: Any, named: str, **attributes: Any) -> None:
        super().__init__(*args, **attributes)
        self._named = named

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        rest, given = super().parse_args(ctx, args), ctx.params
        if not given["file"] and re.search(r"(?i)\.ya?ml$|/", given[self._named] or ""):
            given["file"], given[self._named] = Path(given[self._named]), None
        return rest


def perform(
    method: Callable[..., Shown],
    flags: dict[str, Any],
    *,
    repeatable: bool = True,
    **on_failure: Any,
) -> Shown:
    """Call a method of `Deployment` and print its result, or end with its failure.

    The flags that name no deployment are the method's arguments.
    """
    arguments = dict(flags)
    as_json = arguments.pop("as_json", False)
    target = {name: arguments.pop(name, None) for name in ("file", "local", "pool")}
    with explained(as_json=as_json, repeatable=repeatable, **on_failure):
        with results_only():
            result = method(Deployment(**target), **arguments)
        show(result, as_json=as_json)
    return result


def show(result: Result, *, as_json: bool) -> None:
    if as_json:
        result.write_json(sys.stdout)
        sys.stdout.flush()
    elif text := str(result):
        click.echo(text)


def results_only() -> contextlib.AbstractContextManager[object]:
    """The testbeds' clients print, and standard output is for results alone."""
    return contextlib.redirect_stdout(sys.stderr)


@contextlib.contextmanager
def explained(
    *, as_json: bool = False, repeatable: bool = True, **on_failure: Any
) -> Iterator[None]:
    """End a failed command with its message and exit status. `on_failure` joins its JSON."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # names need not fit the locale
    try:
        yield
    except KisoHTCondorError as error:
        _fail(error, on_failure if as_json else None)
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, lambda *_: os._exit(130))  # a second waits for no thread
        hint = " The same command carries on from here." if repeatable else ""
        click.echo(f"\nInterrupted.{hint}", err=True)
        sys.exit(130)


def _fail(error: KisoHTCondorError, document: dict[str, Any] | None) -> NoReturn:
    if isinstance(error, InputError):
        texts = list(map(str, error.problems))
        problems = [{**asdict(p.place), "message": p.message, "fix": p.fix} for p in error.problems]
        details = {"problems": problems}
    else:
        assert isinstance(error, PoolError)
        texts = worded(error.findings)
        details = {"findings": [asdict(finding) for finding in error.findings]}
    for text in texts:
        click.echo(f"{click.style('error:', fg='red', bold=True)} {text}", err=True)
    if document is not None:
        click.echo(json.dumps({**document, "error": str(error), **details}, indent=2))
    sys.exit(error.exit_status)
