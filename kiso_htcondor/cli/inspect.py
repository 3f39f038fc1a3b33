"""The subcommands that look at a pool."""

from __future__ import annotations

import contextlib
import sys
import time
from typing import Any

import click

from kiso_htcondor.api import Deployment
from kiso_htcondor.cli.common import explained, perform, results_only, show, subcommand

_WATCH_SECONDS = 2


@subcommand()
@click.option("--watch", is_flag=True, help="Keep showing it, until Ctrl-C.")
def status(watch: bool, as_json: bool, **target: Any) -> None:
    """Show the expected nodes against the pool, with slots and the queue."""
    if watch and as_json:
        raise click.UsageError("--json prints one document, so it cannot go with --watch.")
    with (
        explained(as_json=as_json, healthy=False, nodes=[]),
        contextlib.closing(Deployment(**target).watch_status()) as statuses,
    ):
        while True:
            with results_only():
                status = next(statuses)
            if watch:
                click.clear()
            show(status, as_json=as_json)
            if not watch:
                break
            try:
                time.sleep(_WATCH_SECONDS)
            except KeyboardInterrupt:
                break
    sys.exit(not status.healthy)


@subcommand()
@click.option(
    "--bundle",
    is_flag=True,
    help="Also write configuration and logs, without secrets, to an archive.",
)
def doctor(**flags: Any) -> None:
    """Find why the pool or a job is stuck. Changes nothing."""
    sys.exit(any(finding.broken for finding in perform(Deployment.doctor, flags).findings))
