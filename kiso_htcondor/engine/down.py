"""`down`: remove what `up` made."""

from __future__ import annotations

from dataclasses import dataclass

from kiso_htcondor.engine.identities import as_observed, as_remembered, drop_copy
from kiso_htcondor.engine.session import open_session
from kiso_htcondor.errors import PoolError
from kiso_htcondor.model import Experiment
from kiso_htcondor.plan.departures import plan_cleaning, refuse_down, still_ours
from kiso_htcondor.pool import Snapshot
from kiso_htcondor.pool.former import former_members
from kiso_htcondor.progress import Progress
from kiso_htcondor.sites.sites import Sites
from kiso_htcondor.state import state_folder


@dataclass(frozen=True)
class DownReport:
    cleaned: list[str]
    destroyed: list[str]
    released: list[str]

    def __str__(self) -> str:
        done = {
            "Removed HTCondor from": self.cleaned,
            "Destroyed": self.destroyed,
            "Released": self.released,
        }
        lines = [f"{verb} {', '.join(names)}." for verb, names in done.items() if names]
        return "\n".join([*lines, "The pool is down."])


def down(experiment: Experiment, sites: Sites, progress: Progress, *, force: bool) -> DownReport:
    with open_session(state_folder(experiment.path, local=sites.local), progress) as session:
        live, snapshot = session.live, Snapshot()
        experiment = as_remembered(experiment, sites.find(), sites)
        if not (force and sites.disposable):
            snapshot = live.lock_and_look([m for m in experiment.members if m.node.login])
            experiment, snapshot = as_observed(experiment, snapshot, live, sites)
        former = former_members(experiment.pools, snapshot)
        snapshot |= live.look(each.member for each in former)
        members = [m for m in experiment.members if m.node.login] + still_ours(former, snapshot)
        if not force:
            snapshot = live.count_queues(members, snapshot)
            refusals = refuse_down(members, snapshot, disposable=sites.disposable)
            # No record tells of a machine that has left the file, if its manager is dead or gone.
            refusals += sites.refuse_destroy(checked={member.node.id for member in members})
            if refusals:
                raise PoolError(refusals)

        work = {} if sites.disposable else plan_cleaning(members, snapshot)
        findings = session.play_or_find(work, snapshot)
        if not sites.disposable:
            # A testbed's machine that does not answer has ended with its lease.
            findings += snapshot.findings(m for m in experiment.members if m.node.testbed == "ssh")
            for finding in snapshot.findings(each.member for each in former):
                progress.warn(
                    f"{finding.node} has left the file, and is not cleaned: {finding.cause}"
                )
        live.connections.raise_if_halted()
        try:
            released = sites.release_public(experiment.nodes, progress)
        except PoolError as error:
            released, findings = [], findings + error.findings
        sites.destroy(progress)
    if findings:
        raise PoolError(findings)
    drop_copy(experiment, sites)
    destroyed = [member.name for member in members] if sites.disposable else []
    return DownReport([member.name for member in work], destroyed, released)
