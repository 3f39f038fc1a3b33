"""`plan --live`: the change that `up` would play."""

from __future__ import annotations

import difflib
from collections.abc import Mapping, Sequence
from itertools import zip_longest

from kiso_htcondor.base.errors import PoolError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.inventory.existing import located
from kiso_htcondor.model import node_files
from kiso_htcondor.model.experiment import Experiment, Member
from kiso_htcondor.plan.change import Change
from kiso_htcondor.plan.flocking import ending_links
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.pool import connect
from kiso_htcondor.reconcile import phases
from kiso_htcondor.reconcile.addresses import find_public
from kiso_htcondor.reconcile.decommission import Decommission
from kiso_htcondor.reconcile.plan_result import ChangingNode, LivePlan, Plan
from kiso_htcondor.reconcile.preflight import preflight
from kiso_htcondor.reconcile.revoked import name_revoked
from kiso_htcondor.reconcile.situation import Situation
from kiso_htcondor.reconcile.survey import survey
from kiso_htcondor.remote.connect import exists
from kiso_htcondor.sites.base import PublicAddress
from kiso_htcondor.sites.sites import Sites

_NOT_YET = PublicAddress("(a new public address)")


def preview_up(experiment: Experiment, sites: Sites, progress: Progress) -> LivePlan:
    """Raises what `up` would, but for a node that has left the file and must stay."""
    preflight(experiment, progress, local=sites.local)
    with connect(progress) as live:
        situation = survey(
            live, located(experiment, sites), sites, Policy(), progress, dry_run=True
        )
        experiment, snapshot = situation.experiment, situation.snapshot
        if situation.findings:
            raise PoolError(situation.findings)
        found = find_public(situation.pools, snapshot, sites)
        public = {
            m.name: found.get(m.name, _NOT_YET) for m in experiment.members if m.public_reason
        }
        changes = situation.plan(public)
        if findings := [finding for change in changes for finding in change.plan.findings]:
            raise PoolError(findings)
        phases.try_configuration(live, changes, situation, progress, live.host)
        phases.announce(changes, progress)
        revoked = name_revoked(changes, progress)
        removals, doomed = situation.removals or (), {}
        if not any(each.refusal for each in removals):
            decommission = Decommission(live, experiment, sites)
            doomed = decommission.doomed(removals, progress, force=False, close=False)
    diffs = {
        name: _diff(snapshot.seen[name].config, node.config)
        for change in changes
        for name, node in change.plan.nodes.items()
        if snapshot.seen[name].config
    }
    words = _in_words(situation, changes, public)
    words |= {member.name: [] for member in revoked}
    plan = Plan.of_file(experiment)
    going = {each.node.record.machine: each.summary for each in removals}
    return LivePlan(
        [
            ChangingNode(**vars(n), changes=words[n.name], diff=diffs.get(n.name, ""))
            for n in plan.nodes
        ],
        plan.pools,
        leaving=list(going),
        departures=going,
        destroyed=list(doomed.values()),
        waves=_waves(changes),
        rollback=[name for change in changes for name in change.rollback],
        public_reasons=plan.public_reasons,
        names_pools=plan.names_pools,
    )


def _in_words(
    situation: Situation, changes: Sequence[Change], public: Mapping[str, PublicAddress]
) -> dict[str, list[str]]:
    power = situation.power
    words = {member.name: _first_steps(member) for member in situation.experiment.members}
    words |= {member.name: [] for member in power.away}
    words |= {member.name: ["take the change when it wakes"] for member in power.outdated}
    words |= {member.name: ["wake it, and bring it up to date"] for member in power.woken}
    for change in changes:
        for name, node in change.plan.nodes.items():
            words[name] = list(node.changes)
            if public.get(name) is _NOT_YET:
                words[name].insert(0, "attach a public address")
            if ending := [link.name for link in ending_links(node, situation.snapshot.seen[name])]:
                words[name].insert(
                    0, f"stop flocking to {', '.join(ending)}, and await its jobs there"
                )
        for member, target in change.plan.unlinked:
            words[member.name].append(f"flock to {target}, once that pool is up")
    return words


def _first_steps(member: Member) -> list[str]:
    """For a node that cannot be planned until its machine, or its manager's, is there."""
    verb = "start" if exists(member.node) else "create"
    return [*(() if member.node.login else [f"{verb} the machine"]), "set HTCondor up"]


def _waves(changes: Sequence[Change]) -> list[list[str]]:
    """The pools go side by side."""
    waves = zip_longest(*(change.waves for change in changes), fillvalue=())
    names = ([n.member.name for nodes in wave for n in nodes if n.steps] for wave in waves)
    return list(filter(None, names))


def _diff(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    lines: list[str] = []
    # difflib takes as long over equal files as over others.
    for name in sorted(name for name in {*old, *new} if old.get(name) != new.get(name)):
        path = f"{node_files.CONFIG_FOLDER}/{name}"
        before, after = (files.get(name, "").splitlines() for files in (old, new))
        lines += difflib.unified_diff(before, after, path, path, n=0, lineterm="")
    return "\n".join(lines)
