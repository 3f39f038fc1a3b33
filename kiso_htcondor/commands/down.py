"""`down`: remove what `up` made."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kiso_htcondor.base.errors import Finding, PoolError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.base.result import Result, for_text
from kiso_htcondor.base.state import state_folder
from kiso_htcondor.inventory.cache import read_copy
from kiso_htcondor.inventory.gateways import find_gateways
from kiso_htcondor.inventory.identities import as_observed, as_remembered, drop_copy
from kiso_htcondor.inventory.removed_nodes import RemovedNode
from kiso_htcondor.model.experiment import Experiment, Member, Node
from kiso_htcondor.plan.decommission import (
    has_ended,
    left_alone,
    not_cleaned,
    plan_cleaning,
    refuse_down,
    still_ours,
)
from kiso_htcondor.plan.ways_out import GOING_DOWN
from kiso_htcondor.pool import Snapshot
from kiso_htcondor.reconcile.decommission import remember_only, survey_removed
from kiso_htcondor.reconcile.job_files import JobFiles, forget_folders
from kiso_htcondor.reconcile.power import claim, never_sleeping, read_views, sort_out, wake
from kiso_htcondor.reconcile.session import Session, open_session
from kiso_htcondor.reconcile.switching import turn_off
from kiso_htcondor.reconcile.visitors import leave_joined, refuse_while_visited
from kiso_htcondor.remote.connect import exists, for_each
from kiso_htcondor.sites.sites import Sites


@dataclass(frozen=True)
class DownReport(Result):
    cleaned: list[str]
    destroyed: list[str]
    released: list[str]
    pools: Sequence[str] = for_text(())  # where the file has several, or names one
    left: Sequence[str] = for_text(())  # the pools that we had joined

    @property
    def summary(self) -> str:
        done = {
            "Removed HTCondor from": self.cleaned,
            "Destroyed": self.destroyed,
            "Released": self.released,
        }
        lines = [f"{verb} {', '.join(names)}." for verb, names in done.items() if names]
        verdicts = [f"The pool {name} is down." for name in self.pools]
        verdicts += [f"Our nodes have left the pool {name}." for name in self.left]
        return "\n".join([*lines, *(verdicts or ["The pool is down."])])


def down(experiment: Experiment, sites: Sites, progress: Progress, *, force: bool) -> DownReport:
    with open_session(state_folder(experiment.path, local=sites.local), progress) as session:
        live, whole = session.live, experiment.chosen is None
        experiment = as_remembered(experiment, sites.find(), sites)
        asked = never_sleeping(_existing(experiment))
        snapshot = live.lock_and_look(_lasting(asked, sites) if force and whole else asked)
        experiment, snapshot = as_observed(experiment, snapshot, live, sites)
        former, snapshot = survey_removed(live, experiment, sites, snapshot, experiment.pools)
        leaving = still_ours(former, snapshot)
        members = _existing(experiment) + leaving
        if not force:
            experiment, snapshot = _close_or_refuse(session, experiment, leaving, sites, snapshot)
            members = _existing(experiment) + leaving

        leave_joined(session, experiment.pools, force=force)
        views = read_views(live, experiment.pools, snapshot)
        asleep, _ = sort_out(experiment.pools, views, wake_all=True)
        for pool in (pool for pool in experiment.pools if pool.head.name in views):
            live.power(pool).change({}, file="")  # any controller lets go
        experiment, snapshot = _with_sleepers(session, experiment, asleep, sites, snapshot)
        # Once the manager's record is gone, only this computer knows of those that have left.
        remember_only(former, (), experiment, sites)
        work = plan_cleaning(_lasting(_existing(experiment) + leaving, sites), snapshot)
        findings = session.play_or_find(work, snapshot)
        # A testbed's machine that does not answer has ended with its lease.
        own = _lasting([m for m in experiment.members if m.node.testbed == "ssh"], sites)
        gateways = find_gateways(experiment, snapshot).union(*(v.gateways for v in views.values()))
        stoppable = [m for m in own if m in work and m.node.id not in gateways]
        findings += _stop_again(stoppable, findings, sites, progress)
        # Where no record of them is left, an earlier `down` has stopped those that may sleep.
        findings += snapshot.findings(own if views else never_sleeping(own))
        left = _name_uncleaned(former, snapshot, sites, progress, force=force)
        live.connections.raise_if_halted()
        try:
            released = sites.release_public(_sole_borrowers(experiment, sites, progress), progress)
        except PoolError as error:
            released, findings = [], findings + error.findings
        destroyed = _destroy(experiment, [*members, *asleep], leaving, snapshot, sites, progress)
        forget_folders(experiment, sites)
        if findings:
            raise PoolError(findings)
        ids = {m.node.id for m in (*experiment.members, *(each.member for each in former))}
        remember_only(left, ids, experiment, sites)
        if whole:
            drop_copy(experiment, sites)
    names = [p.name for p in experiment.pools if experiment.names_pools and not p.joins]
    joined = [pool.name for pool in experiment.pools if pool.joins]
    return DownReport(
        [member.name for member in work], destroyed, released, pools=names, left=joined
    )


def _close_or_refuse(
    session: Session,
    experiment: Experiment,
    leaving: Sequence[Member],
    sites: Sites,
    snapshot: Snapshot,
) -> tuple[Experiment, Snapshot]:
    """Raise PoolError if a job or a result would be lost. Otherwise no queue takes jobs now."""
    live, members = session.live, [*_existing(experiment), *leaving]
    # A rehearsal is also found from another user's state folder.
    paused = {member.node.id for member in members if not member.node.login}
    in_pools = {node_id for seen in snapshot.seen.values() for node_id in seen.members}
    deployed = {*read_copy(experiment, sites).deployed, *paused, *in_pools}
    checked = {member.node.id for member in members}

    def refuse(refusals: Sequence[Finding]) -> None:
        if refusals:
            raise PoolError(refusals)

    def for_queues(counted: Snapshot) -> list[Finding]:
        return refuse_down(members, counted, disposable=sites.is_disposable, deployed=deployed)

    # A queue that is in use is never closed, since a DAG's next node would fail.
    snapshot = live.count_queues(members, snapshot)
    # No record tells of a machine that has left the file, if its manager is dead or gone.
    unrecorded = sites.refuse_destroy(checked=checked)
    visited = refuse_while_visited(live, experiment.pools, snapshot)
    refuse([*for_queues(snapshot), *unrecorded, *visited])
    snapshot = live.close_queues(members, snapshot)
    refuse(for_queues(snapshot))

    files = JobFiles(live, experiment, sites, snapshot, GOING_DOWN)
    holders = {m.node.id for m in members if m.node.id in deployed and files.folders_of(m.node)}
    if holders:
        views = read_views(live, experiment.pools, snapshot)
        asleep, _ = sort_out(experiment.pools, views, wake_all=True)
        asleep = [member for member in asleep if member.node.id in holders]
        experiment, woken = _woken(session, experiment, asleep, sites)
        files = JobFiles(live, experiment, sites, snapshot := snapshot | woken, GOING_DOWN)
    everyone = [*_existing(experiment), *leaving]
    unwanted = sites.unwanted_logins().keys() - checked if experiment.chosen is None else ()
    refuse([*files.refusals(everyone, among=holders), *files.refusals_of_unwanted(unwanted)])
    refuse(sites.refuse_destroy(checked=checked, closing=True))
    return experiment, snapshot


def _lasting(members: Iterable[Member], sites: Sites) -> list[Member]:
    """Those whose machines stay, and so are cleaned."""
    return [member for member in members if not sites.is_disposable(member.node)]


def _name_uncleaned(
    former: Sequence[RemovedNode],
    snapshot: Snapshot,
    sites: Sites,
    progress: Progress,
    *,
    force: bool,
) -> list[RemovedNode]:
    """Return those of them that a later command is to clean."""
    left = []
    for each in former:
        node, error = each.member.node, snapshot.failed.get(each.member.name)
        if each.taken_by:
            progress.warn(left_alone(each))
        elif error and not (sites.is_disposable(node) or sites.went_with_kiso(node.id)):
            last = force or each.disowned or has_ended(each.member, error, disposable=False)
            progress.warn(not_cleaned(each.member, error, last=last))
            left += [] if last else [each]
    return left


def _sole_borrowers(experiment: Experiment, sites: Sites, progress: Progress) -> Sequence[Node]:
    """A testbed tells our addresses from others', but not one pool's from another's."""
    if experiment.chosen is None:
        return experiment.nodes
    if sites.local:
        return []  # its addresses go with its containers
    shared = {member.node.testbed for pool in experiment.other_pools for member in pool.members}
    borrowers = [m.node for m in experiment.members if m.public_reason and m.node.testbed != "ssh"]
    if kept := [node.name for node in borrowers if node.testbed in shared]:
        progress.warn(
            f"the public address of {', '.join(kept)} is kept, as another pool uses that testbed. "
            "`down` without --pool releases it."
        )
    return [member.node for member in experiment.members if member.node.testbed not in shared]


