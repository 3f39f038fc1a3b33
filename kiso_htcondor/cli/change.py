"""The subcommands that change a pool."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from kiso_htcondor.cli.common import (
    explained,
    file_argument,
    json_option,
    live_progress,
    local_option,
    read_experiment,
    show,
)


@click.command()
@file_argument
@click.option(
    "--drain-timeout",
    type=click.IntRange(min=0),
    default=600,
    show_default=True,
    metavar="SECONDS",
    help="How long running jobs may take to finish on a node that must restart or leave.",
)
@click.option("--force", is_flag=True, help="Do not wait for jobs, nor keep a queue's node.")
@local_option
@json_option
def up(file: Path, drain_timeout: int, force: bool, local: bool, as_json: bool) -> None:
    """Make the pool match the file, then prove it with real jobs."""
    _up(file, local, as_json, force=force, drain_timeout=drain_timeout)


@click.command("rotate-key")
@file_argument
@local_option
@json_option
def rotate_key(file: Path, local: bool, as_json: bool) -> None:
    """Do `up` with a new signing key, which voids every token."""
    _up(file, local, as_json, rotate_key=True)


def _up(file: Path, local: bool, as_json: bool, **policy: Any) -> None:
    with explained(as_json=as_json, ready=False):
        experiment = read_experiment(file)
        from kiso_htcondor.engine.up import up as bring_up
        from kiso_htcondor.plan.wanted import Policy
        from kiso_htcondor.sites.sites import Sites

        sites = Sites(experiment, local=local)
        with live_progress() as progress:
            report = bring_up(experiment, sites, progress, policy=Policy(**policy))
        show(report.to_json(), report, as_json=as_json)


@click.command()
@click.argument("node")
@file_argument
@local_option
@json_option
def revoke(node: str, file: Path, local: bool, as_json: bool) -> None:
    """Cut one node off from the pool at once, without touching it."""
    with explained(as_json=as_json):
        experiment = read_experiment(file)
        from kiso_htcondor.engine.revoke import revoke_node
        from kiso_htcondor.sites.sites import Sites

        sites = Sites(experiment, local=local)
        with live_progress() as progress:
            name = revoke_node(experiment, sites, node, progress)
        text = f"{name} is revoked. Take it out of the file, or the next `up` gives it a new token."
        show({"revoked": name}, text, as_json=as_json)


@click.command()
@file_argument
@click.option("--force", is_flag=True, help="Go ahead although jobs are queued.")
@local_option
@json_option
def down(file: Path, force: bool, local: bool, as_json: bool) -> None:
    """Remove what `up` made. Refuses while jobs are queued."""
    with explained(as_json=as_json):
        experiment = read_experiment(file)
        from kiso_htcondor.engine.down import down as take_down
        from kiso_htcondor.sites.sites import Sites

        sites = Sites(experiment, local=local)
        with live_progress() as progress:
            report = take_down(experiment, sites, progress, force=force)
        show(asdict(report), report, as_json=as_json)
