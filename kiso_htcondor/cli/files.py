"""The subcommands that need only the file."""

from __future__ import annotations

from typing import Any

import click

from kiso_htcondor.api import Deployment
from kiso_htcondor.cli.common import JSON, POOL, perform, subcommand
from kiso_htcondor.commands.init import LAYOUTS


@subcommand(flags=())
@click.option("--layout", type=click.Choice(LAYOUTS), default="distributed", show_default=True)
def init(**flags: Any) -> None:
    """Write a commented file to start from."""
    perform(Deployment.init, flags)


@subcommand([POOL, JSON])
def check(**flags: Any) -> None:
    """Validate the file and its token files. Needs no node, network or testbed credentials."""
    perform(Deployment.check, flags, valid=False)


@subcommand()
@click.option("--live", is_flag=True, help="Also ask the nodes, and show what `up` would change.")
def plan(**flags: Any) -> None:
    """Show the nodes, their kinds, and who needs a public address."""
    perform(Deployment.plan, flags)
