"""`pull`: fetch one Docker image afresh on every execute node."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass

from kiso_htcondor.base.errors import (
    AsleepError,
    Finding,
    InputError,
    Place,
    PoolError,
    Problem,
    StepError,
)
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.base.result import Result
from kiso_htcondor.doctor.containers import short_id
from kiso_htcondor.inventory.existing import asleep, existing
from kiso_htcondor.model.experiment import Experiment, Member
from kiso_htcondor.pool import connect
from kiso_htcondor.remote.connect import for_each
from kiso_htcondor.sites.sites import Sites

_PULL = """
command -v docker >/dev/null || exit 0
docker pull --quiet {image} >/dev/null && docker image inspect --format '{{{{.Id}}}}' {image}
"""
_PULL_SECONDS = 3600


@dataclass(frozen=True)
class PulledImage:
    name: str  # the node's
    id: str


@dataclass(frozen=True)
class Pulled(Result):
    image: str
    nodes: list[PulledImage]  # those that have Docker

    @property
    def summary(self) -> str:
        return "\n".join(f"{node.name}: {self.image} is {node.id}" for node in self.nodes)


def image_name(text: str) -> str:
    name = text.removeprefix("docker://")  # as `container_image` spells it
    if not re.fullmatch(r"\w[\w.:/@-]*", name, re.ASCII) or name.endswith((".yml", ".yaml")):
        fix = "Name the image first and then the file, as in `pull debian:13 experiment.yml`."
        raise InputError([Problem(Place("IMAGE"), f"{text!r} is not a Docker image's name", fix)])
    return name


def pull(experiment: Experiment, sites: Sites, progress: Progress, image: str) -> Pulled:
    """One node's failure stops no other."""
    experiment = existing(experiment, sites)
    executors, sleeping = [m for m in experiment.members if m.executes], asleep(experiment)

    def pull_on(member: Member) -> str:
        if member.name in sleeping:
            raise AsleepError
        progress.step(member.name, f"pulling {image}")
        script = _PULL.format(image=shlex.quote(image))
        answer = live.host(member).run(script, timeout=_PULL_SECONDS)
        if answer.status:
            raise StepError(
                f"Docker could not pull {image}",
                "Check the name, and that the node reaches the registry; for a private image, "
                "run `sudo docker login` on the node.",
                answer.complaint,
                code="image_unusable",
            )
        image_id = short_id(answer.text.strip())
        progress.step(member.name, f"has {image_id}" if image_id else "has no Docker")
        return image_id

    with connect(progress) as live:
        outcomes = for_each(executors, pull_on)
    if findings := [e.about(member.node) for member, e in outcomes if isinstance(e, StepError)]:
        raise PoolError(findings)
    if pulled := [PulledImage(m.name, str(image_id)) for m, image_id in outcomes if image_id]:
        return Pulled(image, pulled)
    fix = "Put the execute nodes' label under `software: docker`, and run `kiso-htcondor up`."
    raise PoolError([Finding("no execute node has Docker", fix, code="node_unsupported")])
