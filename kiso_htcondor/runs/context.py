"""What the commands about runs share: finding the run, and its pool."""

from __future__ import annotations

import contextlib
import difflib
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from kiso_htcondor.accounting import gather_setup, read_zone
from kiso_htcondor.accounting.job_locations import JobLocations, read_job_locations
from kiso_htcondor.base.errors import InputError, Place, PoolError, Problem, StepError
from kiso_htcondor.base.progress import Listener, Progress
from kiso_htcondor.base.state import state_folder
from kiso_htcondor.doctor.offers import Matchmaker, Offers
from kiso_htcondor.doctor.power import SleepingNodes
from kiso_htcondor.inventory.existing import located, nodes_called
from kiso_htcondor.inventory.identities import as_recorded, read_records
from kiso_htcondor.model.experiment import Experiment, Member, Pool
from kiso_htcondor.model.records import PoolRecord
from kiso_htcondor.pool import LivePool, connect
from kiso_htcondor.reconcile.revoked import stays_out
from kiso_htcondor.remote.connect import Connections, for_each, in_background
from kiso_htcondor.runs.fetch.fetcher import Fetcher
from kiso_htcondor.runs.fetch.shared_folders import SharedFolders
from kiso_htcondor.runs.fetch.task_fetcher import TaskFetcher
from kiso_htcondor.runs.follow.follower import Follower
from kiso_htcondor.runs.follow.stalls import StallDetector
from kiso_htcondor.runs.follow.throughput import Throughput
from kiso_htcondor.runs.project.command import DRIVER_STREAMS
from kiso_htcondor.runs.project.folder import Folder
from kiso_htcondor.runs.store.events import Events
from kiso_htcondor.runs.store.laptop_state import LaptopState
from kiso_htcondor.runs.store.output import Output
from kiso_htcondor.runs.store.run import StoredRun, stored_runs
from kiso_htcondor.runs.store.sweep_events import SweepEvents, events_for
from kiso_htcondor.runs.verdict.recorder import Recorder
from kiso_htcondor.sites.leases import LeaseWatch
from kiso_htcondor.sites.sites import Sites


def submit_node(
    experiment: Experiment, on: str | None, records: Iterable[PoolRecord] = ()
) -> Member:
    """The first that `on` names, or the first of all, unless the `records` have it revoked."""
    nodes = nodes_called(on, experiment) if on else experiment.nodes
    submitters = [member for member in experiment.members if member.submits]
    if chosen := [member for member in submitters if member.node in nodes]:
        revoked = {node_id for record in records for node_id in record.revoked_nodes}
        if usable := [member for member in chosen if member.node.id not in revoked]:
            return usable[0]
        raise PoolError([stays_out(member, broken=True) for member in chosen])
    message, fix = "the file has no submit node", "Add an entry with `kind: submit`."
    if experiment.chosen:
        message = f"the pool {experiment.chosen} has no submit node"
        if others := [pool.name for pool in experiment.other_pools if pool.submitters]:
            fix = f"Give --pool one of these: {', '.join(others)}."
    if submitters:
        message = f"{on} is not a submit node"
        message += f" of the pool {experiment.chosen}" if experiment.chosen else ""
        fix = f"Give --on one of these: {', '.join(member.name for member in submitters)}."
    raise InputError([Problem(Place(experiment.path.name), message, fix)])


