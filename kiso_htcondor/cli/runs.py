"""The subcommands that run jobs and bring their results back."""

from __future__ import annotations

import sys
from typing import Any

import click

from kiso_htcondor.api import Deployment
from kiso_htcondor.cli.common import PATH, PassingOn, perform, subcommand

_LAST_FETCHED = "Default: where this machine last fetched the run."

_run_option = click.option("--run", metavar="ID", help="Which run. Default: the latest.")
_detach_option = click.option("--detach", is_flag=True, help="Return once the jobs are queued.")
_output_option = click.option("--output", type=PATH, metavar="DIR", help=_LAST_FETCHED)


@subcommand(cls=PassingOn, passed_on="arguments")
@click.argument("job", type=PATH)
@click.option("--output", type=PATH, metavar="DIR", help="Default: results/ID beside JOB.")
@_detach_option
@click.option("--up", is_flag=True, help="Deploy the pool first.")
@click.option("--down", is_flag=True, help="Take the pool down once every result is here.")
@click.option("--on", metavar="LABEL", help="The submit node to use.")
@click.option("--env", metavar="NAME[=VALUE]", multiple=True, help="A variable for every job.")
def run(**flags: Any) -> None:
    """Run a submit file or DAG on the pool, and fetch its results.

    The folder of JOB is uploaded. ARGUMENTS go to condor_submit or condor_submit_dag.
    """
    result = perform(Deployment.run, flags, repeatable=False, succeeded=False)
    sys.exit(not (flags["detach"] or result.succeeded) or flags["down"] != result.down)


@subcommand()
def runs(**flags: Any) -> None:
    """List the pool's runs, and whether each has been fetched."""
    perform(Deployment.runs, flags)


@subcommand()
@_run_option
@_output_option
@click.option("--wait", is_flag=True, help="Follow the run to its end.")
def fetch(**flags: Any) -> None:
    """Fetch what a run has made so far."""
    result = perform(Deployment.fetch, flags, succeeded=False)
    sys.exit(flags["wait"] and not result.succeeded)


@subcommand()
@_run_option
@_output_option
@_detach_option
def resume(**flags: Any) -> None:
    """Run again only what failed, with what you have edited since."""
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
