"""The subcommands that need only the file."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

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
from kiso_htcondor.cli.starter import LAYOUTS, starter_file
from kiso_htcondor.engine.report import pool_reports
from kiso_htcondor.errors import InputError, Place, Problem
from kiso_htcondor.table import table


@click.command()
@file_argument
@click.option(
    "--layout", type=click.Choice(list(LAYOUTS)), default="distributed", show_default=True
)
def init(file: Path, layout: str) -> None:
    """Write a commented file to start from."""
    with explained():
        try:
            with file.open("x", encoding="utf-8") as stream:
                stream.write(starter_file(layout))
        except OSError as error:
            message = f"cannot write a new file: {error.strerror}"
            raise InputError([Problem(Place(str(file)), message, "Name another file.")]) from error
        click.echo(f"Wrote {file}. Edit it, then run `kiso-htcondor up`.")


@click.command()
@file_argument
@json_option
def check(file: Path, as_json: bool) -> None:
    """Validate the file. Needs no node, network or credentials."""
    from kiso_htcondor.plan import overrides
    from kiso_htcondor.progress import Progress

    with explained(as_json=as_json, valid=False):
        experiment = read_experiment(file)
        for warning in overrides.warnings(*experiment.pools):
            Progress().warn(str(warning))
        pools, nodes = len(experiment.pools), len(experiment.members)
        text = f"{file} is valid: {_counted(pools, 'pool')}, {_counted(nodes, 'node')}."
        show({"valid": True}, text, as_json=as_json)


@click.command()
@file_argument
@click.option("--live", is_flag=True, help="Also ask the nodes, and show what `up` would change.")
@local_option
@json_option
def plan(file: Path, live: bool, local: bool, as_json: bool) -> None:
    """Show the nodes, their kinds, and who needs a public address."""
    with explained(as_json=as_json):
        experiment = read_experiment(file)
        preview = None
        if live:
            from kiso_htcondor.engine.preview import preview_up
            from kiso_htcondor.sites.sites import Sites

            with live_progress() as progress:
                preview = preview_up(experiment, Sites(experiment, local=local), progress)
            experiment = preview.experiment
        members = experiment.members
        nodes = [
            {
                "name": member.name,
                "site": member.node.site,
                "kinds": member.kind_names,
                "needs_public_address": bool(member.public_reason),
                **(preview.of(member.name) if preview else {}),
            }
            for member in members
        ]
        text = table(
            ("NODE", "SITE", "KINDS", "PUBLIC ADDRESS"),
            (
                (
                    m.name,
                    m.node.site,
                    ", ".join(m.kind_names),
                    m.public_reason and f"yes: {m.public_reason}",
                )
                for m in members
            ),
        )
        document = {"nodes": nodes, "pools": list(map(asdict, pool_reports(experiment.pools)))}
        if preview:
            show({**document, **preview.to_json()}, f"{text}\n\n{preview}", as_json=as_json)
        else:
            show(document, text, as_json=as_json)


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}s" if number > 1 else f"{number} {noun}"
