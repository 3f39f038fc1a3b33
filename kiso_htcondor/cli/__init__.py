"""The `kiso-htcondor` command. Each subcommand imports its stages itself, so that help is quick."""

from __future__ import annotations

import click

from kiso_htcondor import __version__
from kiso_htcondor.cli import change, files, images, inspect


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="kiso-htcondor", message="%(prog)s %(version)s")
def main() -> None:
    """Turn the labelled machines of an experiment file into a working HTCondor pool.

    Exit status: 0 for success, 1 when the deployment or the pool failed, 2 for bad input.
    """


for command in (
    *(files.init, files.check, files.plan),
    *(change.up, change.down, change.rotate_key, change.revoke, images.pull),
    *(inspect.status, inspect.doctor, inspect.ssh),
):
    main.add_command(command)
