"""The subcommand for container images."""

from __future__ import annotations

import re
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
from kiso_htcondor.errors import InputError, Place, Problem


@click.command()
@click.argument("image")
@file_argument
@local_option
@json_option
def pull(image: str, file: Path, local: bool, as_json: bool) -> None:
    """Fetch a Docker image afresh on every execute node that has Docker."""
    with explained(as_json=as_json):
        image = _image_name(image)
        experiment = read_experiment(file)
        from kiso_htcondor.engine.images import pull_image
        from kiso_htcondor.sites.sites import Sites

        sites = Sites(experiment, local=local)
        with live_progress() as progress:
            ids = pull_image(experiment, sites, image, progress)
        text = "\n".join(f"{name}: {image} is {image_id}" for name, image_id in ids.items())
        nodes = [{"name": name, "id": image_id} for name, image_id in ids.items()]
        show({"image": image, "nodes": nodes}, text, as_json=as_json)


def _image_name(text: str) -> str:
    name = text.removeprefix("docker://")  # as `container_image` spells it
    if not re.fullmatch(r"\w[\w.:/@-]*", name, re.ASCII) or name.endswith((".yml", ".yaml")):
        fix = "Name the image first, as in `kiso-htcondor pull debian:13 experiment.yml`."
        raise InputError([Problem(Place("IMAGE"), f"{text!r} is not a Docker image's name", fix)])
    return name
