"""The subcommands that look at a pool."""

from __future__ import annotations

import os
import sys
import time
from dataclasses import asdict
from pathlib import Path

import click

from kiso_htcondor.cli.common import (
    explained,
    file_argument,
    json_option,
    local_option,
    read_experiment,
    show,
)

_WATCH_SECONDS = 2


@click.command()
@file_argument
@click.option("--watch", is_flag=True, help="Keep showing it, until Ctrl-C.")
@local_option
@json_option
def status(file: Path, watch: bool, local: bool, as_json: bool) -> None:
    """Show the expected nodes against the pool, with slots and the queue."""
    if watch and as_json:
        raise click.UsageError("--json prints one document, so it cannot go with --watch.")
    with explained(as_json=as_json, healthy=False, nodes=[]):
        experiment = read_experiment(file)
        from kiso_htcondor.engine.status import watch_status
        from kiso_htcondor.sites.sites import Sites

        for report in watch_status(experiment, Sites(experiment, local=local)):
            if watch:
                click.clear()
            show(report.to_json(), report, as_json=as_json)
            if not watch:
                sys.exit(not report.healthy)
            try:
                time.sleep(_WATCH_SECONDS)
            except KeyboardInterrupt:
                sys.exit(not report.healthy)


@click.command()
@file_argument
@click.option(
    "--bundle",
    is_flag=True,
    help="Also write configuration and logs, without secrets, to an archive.",
)
@local_option
@json_option
def doctor(file: Path, bundle: bool, local: bool, as_json: bool) -> None:
    """Find why the pool or a job is stuck. Changes nothing."""
    with explained(as_json=as_json):
        experiment = read_experiment(file)
        from kiso_htcondor.engine.examine import examine
        from kiso_htcondor.engine.existing import existing
        from kiso_htcondor.sites.sites import Sites
        from kiso_htcondor.state import state_folder

        archive = Path(time.strftime("kiso-htcondor-%Y%m%d-%H%M%S.tar.gz")) if bundle else None
        experiment = existing(experiment, Sites(experiment, local=local))
        findings = examine(experiment.pools, state_folder(experiment.path, local=local), archive)
        document: dict[str, object] = {"findings": [asdict(finding) for finding in findings]}
        lines = [f"{'problem' if f.broken else 'note'}: {f}" for f in findings]
        lines = lines or ["No problem found."]
        if archive:
            document["bundle"] = str(archive)
            lines.append(f"Wrote {archive}.")
        show(document, "\n".join(lines), as_json=as_json)
        sys.exit(any(finding.broken for finding in findings))


class _WithRemoteCommand(click.Command):
    """Keeps what follows `--` apart, which click would mix with the optional file."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.meta["command"] = args[split + 1 :]
        return super().parse_args(ctx, args[:split])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND]"]


@click.command(cls=_WithRemoteCommand)
@click.argument("label")
@file_argument
@local_option
@click.pass_context
def ssh(context: click.Context, label: str, file: Path, local: bool) -> None:
    """Open a shell, or run a command, on the node with this label or name."""
    with explained():
        experiment = read_experiment(file)
        from kiso_htcondor.engine.existing import existing, nodes_called
        from kiso_htcondor.engine.shell import run_on_container, shell_command
        from kiso_htcondor.login import EdgeLogin
        from kiso_htcondor.sites.sites import Sites

        experiment = existing(experiment, Sites(experiment, local=local))
        nodes = nodes_called(label, experiment)
        if len(nodes) > 1:
            click.echo(
                f"{len(nodes)} nodes are labelled {label}; this is {nodes[0].name}.", err=True
            )
        if isinstance(nodes[0].login, EdgeLogin):
            sys.exit(run_on_container(nodes[0], context.meta["command"]))
        command = shell_command(nodes[0], context.meta["command"])
        os.execvp(command[0], command)
