"""`down`: remove what `up` made."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from kiso_htcondor.engine.identities import as_observed, as_remembered, drop_copy
from kiso_htcondor.engine.parting import leave_joined, refuse_while_visited
from kiso_htcondor.engine.session import Session, open_session
from kiso_htcondor.engine.sleepers import claim, never_sleeping, read_views, sort_out, wake
from kiso_htcondor.engine.switching import turn_off
from kiso_htcondor.errors import Finding, PoolError
from kiso_htcondor.model import Experiment, Member
from kiso_htcondor.plan.departures import plan_cleaning, refuse_down, still_ours
from kiso_htcondor.pool import Snapshot
from kiso_htcondor.pool.former import former_members
from kiso_htcondor.progress import Progress
from kiso_htcondor.remote.connect import for_each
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
            snapshot = live.lock_and_look(never_sleeping(_existing(experiment)))
            experiment, snapshot = as_observed(experiment, snapshot, live, sites)
        former = former_members(experiment.pools, snapshot)
        snapshot |= live.look(each.member for each in former)
        members = _existing(experiment) + still_ours(former, snapshot)
        if not force:
            snapshot = live.count_queues(members, snapshot)
            refusals = refuse_down(members, snapshot, disposable=sites.disposable)
            # No record tells of a machine that has left the file, if its manager is dead or gone.
            refusals += sites.refuse_destroy(checked={member.node.id for member in members})
            refusals += refuse_while_visited(live, experiment.pools, snapshot)
            if refusals:
                raise PoolError(refusals)

        leave_joined(session, experiment.pools, force=force)
        views = read_views(live, experiment.pools, snapshot)
        asleep, _ = sort_out(experiment.pools, views, wake_all=True)
        for pool in (pool for pool in experiment.pools if pool.head.name in views):
            live.power(pool).change({}, file="")  # any controller lets go
        cleaned: list[Member] = []
        findings: list[Finding] = []
        if not sites.disposable:
            experiment, snapshot = _with_sleepers(session, experiment, asleep, sites, snapshot)
            work = plan_cleaning(_existing(experiment) + still_ours(former, snapshot), snapshot)
            cleaned, findings = list(work), session.play_or_find(work, snapshot)
            # A testbed's machine that does not answer has ended with its lease.
            own = [member for member in experiment.members if member.node.testbed == "ssh"]
            findings += _stop_again([m for m in own if m in work], findings, sites, progress)
            # Where no record of them is left, an earlier `down` has stopped those that may sleep.
            findings += snapshot.findings(own if views else never_sleeping(own))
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
    destroyed = dict.fromkeys(m.name for m in (*members, *asleep) if sites.disposable)
    return DownReport([member.name for member in cleaned], list(destroyed), released)


def _existing(experiment: Experiment) -> list[Member]:
    return [member for member in experiment.members if member.node.login]


def _with_sleepers(
    session: Session,
    experiment: Experiment,
    asleep: Sequence[Member],
    sites: Sites,
    snapshot: Snapshot,
) -> tuple[Experiment, Snapshot]:
    """Nodes that may sleep have no queue, so only the cleaning needs them."""
    live, names = session.live, {member.name for member in asleep}
    scaled = (member for member in _existing(experiment) if member.options.autoscale)
    snapshot |= live.look(member for member in scaled if member.name not in names)
    if not asleep:
        return experiment, snapshot
    for pool in experiment.pools:
        claim(live, pool, [member for member in pool.members if member.name in names])
    experiment, woken = wake(live, experiment, asleep, sites, session.progress)
    return experiment, snapshot | woken


def _stop_again(
    cleaned: Sequence[Member], failures: Sequence[Finding], sites: Sites, progress: Progress
) -> list[Finding]:
    """No controller is left to stop the machines that cost something while they run."""

    def stop(member: Member) -> None:
        progress.step(member.name, "stopping its machine")
        turn_off(member, sites)

    failed = {finding.node for finding in failures}
    outcomes = for_each([m for m in cleaned if m.options.autoscale and m.name not in failed], stop)
    return [error.about(member.node) for member, error in outcomes if error]
