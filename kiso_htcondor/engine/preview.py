"""`plan --live`: what `up` would change."""

from __future__ import annotations

import difflib
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from textwrap import indent
from typing import Any

from kiso_htcondor import node_files
from kiso_htcondor.engine import planning
from kiso_htcondor.engine.addresses import find_public
from kiso_htcondor.engine.departures import former_members
from kiso_htcondor.engine.existing import located
from kiso_htcondor.engine.identities import as_observed
from kiso_htcondor.errors import PoolError
from kiso_htcondor.model import Experiment, Pool
from kiso_htcondor.observe import Survey
from kiso_htcondor.plan import overrides
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.progress import Progress
from kiso_htcondor.remote.connect import Connections
from kiso_htcondor.sites.base import PublicAddress
from kiso_htcondor.sites.sites import Sites
from kiso_htcondor.verify import effective

_NOT_YET = PublicAddress("(a new public address)")


@dataclass
class Preview:
    experiment: Experiment
    changes: dict[str, list[str]] = field(default_factory=dict)  # by node name
    diffs: dict[str, str] = field(default_factory=dict)
    leaving: list[str] = field(default_factory=list)
    destroyed: list[str] = field(default_factory=list)

    def of(self, name: str) -> dict[str, Any]:
        return {"changes": self.changes.get(name, []), "diff": self.diffs.get(name, "")}

    def __str__(self) -> str:
        parts = [
            f"{name}: {'; '.join(changes)}\n{indent(self.diffs.get(name, ''), '    ')}".rstrip()
            for name, changes in self.changes.items()
            if changes
        ]
        parts += [f"{machine}: drain, stop and revoke" for machine in self.leaving]
        parts += [f"{name}: destroy the machine" for name in self.destroyed]
        return "\n".join(parts) or "`up` would change nothing."


def preview_up(experiment: Experiment, sites: Sites, progress: Progress) -> Preview:
    for warning in overrides.warnings(*experiment.pools):
        progress.warn(str(warning))
    experiment = located(experiment, sites)
    with closing(Connections()) as connections:
        survey = Survey(connections)
        survey.observe(member for member in experiment.members if member.node.login)
        preview = Preview(as_observed(experiment, survey, sites), destroyed=sites.unwanted())
        members = preview.experiment.members
        planning.refuse_twins(preview.experiment, survey)
        for pool in preview.experiment.pools:
            planning.protect_queues(pool, survey, Policy())
        if findings := survey.findings(members):
            raise PoolError(findings)
        for member in members:
            preview.changes[member.name] = ["create the machine"] * (not member.node.login)
            preview.changes[member.name].append("set HTCondor up")
        for pool in preview.experiment.pools:
            if pool.manager.name in survey.seen:
                _preview_pool(preview, pool, survey, find_public(pool, survey, sites), progress)
    return preview


def _preview_pool(
    preview: Preview,
    pool: Pool,
    survey: Survey,
    found: Mapping[str, PublicAddress],
    progress: Progress,
) -> None:
    public = {m.name: found.get(m.name, _NOT_YET) for m in pool.members if m.public_reason}
    plan = planning.plan_surveyed(pool, survey, public, Policy(), {})
    if plan.findings:
        raise PoolError(plan.findings)
    installed = [node for name, node in plan.nodes.items() if survey.seen[name].installed]
    for warning in effective.judge(survey, pool, installed):
        progress.warn(str(warning))
    former = former_members(preview.experiment, pool, survey)
    preview.leaving += [entry.machine for entry in former.values()]
    for name, node in plan.nodes.items():
        attach = ["attach a public address"] * (public.get(name) is _NOT_YET)
        preview.changes[name] = [*attach, *node.changes]
        if old := survey.seen[name].config:
            preview.diffs[name] = _diff(old, node.config)


def _diff(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    lines: list[str] = []
    for name in sorted({*old, *new}):
        path = f"{node_files.CONFIG_FOLDER}/{name}"
        before, after = (files.get(name, "").splitlines() for files in (old, new))
        lines += difflib.unified_diff(before, after, path, path, n=0, lineterm="")
    return "\n".join(lines)
