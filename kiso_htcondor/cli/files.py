"""The subcommands that need only the file."""

from __future__ import annotations

from typing import Any

import click

from kiso_htcondor.api import Deployment
from kiso_htcondor.cli.common import (
    file_argument,
    json_option,
    perform,
    pool_option,
    pool_options,
)
from kiso_htcondor.commands.init import LAYOUTS


@click.command()
@file_argument
@click.option("--layout", type=click.Choice(LAYOUTS), default="distributed", show_default=True)
def init(**flags: Any) -> None:
    """Write a commented file to start from."""
    perform(Deployment.init, flags)


@click.command()
@file_argument
@pool_option
@json_option
def check(**flags: Any) -> None:
    """Validate the file and its token files. Needs no node, network or testbed credentials."""
    perform(Deployment.check, flags, valid=False)


@click.command()
@file_argument
@click.option("--live", is_flag=True, help="Also ask the nodes, and show what `up` would change.")
@pool_options
def plan(**flags: Any) -> None:
    """Show the nodes, their kinds, and who needs a public address."""
    perform(Deployment.plan, flags)
