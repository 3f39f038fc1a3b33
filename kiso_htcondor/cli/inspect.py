"""The subcommands that look at a pool."""

from __future__ import annotations

import contextlib
import sys
import time
from pathlib import Path
from typing import Any

import click

from kiso_htcondor.api import Deployment
from kiso_htcondor.cli.common import (
    explained,
    file_argument,
    perform,
    pool_options,
    results_only,
    show,
)

_WATCH_SECONDS = 2


@click.command()
@file_argument
@click.option("--watch", is_flag=True, help="Keep showing it, until Ctrl-C.")
@pool_options
def status(
    file: Path | None, watch: bool, pool: str | None, local: bool | None, as_json: bool
) -> None:
    """Show the expected nodes against the pool, with slots and the queue."""
    if watch and as_json:
        raise click.UsageError("--json prints one document, so it cannot go with --watch.")
    with (
        explained(as_json=as_json, healthy=False, nodes=[]),
        contextlib.closing(Deployment(file, local=local, pool=pool).watch_status()) as statuses,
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


@click.command()
@file_argument
@click.option(
    "--bundle",
    is_flag=True,
    help="Also write configuration and logs, without secrets, to an archive.",
)
@pool_options
def doctor(**flags: Any) -> None:
    """Find why the pool or a job is stuck. Changes nothing."""
    sys.exit(any(finding.broken for finding in perform(Deployment.doctor, flags).findings))