def _destroy(
    experiment: Experiment,
    members: Sequence[Member],
    leaving: Sequence[Member],
    snapshot: Snapshot,
    sites: Sites,
    progress: Progress,
) -> list[str]:
    """Return the names of the members whose machines are gone."""
    doomed = {m.node.id: m.name for m in members if sites.is_disposable(m.node)}
    if experiment.chosen is None:
        sites.destroy(progress)
        return list(doomed.values())
    # One that has left, and cannot say whose it is, may have served another pool since.
    for member in (member for member in leaving if member.name in snapshot.failed):
        doomed.pop(member.node.id, None)
    stopped = [member for member in experiment.members if sites.is_disposable(member.node)]
    sites.remove({*doomed, *(member.node.id for member in stopped)}, progress)
    sites.prune(progress, retired=(), force=False)  # which only names what is left
    return list(doomed.values())


def _existing(experiment: Experiment) -> list[Member]:
    return [member for member in experiment.members if exists(member.node)]


def _with_sleepers(
    session: Session,
    experiment: Experiment,
    asleep: Sequence[Member],
    sites: Sites,
    snapshot: Snapshot,
) -> tuple[Experiment, Snapshot]:
    """Nodes that may sleep have no queue, so only the cleaning needs them."""
    asleep = _lasting(asleep, sites)
    live, names = session.live, {member.name for member in asleep}
    scaled = _lasting((m for m in _existing(experiment) if m.options.autoscale), sites)
    snapshot |= live.look(member for member in scaled if member.name not in names)
    experiment, woken = _woken(session, experiment, asleep, sites)
    return experiment, snapshot | woken


def _woken(
    session: Session, experiment: Experiment, asleep: Sequence[Member], sites: Sites
) -> tuple[Experiment, Snapshot]:
    if not asleep:
        return experiment, Snapshot()
    names = {member.name for member in asleep}
    for pool in experiment.pools:
        claim(session.live, pool, [member for member in pool.members if member.name in names])
    return wake(session.live, experiment, asleep, sites, session.progress)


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
