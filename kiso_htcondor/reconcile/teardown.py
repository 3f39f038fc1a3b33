"""The steps of `down`: guard what would be lost, clean what stays, and destroy what we made."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import starmap

from kiso_htcondor.base.errors import Finding, PoolError, UnreachableError
from kiso_htcondor.inventory.cache import read_cache
from kiso_htcondor.inventory.gateways import find_gateways
from kiso_htcondor.inventory.identities import as_observed, as_remembered, forget_names
from kiso_htcondor.inventory.removed_nodes import find_removed, remember_only
from kiso_htcondor.model.experiment import Experiment, Member
from kiso_htcondor.plan.decommission import cleaning_steps
from kiso_htcondor.plan.losses import Occasion, for_unrecorded
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.pool.power import PowerView
from kiso_htcondor.reconcile.addresses import release_public
from kiso_htcondor.reconcile.decommission import Decommission, retired
from kiso_htcondor.reconcile.job_files import JobFiles, forget_folders
from kiso_htcondor.reconcile.power import away_members, never_sleeping, read_views, stop_again, wake
from kiso_htcondor.reconcile.session import Session
from kiso_htcondor.reconcile.visitors import refuse_while_visited
from kiso_htcondor.remote.connect import exists
from kiso_htcondor.sites.sites import Sites


class Teardown:
    """It begins by locking the pools and looking at their nodes. Call its methods in their order.

    Once the guards are passed, one node's failure stops no other step, and `finish` raises it.
    """

    def __init__(
        self, session: Session, experiment: Experiment, sites: Sites, *, force: bool
    ) -> None:
        self._session, self._live, self._sites = session, session.live, sites
        self._whole = experiment.chosen is None
        live, experiment = session.live, as_remembered(experiment, sites.find(), sites)
        asked = never_sleeping(_existing(experiment))
        snapshot = live.lock_and_look(self._lasting(asked) if force and self._whole else asked)
        self.experiment, snapshot = as_observed(experiment, snapshot, live, sites)
        self._removed_nodes, self._snapshot = find_removed(
            live, self.experiment, sites, snapshot, self.experiment.pools
        )
        self._decommission = Decommission(live, self.experiment, sites)
        # No pool is left to revoke them.
        orphans = [replace(each, pool=None) for each in self._removed_nodes]
        self._removals = self._decommission.plan(orphans, self._snapshot, Policy(force=force))
        self._views: dict[str, PowerView] = {}
        self._findings: list[Finding] = []

    def guard(self) -> None:
        """Raise PoolError if anything would be lost on any node. Else no queue takes jobs now."""
        members = self._members()
        # A rehearsal is also found from another user's state folder.
        paused = {member.node.id for member in members if not member.node.login}
        in_pools = {node_id for seen in self._snapshot.seen.values() for node_id in seen.members}
        deployed = {*read_cache(self.experiment, self._sites).deployed, *paused, *in_pools}
        unwanted = set(self._sites.unwanted_logins() if self._whole else ())
        unwanted -= {member.node.id for member in members}
        holders = [member for member in members if not self._was_never_up(member, deployed)]
        refusals = self._queue_refusals(holders, unwanted, close=False)
        refusals += refuse_while_visited(self._live, self.experiment.pools, self._snapshot)
        if refusals := refusals or self._queue_refusals(holders, unwanted, close=True):
            raise PoolError(refusals)
        refusals = self._file_refusals(deployed)
        if refusals := refusals + self._decommission.guard_unwanted_files(unwanted, Occasion.DOWN):
            raise PoolError(refusals)

    def wake(self) -> None:
        """Nodes that may sleep have no queue, so only the cleaning needs them."""
        pools = self.experiment.pools
        self._views = read_views(self._live, pools, self._snapshot)
        for pool in (pool for pool in pools if pool.head.name in self._views):
            self._live.power(pool).change({}, file="")  # any controller lets go
        away = away_members(pools, self._views)
        asleep = {member.name for member in away}
        awake = (m for m in _existing(self.experiment) if m.may_sleep and m.name not in asleep)
        self._snapshot |= self._live.look(self._lasting(awake))
        self._wake(self._lasting(away), self._views)

    def clean(self) -> list[str]:
        """Take HTCondor off the machines that stay, and return their names."""
        experiment, sites, snapshot = self.experiment, self._sites, self._snapshot
        progress, views = self._session.progress, self._views
        # Once the manager's record is gone, only this computer knows of those that have left.
        remember_only(self._removed_nodes, (), experiment, sites)
        work = {
            member: cleaning_steps(seen, Policy(force=True), uninstall=True)
            for member in self._lasting(self._members())
            if (seen := snapshot.seen.get(member.name))
            and (seen.node_record or seen.packages.installed_from or seen.signing_key)
        }
        findings = self._session.play_or_find(work, snapshot)
        # A testbed's machine that does not answer has ended with its lease.
        own = self._lasting(m for m in experiment.members if m.node.testbed == "ssh")
        gateways = find_gateways(experiment, snapshot).union(*(v.gateways for v in views.values()))
        cleaned = [m for m in own if m in work and all(f.node != m.name for f in findings)]
        findings += stop_again([m for m in cleaned if m.node.id not in gateways], sites, progress)
        # Where no record of them is left, an earlier `down` has stopped those that may sleep.
        self._findings += findings + snapshot.findings(own if views else never_sleeping(own))
        for remark in filter(None, (each.remark for each in self._removals)):
            progress.warn(remark)
        self._live.connections.raise_if_halted()
        return [member.name for member in work]

    def release(self) -> list[str]:
        """Give the public addresses back, and return them."""
        try:
            return release_public(self.experiment, self._sites, self._session.progress)
        except PoolError as error:
            self._findings += error.findings
            return []

    def destroy(self) -> list[str]:
        """Destroy the machines that we made, and return their names."""
        experiment, sites, progress = self.experiment, self._sites, self._session.progress
        going = {member.node.id for member in experiment.members} | retired(self._removals)
        doomed = {
            m.node.id: m.name
            for m in (*self._members(), *away_members(experiment.pools, self._views))
            if m.node.id in going and sites.is_disposable(m.node)
        }
        if self._whole:
            sites.destroy(progress)
            forget_folders(experiment, sites)
        else:
            made = {m.node.id for m in experiment.members if sites.is_disposable(m.node)}
            self._decommission.destroy({*made, *doomed}, progress)
        return list(doomed.values())

    def finish(self) -> None:
        """Forget the nodes, unless a later `down` has any left to see to."""
        if self._findings:
            raise PoolError(self._findings)
        members = (*self.experiment.members, *(each.member for each in self._removed_nodes))
        left = [each.node for each in self._removals if each.unfinished]
        remember_only(left, {member.node.id for member in members}, self.experiment, self._sites)
        if self._whole:
            forget_names(self.experiment, self._sites)

    def _members(self) -> list[Member]:
        """Those of the file that have machines, and ours that have left it."""
        removed = {each.member.name: each.member for each in self._removals if each.ours}
        return [*_existing(self.experiment), *removed.values()]

    def _lasting(self, members: Iterable[Member]) -> list[Member]:
        """Those whose machines stay, and so are cleaned."""
        return [member for member in members if not self._sites.is_disposable(member.node)]

    def _was_never_up(self, member: Member, deployed: Collection[str]) -> bool:
        return (
            isinstance(self._snapshot.failed.get(member.name), UnreachableError)
            and member.node.id not in deployed
            and not any(seen.node_record for seen in self._snapshot.seen.values())
            and self._sites.is_disposable(member.node)
        )

    def _queue_refusals(
        self, members: Sequence[Member], unwanted: Collection[str], *, close: bool
    ) -> list[Finding]:
        known = self._decommission.guard_queues(members, self._snapshot, Occasion.DOWN, close=close)
        others = self._decommission.guard_unwanted_queues(unwanted, close=close)
        return [*known.values(), *starmap(for_unrecorded, others.items())]

    def _file_refusals(self, deployed: Collection[str]) -> list[Finding]:
        """A sleeping node that may hold files of jobs is woken to show them."""
        files, nodes = self._job_files(), (member.node for member in self._members())
        if not (ids := {n.id for n in nodes if n.id in deployed and files.folders_of(n)}):
            return []
        pools = self.experiment.pools
        views = read_views(self._live, pools, self._snapshot)
        self._wake([m for m in away_members(pools, views) if m.node.id in ids], views)
        members = self._members()
        holders = (member.node for member in members if member.node.id in ids)
        return list(self._job_files().refusals(holders, members).values())

    def _job_files(self) -> JobFiles:
        return JobFiles(self._live, self.experiment, self._sites, self._snapshot, Occasion.DOWN)

    def _wake(self, members: Sequence[Member], views: Mapping[str, PowerView]) -> None:
        self.experiment, woken = wake(
            self._live, self.experiment, members, views, self._sites, self._session.progress
        )
        self._snapshot |= woken


def _existing(experiment: Experiment) -> list[Member]:
    return [member for member in experiment.members if exists(member.node)]
