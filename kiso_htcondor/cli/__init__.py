"""The `kiso-htcondor` command. Each subcommand calls the method of `Deployment` of its name."""

from __future__ import annotations

import contextlib
import errno
import sys
from itertools import chain
from typing import Any

import click

from kiso_htcondor.base.version import __version__
from kiso_htcondor.cli import change, files, inspect, runs, shell, studies

_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)
_GROUPS = {
    "Describe a pool": (files.init, files.check, files.plan),
    "Make and change it": (change.up, change.down, change.autoscale, change.pull),
    "Run work on it": (runs.run, runs.execute, runs.sweep, runs.fetch, runs.resume, runs.cancel),
    "Compare runs": (studies.study, studies.compare),
    "See what it does": (
        *(runs.jobs, runs.logs, runs.runs, runs.report),
        *(inspect.status, inspect.doctor, shell.ssh),
    ),
    "Share and secure it": (change.invite, change.revoke, change.rotate_key),
}


class _Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, commands in _GROUPS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [
                        (f"{c.name:{width}}", c.get_short_help_str(formatter.width - width - 6))
                        for c in commands
                    ]
                )

    def main(self, *args: Any, **kwargs: Any) -> Any:
        """Covers --help too. Click itself ends quietly on a closed pipe."""
        try:
            return super().main(*args, **kwargs)
        except OSError as error:
            if error.errno not in _CANNOT_WRITE:
                raise
            with contextlib.suppress(OSError):
                click.echo(f"error: cannot write the output: {error.strerror}", err=True)
            # Or Python would try the unwritten rest again as it exits, and change the status.
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(OSError):
                    stream.close()
            sys.exit(1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="kiso-htcondor", message="%(prog)s %(version)s")
def main() -> None:
    """Turn the labelled machines of an experiment file into a working HTCondor pool.

    FILE defaults to $KISO_HTCONDOR_FILE, or experiment.yml. KISO_HTCONDOR_LOCAL=1 stands for
    --local.

    Exit status: 0 for success, 1 when the deployment or the pool failed, 2 for bad input.
    """


for command in chain(*_GROUPS.values()):
    main.add_command(command)