@dataclass(frozen=True)
class Context:
    declared: Experiment
    experiment: Experiment
    sites: Sites
    live: LivePool
    records: dict[str, PoolRecord]  # by manager
    progress: Progress
    listener: Listener | None = None  # for what a driver prints

    @cached_property
    def laptop(self) -> LaptopState:
        return LaptopState(state_folder(self.experiment.path, local=self.sites.local))

    @cached_property
    def _leases(self) -> LeaseWatch:
        return LeaseWatch(self.sites)

    def pool_of(self, member: Member) -> Pool:
        return next(pool for pool in self.experiment.pools if member in pool.members)

    def machines(self, member: Member) -> dict[str, str]:
        """HTCondor's names for its pool's members. Empty while the manager is dead."""
        for record in self.records.values():
            if member.node.id in record.members:
                return {each.name: each.machine for each in record.members.values()}
        return {}

    def require_pool(self, member: Member, fix: str = "Run `kiso-htcondor up`.") -> None:
        if not self.machines(member):
            manager = self.pool_of(member).head
            with self.advising(manager, "Nothing was submitted."):
                self.live.host(manager).run("true")
            cause = "it is not part of a pool yet"
            raise PoolError([member.node.finding(cause, fix, code="not_set_up")])

    def all_runs(
        self, *, ask_fetched: bool = False
    ) -> tuple[list[StoredRun], list[StoredRun], PoolError | None]:
        """Return the runs, the latest last; this login's among them; and what was not read."""
        submitters = [member for member in self.experiment.members if member.submits]
        runs, own, unread = [], [], []
        for member, outcome in for_each(
            submitters, lambda m: stored_runs(m, self.live.host(m), ask_fetched=ask_fetched)
        ):
            if isinstance(outcome, StepError):
                unread.append(outcome.about(member.node))
            else:
                runs += outcome[0]
                own += [run for run in outcome[0] if run.owner == outcome[1]]
        for some in (runs, own):
            some.sort(key=lambda run: run.record.started or 0)
        return runs, own, PoolError(unread) if unread else None

    def find(self, wanted: str | None) -> StoredRun:
        runs, own, unread = self.all_runs()
        if found := [run for run in runs if run.id == wanted]:
            return found[0]
        if unread:
            raise unread
        if wanted is None and own:
            return own[-1]
        pool = " ".join(filter(None, ["the pool", self.experiment.chosen]))
        message, fix = f"{pool} has no run", "Start one with `kiso-htcondor run JOB`."
        if len(self.experiment.pools) > 1:
            message = "the pools have no run"
        if runs:
            message += f" {wanted}" if wanted else " of yours"
            near = difflib.get_close_matches(wanted or "", [run.id for run in runs], 1)
            fix = f"Did you mean {near[0]}?" if near else "Give --run one of `kiso-htcondor runs`."
        if wanted and self.experiment.other_pools:
            fix += " Without --pool, every pool is searched."
        raise InputError([Problem(Place(self.experiment.path.name), message, fix)])

    def source_of(self, run: StoredRun) -> Path | None:
        """The job's folder on this computer, which may not be the one that submitted it."""
        beside = self.experiment.path.parent / run.record.source_from_file
        known = self.laptop.folder(run.id, "source")
        folders = [*filter(None, [known]), beside.resolve(), Path(run.record.source)]
        if run.record.command:  # any folder would do for it, so only its own counts
            return next(
                filter(Path.is_dir, [*filter(None, [known]), Path(run.record.source)]), None
            )
        return next((folder for folder in folders if (folder / run.record.job).is_file()), None)

    def output_of(self, run: StoredRun, given: Path | None) -> Path:
        source = self.source_of(run)
        beside = (source / run.record.job).parent.resolve() if source else Path.cwd()
        default = beside / "results" / run.id
        return (given or self.laptop.folder(run.id, "output") or default).absolute()

    def job_locations(self, run: StoredRun) -> JobLocations:
        return read_job_locations(self.live, self.experiment, run.member, self.records)

    def hashing(self, folder: Folder) -> contextlib.AbstractContextManager[None]:
        versions = [given.version for given in folder.inputs.values()]
        return self.laptop.digests(folder.path, folder.digests, versions)

    def matchmaker(self, member: Member) -> Matchmaker:
        pool = self.pool_of(member)
        sleeping = SleepingNodes.read(self.live, pool) if pool.scaled else SleepingNodes()
        links = (
            read_job_locations(self.live, self.experiment, member, self.records).links
            if member.options.flock_to
            else ()
        )
        return Matchmaker(self.live.host(member), pool, self.machines(member), sleeping, links)

    def offers_meanwhile(self, member: Member) -> Future[Offers]:
        return in_background(lambda: self.matchmaker(member).offers())

    def events_of(self, run: StoredRun) -> Events:
        """As they stand, with no output folder."""
        events = events_for(run, self.job_locations(run).locator, read_zone(run.host), None)
        events.read()
        return events

    def open_run(self, run: StoredRun, folder: Path) -> tuple[Events, Follower, Recorder]:
        output, pool = Output(folder, run.id), self.pool_of(run.member)
        self.laptop.keep_folder(run.id, "output", folder)
        locations, pools = self.job_locations(run), self.experiment.all_pools
        events = events_for(run, locations.locator, read_zone(run.host), output)
        if run.record.has_driver and self.listener:
            events.relay([f"{run.record.folder}/{name}" for name in DRIVER_STREAMS], self.listener)
        machines = self.machines(run.member)
        detector = StallDetector(run, self.live, pool, machines, locations.links, pools)
        gather = partial(gather_setup, self.live, self.experiment, rehearsal=self.sites.local)
        shared = SharedFolders(events, output, pool, self.live, self.progress)
        fetcher = (
            TaskFetcher(events, output, shared, self.progress)
            if isinstance(events, SweepEvents)
            else Fetcher(events, output, shared, self.progress)
        )
        follower = Follower(events, fetcher, detector, self.progress)
        return events, follower, Recorder(events, output, pool, pools, gather, self.progress)

    def scaling(
        self, run: StoredRun, *, wind_down: bool
    ) -> contextlib.AbstractContextManager[None]:
        """Without a manager there is nothing to scale, and results can still be fetched."""
        pool = self.pool_of(run.member)
        if not (pool.scaled and self.machines(run.member)):
            return contextlib.nullcontext()
        from kiso_htcondor.autoscale import scaling_meanwhile

        return scaling_meanwhile(
            self.declared, pool, self.sites, self.progress, wind_down=wind_down
        )

    def throughput(self) -> Throughput:
        return Throughput(self.progress, self._leases.first_end)

    @contextlib.contextmanager
    def advising(self, member: Member, advice: str) -> Iterator[None]:
        """However the work is cut short, say how to go on."""
        try:
            yield
        except KeyboardInterrupt:
            if advice:
                self.progress.warn(advice)
            raise
        except StepError as error:
            finding = replace(error.about(member.node), fix=f"{error.fix} {advice}".strip())
            raise PoolError([finding]) from error


@contextlib.contextmanager
def open_context(
    experiment: Experiment,
    sites: Sites,
    progress: Progress,
    listener: Listener | None = None,
    begun: Connections | None = None,
) -> Iterator[Context]:
    declared, experiment = experiment, located(experiment, sites)
    with connect(progress, begun=begun) as live:
        records = read_records(
            [member for member in experiment.members if member.keeps_record], live
        )
        yield Context(
            declared,
            as_recorded(experiment, records, sites),
            sites,
            live,
            records,
            progress,
            listener,
        )
