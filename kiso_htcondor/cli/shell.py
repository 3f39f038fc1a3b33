"""The subcommand `ssh`, which hands the terminal and its streams to the nodes."""

from __future__ import annotations

import os
import select
import sys
from typing import Any

import click

from kiso_htcondor.api.target import Target
from kiso_htcondor.cli.common import LOCAL, POOL, PassingOn, explained, subcommand


@subcommand([POOL, LOCAL], cls=PassingOn, passed_on="command")
@click.argument("label")
@click.option("--all", "every", is_flag=True, help="Run the command on every node with the label.")
def ssh(label: str, command: list[str], every: bool, **target: Any) -> None:
    """Open a shell, or run a command, on the node with this label or name."""
    if every and not command:
        raise click.UsageError("--all needs a command after `--`.")
    with explained(), Target(**target).working(live=False) as work:
        from kiso_htcondor.commands import ssh as remote_shell
        from kiso_htcondor.model.login import EdgeLogin

        nodes = work.do(remote_shell.find_nodes, label)
        if every:
            statuses = remote_shell.run_everywhere(nodes, command, _piped_input(), _print_line)
            for name, status in statuses.items():
                if status:
                    click.echo(f"{name}: exit status {status}", err=True)
            sys.exit(max(map(abs, statuses.values())))
        if len(nodes) > 1:
            click.echo(
                f"{len(nodes)} nodes are labelled {label}; this is {nodes[0].name}.", err=True
            )
        if isinstance(nodes[0].login, EdgeLogin):
            sys.exit(remote_shell.run_on_container(nodes[0], command))
        program = remote_shell.shell_command(nodes[0], command)
        os.execvp(program[0], program)


def _piped_input() -> bytes:
    """Every node gets the same, so all of it is read first."""
    if sys.stdin is None or sys.stdin.isatty():
        return b""
    if not select.select([sys.stdin], [], [], 2)[0]:
        click.echo("Waiting for standard input. If there is none, add </dev/null.", err=True)
    return sys.stdin.buffer.read()


def _print_line(name: str, is_error: bool, line: bytes) -> None:
    click.echo(f"{name}: ".encode() + line.removesuffix(b"\n"), err=is_error)
