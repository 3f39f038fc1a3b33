"""`down`: remove what `up` made."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import starmap

from kiso_htcondor.base.errors import Finding, PoolError, UnreachableError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.base.result import Result, for_text
from kiso_htcondor.inventory.cache import read_copy
from kiso_htcondor.inventory.gateways import find_gateways
from kiso_htcondor.inventory.identities import as_observed, as_remembered, forget_names
from kiso_htcondor.inventory.removed_nodes import find_removed, remember_only
from kiso_htcondor.model.experiment import Experiment, Member, Node
from kiso_htcondor.plan.decommission import cleaning_steps
from kiso_htcondor.plan.losses import Occasion, for_unrecorded
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.pool import Snapshot
from kiso_htcondor.reconcile.decommission import Decommission, retired
from kiso_htcondor.reconcile.job_files import JobFiles, forget_folders
from kiso_htcondor.reconcile.power import away_members, never_sleeping, read_views, stop_again, wake
from kiso_htcondor.reconcile.session import Session, open_session
from kiso_htcondor.reconcile.visitors import leave_joined, refuse_while_visited
from kiso_htcondor.remote.connect import exists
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
    with open_session(experiment, sites, progress) as session:
        live, whole = session.live, experiment.chosen is None
        experiment = as_remembered(experiment, sites.find(), sites)
        asked = never_sleeping(_existing(experiment))
        snapshot = live.lock_and_look(_lasting(asked, sites) if force and whole else asked)
        experiment, snapshot = as_observed(experiment, snapshot, live, sites)
        nodes, snapshot = find_removed(live, experiment, sites, snapshot, experiment.pools)
        decommission = Decommission(live, experiment, sites)
        orphans = [replace(each, pool=None) for each in nodes]  # as no pool is left to revoke them
        removals = decommission.plan(orphans, snapshot, Policy(force=force))
        removed = list({each.member.name: each.member for each in removals if each.ours}.values())
        if not force:
            experiment, snapshot = _guard(session, decommission, removed, snapshot)

        leave_joined(session, experiment.joined_pools, force=force)
        views = read_views(live, experiment.pools, snapshot)
        for pool in (pool for pool in experiment.pools if pool.head.name in views):
            live.power(pool).change({}, file="")  # any controller lets go
        # Nodes that may sleep have no queue, so only the cleaning needs them.
        away = away_members(experiment.pools, views)
        asleep = {member.name for member in away}
        awake = (m for m in _existing(experiment) if m.may_sleep and m.name not in asleep)
        snapshot |= live.look(_lasting(awake, sites))
        experiment, woken = wake(live, experiment, _lasting(away, sites), views, sites, progress)
        snapshot |= woken
        members = _existing(experiment) + removed

        # Once the manager's record is gone, only this computer knows of those that have left.
        remember_only(nodes, (), experiment, sites)
        work = {
            member: cleaning_steps(seen, Policy(force=True), uninstall=True)
            for member in _lasting(members, sites)
            if (seen := snapshot.seen.get(member.name))
            and (seen.node_record or seen.packages.installed_from or seen.signing_key)
        }
        findings = session.play_or_find(work, snapshot)
        # A testbed's machine that does not answer has ended with its lease.
        own = _lasting([m for m in experiment.members if m.node.testbed == "ssh"], sites)
        gateways = find_gateways(experiment, snapshot).union(*(v.gateways for v in views.values()))
        cleaned = [m for m in own if m in work and all(f.node != m.name for f in findings)]
        findings += stop_again([m for m in cleaned if m.node.id not in gateways], sites, progress)
        # Where no record of them is left, an earlier `down` has stopped those that may sleep.
        findings += snapshot.findings(own if views else never_sleeping(own))
        for remark in filter(None, (each.remark for each in removals)):
            progress.warn(remark)
        live.connections.raise_if_halted()
        try:
            released = sites.release_public(_sole_borrowers(experiment, sites, progress), progress)
        except PoolError as error:
            released, findings = [], findings + error.findings

        ids = {member.node.id for member in experiment.members}
        going = ids | retired(removals)
        doomed = {
            m.node.id: m.name
            for m in (*members, *away)
            if m.node.id in going and sites.is_disposable(m.node)
        }
        if whole:
            sites.destroy(progress)
            forget_folders(experiment, sites)
        else:
            made = {m.node.id for m in experiment.members if sites.is_disposable(m.node)}
            decommission.destroy({*made, *doomed}, progress)
        if findings:
            raise PoolError(findings)
        left = [each.node for each in removals if each.unfinished]
        remember_only(left, ids | {each.member.node.id for each in nodes}, experiment, sites)
        if whole:
            forget_names(experiment, sites)
    return DownReport(
        [member.name for member in work],
        list(doomed.values()),
        released,
        pools=[pool.name for pool in experiment.managed_pools if experiment.names_pools],
        left=[pool.name for pool in experiment.joined_pools],
    )


def _guard(
    session: Session, decommission: Decommission, removed: Sequence[Member], snapshot: Snapshot
) -> tuple[Experiment, Snapshot]:
    """Raise PoolError if anything would be lost on any node. Otherwise no queue takes jobs now."""
    live, experiment, sites = session.live, decommission.experiment, decommission.sites
    members = [*_existing(experiment), *removed]
    # A rehearsal is also found from another user's state folder.
    paused = {member.node.id for member in members if not member.node.login}
    in_pools = {node_id for seen in snapshot.seen.values() for node_id in seen.members}
    deployed = {*read_cache(experiment, sites).deployed, *paused, *in_pools}
    unwanted = set(sites.unwanted_logins() if experiment.chosen is None else ())
    unwanted -= {member.node.id for member in members}
    none_is_up = not any(seen.node_record for seen in snapshot.seen.values())

    def was_never_up(member: Member) -> bool:
        is_silent = isinstance(snapshot.failed.get(member.name), UnreachableError)
        is_new = none_is_up and member.node.id not in deployed
        return is_silent and is_new and sites.is_disposable(member.node)

    def queues(*, close: bool) -> list[Finding]:
        holders = (member for member in members if not was_never_up(member))
        known = decommission.guard_queues(holders, snapshot, Occasion.DOWN, close=close)
        others = decommission.guard_unwanted_queues(unwanted, close=close)
        return [*known.values(), *starmap(for_unrecorded, others.items())]

    refusals = queues(close=False) + refuse_while_visited(live, experiment.pools, snapshot)
    if refusals := refusals or queues(close=True):
        raise PoolError(refusals)

    files = JobFiles(live, experiment, sites, snapshot, Occasion.DOWN)
    if ids := {m.node.id for m in members if m.node.id in deployed and files.folders_of(m.node)}:
        views = read_views(live, experiment.pools, snapshot)
        away = [m for m in away_members(experiment.pools, views) if m.node.id in ids]
        experiment, woken = wake(live, experiment, away, views, sites, session.progress)
        files = JobFiles(live, experiment, sites, snapshot := snapshot | woken, Occasion.DOWN)
        members = [*_existing(experiment), *removed]
        refusals += files.refusals((m.node for m in members if m.node.id in ids), members).values()
    if refusals := refusals + decommission.guard_unwanted_files(unwanted, Occasion.DOWN):
        raise PoolError(refusals)
    return experiment, snapshot


def _lasting(members: Iterable[Member], sites: Sites) -> list[Member]:
    """Those whose machines stay, and so are cleaned."""
    return [member for member in members if not sites.is_disposable(member.node)]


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


def _existing(experiment: Experiment) -> list[Member]:
    return [member for member in experiment.members if exists(member.node)]
