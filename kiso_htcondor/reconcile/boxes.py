"""Refusing, before Vagrant makes any machine, a system that is known to get no HTCondor."""

from __future__ import annotations

import re
from collections.abc import Mapping

from kiso_htcondor.base.errors import InputError, Problem, StepError
from kiso_htcondor.model.experiment import Experiment, Member
from kiso_htcondor.model.releases import CHANNELS, LTS_CHANNELS
from kiso_htcondor.observe.packages import PackageFacts, Platform, Reach
from kiso_htcondor.plan.packages.source import Request, choose
from kiso_htcondor.sites.kiso_record import has_machines
from kiso_htcondor.sites.vagrant import boxes
from kiso_htcondor.sites.vagrant.layout import Layout

# Their boxes are bare systems. Anyone else's may bring an HTCondor of its own.
_PUBLISHERS = ("bento", "generic", "debian", "ubuntu", "cloud-image", "rockylinux", "almalinux")
_SYSTEMS = {
    r"debian[-/]?11|bullseye": ("debian", "11"),
    r"debian[-/]?12|bookworm": ("debian", "12"),
    r"debian[-/]?13|trixie": ("debian", "13"),
    r"ubuntu-?20\.?04|focal": ("ubuntu", "20.04"),
    r"ubuntu-?22\.?04|jammy": ("ubuntu", "22.04"),
    r"ubuntu-?24\.?04|noble": ("ubuntu", "24.04"),
    r"(rocky|alma)(linux)?[-/]?8": ("el", "8"),
    r"(rocky|alma)(linux)?[-/]?9": ("el", "9"),
    r"(rocky|alma)(linux)?[-/]?10": ("el", "10"),
}
_ALTERS_THE_SYSTEM = re.compile(r"provision|\.box|_arch")  # in the user's Ruby


def refuse_unsupported_boxes(experiment: Experiment) -> None:
    """Raise InputError. Machines that exist are asked instead."""
    if has_machines(experiment.path):
        return
    if problems := unsupported_boxes(experiment, Layout(experiment).new_boxes()):
        raise InputError(problems)


def unsupported_boxes(experiment: Experiment, new_boxes: Mapping[str, str]) -> list[Problem]:
    """`new_boxes` has the box of each machine that is to be made, by the id that it declares."""
    problems = {}
    for member in (member for member in experiment.members if member.node.id in new_boxes):
        box, settings = new_boxes[member.node.id], member.node.settings
        ruby = settings.get("config_extra", "") + settings.get("config_extra_vm", "")
        platform = None if _ALTERS_THE_SYSTEM.search(ruby) else platform_of(box)
        if platform and (error := _lack(member, platform)):
            ours_would_do = not _lack(member, platform_of(boxes.OWN_BOX) or platform)
            fix = f"Write `box: {boxes.OWN_BOX}`." if ours_would_do else error.fix
            message = f"with the box {box} on this computer, {error.cause}"
            problems[member.node.place] = Problem(member.node.place, message, fix)
    return list(problems.values())


def platform_of(box: str) -> Platform | None:
    if box != boxes.OWN_BOX and box.partition("/")[0] not in _PUBLISHERS:
        return None
    systems = (system for pattern, system in _SYSTEMS.items() if re.search(pattern, box))
    return next((Platform(*system, boxes.architecture()) for system in systems), None)


def _lack(member: Member, platform: Platform) -> StepError | None:
    """Plan as if every repository answered. Only the tables of builds can then say no."""
    facts = PackageFacts(platform, reach=dict.fromkeys(CHANNELS, Reach.SERVED))
    errors = []
    for channel in LTS_CHANNELS:
        try:
            choose(Request(member, facts), channel, ())
        except StepError as error:
            errors.append(error)
    return errors[0] if len(errors) == len(LTS_CHANNELS) else None
