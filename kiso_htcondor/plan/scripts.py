"""Which scripts of `software: shell` a node has still to run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from kiso_htcondor.load.report import listed
from kiso_htcondor.model.experiment import Member, Script
from kiso_htcondor.model.migrations import is_among_kisos_scripts
from kiso_htcondor.model.steps import Step, Steps
from kiso_htcondor.observe import Observation
from kiso_htcondor.plan.digests import script_digest
from kiso_htcondor.sites.kiso_record import ID_PREFIX

KISO_RAN = "scripts_run_by_kiso"  # a setting of Kiso's machines: digests, with spaces between


def due_scripts(member: Member, seen: Observation) -> list[Script]:
    """A text that stands twice in the file is due once."""
    due: dict[str, Script] = {}
    for script in member.scripts:
        if not _kiso_has_run(script, member, seen):
            due.setdefault(script_digest(script), script)
    return [script for digest, script in due.items() if digest not in seen.scripts_run]


def script_steps(scripts: Iterable[Script]) -> Steps:
    items = [
        {"id": script_digest(s), "name": called(s), "executable": s.executable, "text": s.text}
        for s in scripts
    ]
    return {Step.SCRIPTS: {"htcondor_scripts_scripts": items}} if items else {}


def left_to_kiso(members: Iterable[Member], seen: Mapping[str, Observation]) -> list[str]:
    """Return a note for each script that is skipped for that reason."""
    nodes: dict[Script, list[str]] = {}
    for member in members:
        for script in member.scripts:
            if _kiso_has_run(script, member, seen[member.name]):
                nodes.setdefault(script, []).append(member.name)
    return [f"{called(s)} is skipped on {listed(on)}: Kiso has run it" for s, on in nodes.items()]


def called(script: Script) -> str:
    return f"the script at {script.place}"


def _kiso_has_run(script: Script, member: Member, seen: Observation) -> bool:
    """A machine that has lost Kiso's account has come back bare, as an Edge container does."""
    if not member.node.id.startswith(ID_PREFIX) or all(user.name != "kiso" for user in seen.users):
        return False
    return is_among_kisos_scripts(script_digest(script), member.node.settings.get(KISO_RAN))
