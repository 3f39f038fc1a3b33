"""The one way to remove a node, which `up`, `plan --live` and `down` all take.

1. `plan` says how each node that has left the file goes.
2. The guards keep a node that holds jobs, results or jobs' files, or cannot say. A queue that was
   seen empty is closed, and looked at once more. --force skips them.
3. `play` cleans the nodes, and `destroy` destroys the machines that we made.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from kiso_htcondor.base.errors import Finding, Place, PoolError, StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.condor.holdings import Holdings, reason_to_keep
from kiso_htcondor.inventory.removed_nodes import RemovedNode, remember_only
from kiso_htcondor.model.experiment import Experiment, Kind, Member, Node
from kiso_htcondor.plan import losses
from kiso_htcondor.plan.decommission import JobFile, Removal, has_ended, keeping, plan_removals
from kiso_htcondor.plan.losses import Occasion
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.pool import LivePool, Snapshot
from kiso_htcondor.reconcile.job_files import JobFiles, forget_folders, remember_folders
from kiso_htcondor.reconcile.session import Session
from kiso_htcondor.reconcile.watch import by_node
from kiso_htcondor.sites.sites import Sites


@dataclass(frozen=True)
class Decommission:
    live: LivePool
    experiment: Experiment
    sites: Sites

    def plan(
        self, nodes: Sequence[RemovedNode], snapshot: Snapshot, policy: Policy
    ) -> list[Removal]:
        removals = plan_removals(nodes, snapshot, policy, disposable=self.sites.is_disposable)
        if self.experiment.chosen is None:
            return removals
        # One that cannot show that it is still this pool's may have served another since.
        return [replace(each, retires=each.retires and bool(each.steps)) for each in removals]

    def guard_queues(
        self, members: Iterable[Member], snapshot: Snapshot, occasion: Occasion, *, close: bool
    ) -> dict[str, Finding]:
        """Return the refusals by node name. Only queues that were seen empty may be closed."""
        # The file may have taken that kind from a node that still has its queue.
        submitters = {
            node_id
            for seen in snapshot.seen.values()
            for node_id, record in seen.members.items()
            if Kind.SUBMIT.value in record.kinds
        }
        held: dict[Member, Holdings | StepError] = {}
        holders = {}
        for member in members:
            if error := snapshot.failed.get(member.name):
                ended = has_ended(member, error, disposable=self.sites.is_disposable(member.node))
                if (member.submits or member.node.id in submitters) and not ended:
                    held[member] = error
            elif (seen := snapshot.seen.get(member.name)) and seen.has_queue:
                holders[member.name] = member
        held |= self.live.holdings(holders.values(), close=close)
        return {
            m.name: losses.for_queue(m, loss, occasion, disposable=self.sites.is_disposable(m.node))
            for m, loss in held.items()
        }

    def guard_demoted(
        self, members: Iterable[Member], snapshot: Snapshot, *, close: bool
    ) -> Snapshot:
        """Count a node as failed, and so leave it as it is, rather than take its jobs' schedd."""
        demoted = (m for m in members if not m.submits and m.name in snapshot.seen)
        refusals = self.guard_queues(demoted, snapshot, Occasion.DEMOTED, close=close)
        return snapshot | Snapshot(
            {n: StepError(f.cause, f.fix, f.evidence, code=f.code) for n, f in refusals.items()}
        )

    def guard_removals(
        self, removals: Sequence[Removal], snapshot: Snapshot, *, close: bool
    ) -> list[Removal]:
        going = (each.member for each in removals if each.ours and not each.refusal)
        return keeping(
            removals, self.guard_queues(going, snapshot, Occasion.LEFT_FILE, close=close)
        )

    def guard_files(self, removals: Sequence[Removal], snapshot: Snapshot) -> list[Removal]:
        files = JobFiles(self.live, self.experiment, self.sites, snapshot, Occasion.LEFT_FILE)
        doomed = (each.member.node for each in removals if each.retires and not each.refusal)
        refusals = files.refusals(doomed, [each.member for each in removals])
        noted = [replace(r, fetched=files.found.get(r.member.name, frozenset())) for r in removals]
        return keeping(noted, refusals)

    def guard_unwanted_queues(
        self, node_ids: Collection[str], *, close: bool
    ) -> dict[Node, Holdings | StepError]:
        """A manager takes the pool's record with it, so no record may tell of such a machine."""
        members = (Member(node, (), ()) for node in self._unwanted(node_ids, {}))
        return {m.node: loss for m, loss in self.live.holdings(members, close=close).items()}

    def guard_unwanted_files(
        self, node_ids: Collection[str], occasion: Occasion, fetched: Sequence[JobFile] = ()
    ) -> list[Finding]:
        files = JobFiles(self.live, self.experiment, self.sites, Snapshot(), occasion)
        if not any(map(files.folders_of, self._unwanted(node_ids, {}))):
            return []
        nodes = self._unwanted(node_ids, self.sites.unwanted_by_id())
        return list(files.refusals(nodes, fetched=fetched).values())

    def play(
        self, session: Session, removals: Sequence[Removal], snapshot: Snapshot
    ) -> list[Removal]:
        """Return them as they went: one that fails stays in the pool."""
        for remark in filter(None, (each.remark for each in removals)):
            session.progress.warn(remark)
        failed = by_node(session.play_or_find({r.member: r.steps for r in removals}, snapshot))
        played = [replace(r, refusal=failed.get(r.member.name, r.refusal)) for r in removals]
        left = [each.node for each in played if each.refusal or each.unfinished]
        remember_only(left, {r.member.node.id for r in played}, self.experiment, self.sites)
        remember_folders(self.experiment, self.sites)
        return played

    def doomed(
        self, removals: Sequence[Removal], progress: Progress, *, force: bool, close: bool
    ) -> dict[str, str]:
        """Name the machines that `up` destroys, by id. Raises PoolError for files of jobs."""
        unwanted, safe = self.sites.unwanted_by_id(), retired(removals)
        if self.experiment.chosen is not None:  # only these are known to have been its own
            unwanted = {node_id: name for node_id, name in unwanted.items() if node_id in safe}
        if force:
            return unwanted
        # The jobs that a drain waited for may have made files since the first look.
        fetched = [file for each in removals for file in each.fetched]
        if refusals := self.guard_unwanted_files(unwanted, Occasion.LEFT_FILE, fetched):
            raise PoolError(refusals)
        for closing in (False, True) if close else (False,):
            held = self.guard_unwanted_queues(unwanted.keys() - safe, close=closing)
            for node, loss in held.items():
                progress.warn(
                    f"{unwanted.pop(node.id)} has left the file, but is kept because "
                    f"{reason_to_keep(loss)}. `up` destroys it once it is seen to hold neither "
                    "jobs nor results, and `kiso-htcondor up --force` at once."
                )
        return unwanted

    def destroy(self, node_ids: Collection[str], progress: Progress) -> None:
        self.live.expect_loss(node_ids)
        self.sites.remove(node_ids, progress)
        forget_folders(self.experiment, self.sites)
        if self.experiment.chosen is not None and (left := self.sites.unwanted_by_id().values()):
            progress.warn(
                f"no longer in the file, but kept for a command without --pool: {', '.join(left)}"
            )

    def _unwanted(self, node_ids: Collection[str], names: Mapping[str, str]) -> list[Node]:
        """With no login, nothing was ever put on a machine."""
        place = Place(self.experiment.path.name)
        return [
            Node(names.get(node_id, node_id), node_id, "", "", "", (), place, login=login)
            for node_id, login in (self.sites.unwanted_logins() if node_ids else {}).items()
            if node_id in node_ids
        ]


def retired(removals: Iterable[Removal]) -> set[str]:
    """Return the ids of the machines that may be destroyed without another look."""
    return {each.member.node.id for each in removals if each.retires}


def forget_destroyed(experiment: Experiment, sites: Sites) -> None:
    remember_only((), (), experiment, sites)
