"""The subcommands that change a pool."""

from __future__ import annotations

import contextlib
import json
import sys
from typing import TYPE_CHECKING, Any

import click

from kiso_htcondor.api import Deployment
from kiso_htcondor.cli.common import LOCAL, PATH, POOL, explained, perform, results_only, subcommand

if TYPE_CHECKING:
    from kiso_htcondor.autoscale import Decision

_JSON_LINES = click.Option(
    ["--json", "as_json"], is_flag=True, help="Print each decision as a line of JSON."
)


@subcommand()
@click.option(
    "--drain-timeout",
    type=click.IntRange(min=0),
    default=600,
    show_default=True,
    metavar="SECONDS",
    help="How long running jobs may take to finish on a node that must restart or leave.",
)
@click.option("--force", is_flag=True, help="Do not wait for jobs, nor keep a queue's node.")
@click.option("--wake", is_flag=True, help="Wake the sleeping nodes too, and prove them.")
@click.option("--bare", is_flag=True, help="With --local: start new nodes without HTCondor.")
def up(**flags: Any) -> None:
    """Make the pool match the file, then prove it with real jobs."""
    perform(Deployment.up, flags, ready=False)


@subcommand()
def rotate_key(**flags: Any) -> None:
    """Do `up` with a new signing key, which voids every token."""
    perform(Deployment.rotate_key, flags, ready=False)


@subcommand()
@click.argument("node")
@click.option("--undo", is_flag=True, help="Let a revoked node back in, and do `up`.")
def revoke(**flags: Any) -> None:
    """Cut one node or guest off from the pool at once, without touching it."""
    perform(Deployment.revoke, flags)


@subcommand()
@click.argument("image")
def pull(**flags: Any) -> None:
    """Fetch a Docker image afresh on every execute node that has Docker."""
    perform(Deployment.pull, flags)


@subcommand()
@click.option("--force", is_flag=True, help="Go ahead despite queued jobs and unfetched results.")
def down(**flags: Any) -> None:
    """Remove what `up` made. Refuses while jobs are queued or results are not fetched."""
    perform(Deployment.down, flags)


@subcommand()
@click.argument("name")
@click.option("--output", type=PATH, required=True, help="Where to write the guest's token file.")
@click.option(
    "--for",
    "purposes",
    type=click.Choice(["execute", "submit", "flock"]),
    multiple=True,
    default=["execute"],
    help="Execute nodes that join (the default), submit nodes that join, or a pool that flocks.",
)
@click.option("--days", type=float, default=30, show_default=True, help="How long the token lasts.")
def invite(**flags: Any) -> None:
    """Write a token file for the guest NAME, and print the lines for the guest's file."""
    perform(Deployment.invite, flags)


@subcommand([POOL, LOCAL, _JSON_LINES])
def autoscale(as_json: bool, **target: Any) -> None:
    """Wake nodes for waiting jobs, and put idle ones to sleep, until interrupted."""
    output = sys.stdout

    def show(decision: Decision) -> None:
        click.echo(json.dumps(decision.to_json()) if as_json else str(decision), output)

    with explained(), results_only(), contextlib.suppress(KeyboardInterrupt):
        Deployment(**target).autoscale(on_decision=show)
