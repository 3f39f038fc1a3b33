"""The subcommands that run jobs and bring their results back."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import click

from kiso_htcondor.api import Deployment
from kiso_htcondor.cli.common import (
    JSON,
    LOCAL,
    PATH,
    POOL,
    NameOrFile,
    PassingOn,
    perform,
    subcommand,
)

_LAST_FETCHED = "Default: where this machine last fetched the run."

_run_option = click.option("--run", metavar="ID", help="Which run. Default: the latest.")
_detach_option = click.option("--detach", is_flag=True, help="Return once the jobs are queued.")
_output_option = click.option("--output", type=PATH, metavar="DIR", help=_LAST_FETCHED)


_STARTING = (
    click.Option(
        ["--output"], type=PATH, metavar="DIR", help="Default: results/ID in the project."
    ),
    click.Option(["--detach"], is_flag=True, help="Return once the jobs are queued."),
    click.Option(["--dry-run"], is_flag=True, help="Say what would happen, and queue nothing."),
    click.Option(["--up"], is_flag=True, help="Deploy the pool first."),
    click.Option(["--down"], is_flag=True, help="Take the pool down once every result is here."),
    click.Option(["--on"], metavar="LABEL", help="The submit node to use."),
    click.Option(
        ["--env"], metavar="NAME[=VALUE]", multiple=True, help="A variable for every job."
    ),
    click.Option(
        ["--root"], type=PATH, metavar="DIR", help="Upload all of DIR, and submit from here."
    ),
    click.Option(
        ["--requirements"], type=PATH, metavar="PATH", help="The file that declares the packages."
    ),
    click.Option(["--no-requirements"], is_flag=True, help="Use only the nodes' own packages."),
    *(POOL, LOCAL, JSON),
)


_SWEEPING = (
    click.Option(
        ["--grid"],
        metavar="NAME=VALUES",
        multiple=True,
        help="A parameter of a sweep, such as lr=0.1,0.01 or seed=1..50.",
    ),
    click.Option(
        ["--table"], type=PATH, metavar="CSV", help="Parameters, with a row for each set."
    ),
    click.Option(["--cpus"], type=int, metavar="N", help="Cores for each task. Default: 1."),
    click.Option(
        ["--memory"], metavar="SIZE", help="For each task, as 4GB. Default: its cores' share."
    ),
    click.Option(["--disk"], metavar="SIZE", help="For what each task writes."),
    click.Option(["--gpus"], type=int, metavar="N", help="GPUs for each task."),
    click.Option(
        ["--timeout"], type=float, metavar="SECONDS", help="Fail a task that runs longer."
    ),
)


@subcommand(_STARTING, cls=PassingOn, passed_on="arguments")
@click.argument("job", type=PATH)
def run(**flags: Any) -> None:
    """Run a submit file or DAG on the pool, and fetch its results.

    Its project is uploaded, with its Python packages. ARGUMENTS go to condor_submit or
    condor_submit_dag.
    """
    _start(Deployment.run, flags)


@subcommand(_STARTING, name="exec", cls=PassingOn, passed_on="command")
def execute(**flags: Any) -> None:
    """Run a driver, such as Snakemake or a Dask script, on the submit node.

    The current folder is its project, and the jobs that it submits belong to the run.
    """
    _start(Deployment.exec, {**flags, "on_output": _relay(only_stderr=flags["as_json"])})


@subcommand((*_SWEEPING, *_STARTING), cls=PassingOn, passed_on="command")
def sweep(**flags: Any) -> None:
    """Run a command once for each set of parameters.

    {NAME} in COMMAND stands for a parameter. The current folder is the project, and what a task
    writes arrives in files/TASK.
    """
    _start(Deployment.sweep, flags)


def _start(method: Callable[..., Any], flags: dict[str, Any]) -> None:
    result = perform(method, flags, repeatable=False, succeeded=False)
    if flags["dry_run"]:
        sys.exit(not result.succeeded)
    sys.exit(not (flags["detach"] or result.succeeded) or flags["down"] != result.down)


def _relay(*, only_stderr: bool = False) -> Callable[[bytes, bool], None]:
    """To the streams as they are now, before a command has standard output put aside."""
    streams = sys.stdout, sys.stderr

    def relay(piece: bytes, is_error: bool) -> None:
        click.echo(piece, streams[is_error or only_stderr], nl=False)

    return relay


@subcommand()
@click.option("--prune", is_flag=True, help="Delete those that have ended and been fetched whole.")
def runs(**flags: Any) -> None:
    """List the pool's runs, and whether each has been fetched."""
    perform(Deployment.runs, flags)


@subcommand()
@_run_option
def jobs(**flags: Any) -> None:
    """List a run's jobs: their states, nodes and times, and why one waits."""
    perform(Deployment.jobs, flags)


@subcommand(cls=NameOrFile, named="job")
@click.argument("job", required=False)
@_run_option
@click.option("--follow", "-f", is_flag=True, help="Go on until the job ends.")
def logs(job: str | None, **flags: Any) -> None:
    """Print a job's output and error, whether it runs or has ended.

    JOB is an id, a process number, a DAG's node or a task. Default: the first that failed, or
    else the first that runs.
    """
    if flags["follow"] and flags["as_json"]:
        raise click.UsageError("--follow prints as it goes, so it cannot go with --json.")
    on_output = None if flags["as_json"] else _relay()
    perform(Deployment.logs, {**flags, "job": job, "on_output": on_output}, repeatable=False)


@subcommand()
@_run_option
@_output_option
@click.option("--wait", is_flag=True, help="Follow the run to its end.")
def fetch(**flags: Any) -> None:
    """Fetch what a run has made so far."""
    result = perform(Deployment.fetch, flags, succeeded=False)
    sys.exit(flags["wait"] and not result.succeeded)


@subcommand((*_SWEEPING, POOL, LOCAL, JSON))
@_run_option
@_output_option
@_detach_option
def resume(**flags: Any) -> None:
    """Run again only what failed, with what you have edited since.

    For a sweep, its flags replace what it had, and any new tasks run too.
    """
    result = perform(Deployment.resume, flags, repeatable=False, succeeded=False)
    sys.exit(not (flags["detach"] or result.succeeded))


@subcommand()
@_run_option
def cancel(**flags: Any) -> None:
    """Remove a run's jobs, and keep its results."""
    perform(Deployment.cancel, flags)


@subcommand()
@click.option("--output", type=PATH, metavar="DIR", help="Default: results/report beside FILE.")
def report(**flags: Any) -> None:
    """Write a table and a report of every job in the pool's history."""
    perform(Deployment.report, flags)
