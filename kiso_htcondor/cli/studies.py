"""The subcommands that repeat and compare runs."""

from __future__ import annotations

import sys
from typing import Any

import click

from kiso_htcondor.api import Deployment
from kiso_htcondor.cli.common import JSON, PATH, NameOrFile, perform, subcommand


@subcommand(cls=NameOrFile, named="name")
@click.argument("name", required=False)
@click.option("--output", type=PATH, metavar="DIR", help="Default: output, beside FILE.")
@click.option("--force", is_flag=True, help="Set the earlier runs aside, and start anew.")
def study(**flags: Any) -> None:
    """Repeat and vary the file's experiments, and draw their figures.

    It runs those of `kind: htcondor`, or the one called NAME, into output/NAME.
    """
    sys.exit(not perform(Deployment.study, flags, succeeded=False).succeeded)


@click.command(params=[JSON])
@click.argument("folders", metavar="DIR...", nargs=-1, type=PATH)
@click.option("--output", type=PATH, metavar="DIR", help="Default: results/compare.")
def compare(**flags: Any) -> None:
    """Write a table and figures of the runs in folders of results.

    Each DIR is one run's folder, or holds such folders. It needs no pool.
    """
    perform(Deployment.compare, flags)
