"""The subcommand that lets someone else's nodes into a pool."""

from __future__ import annotations

from pathlib import Path

import click

from kiso_htcondor.api import Deployment
from kiso_htcondor.cli.common import file_argument, json_option, local_option, perform, pool_option


@click.command()
@click.argument("name")
@file_argument
@click.option(
    "--output",
    type=click.Path(path_type=Path, readable=False),
    required=True,
    help="Where to write the guest's token file.",
)
@click.option(
    "--for",
    "purposes",
    type=click.Choice(["execute", "submit", "flock"]),
    multiple=True,
    help="Execute nodes that join (the default), submit nodes that join, or a pool that flocks.",
)
@click.option("--days", type=float, default=30, show_default=True, help="How long the token lasts.")
@pool_option
@local_option
@json_option
def invite(
    name: str,
    file: Path | None,
    output: Path,
    purposes: tuple[str, ...],
    days: float,
    pool: str | None,
    local: bool | None,
    as_json: bool,
) -> None:
    """Write a token file for the guest NAME, and print the lines for the guest's file."""
    perform(
        lambda: Deployment(file, local=local, pool=pool).invite(
            name, output=output, purposes=purposes or "execute", days=days
        ),
        as_json,
    )
