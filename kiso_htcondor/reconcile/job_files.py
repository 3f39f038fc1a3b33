"""Files that jobs made in `shared_dirs` and `docker_volumes`, on machines that we would destroy."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from kiso_htcondor.base.errors import Finding, StepError
from kiso_htcondor.base.state import read_record, state_folder, write_record
from kiso_htcondor.model.experiment import Experiment, Member, Node, Pool
from kiso_htcondor.model.migrations import unnoted_job_folders
from kiso_htcondor.model.node_files import PROBE_USER, RUNS_FOLDER
from kiso_htcondor.plan import losses
from kiso_htcondor.plan.decommission import JobFile
from kiso_htcondor.plan.volumes import is_below
from kiso_htcondor.pool import LivePool, Snapshot
from kiso_htcondor.remote.connect import exists, for_each
from kiso_htcondor.sites.sites import Sites

_SECONDS = 900


@dataclass(frozen=True)
class _Record:
    folders: dict[str, list[str]]  # by node id


def remember_folders(experiment: Experiment, sites: Sites) -> None:
    """A machine keeps its files when the key or the node has left the file, and when it is off."""
    _write(experiment, sites, _known(experiment, sites))


def forget_folders(experiment: Experiment, sites: Sites) -> None:
    """Of the machines that have been destroyed, since new ones will take their ids."""
    if before := _read(experiment, sites):
        there = {n.id for n in sites.find() if exists(n)} | sites.unwanted_by_id().keys()
        _write(experiment, sites, {i: own for i, own in before.items() if i in there})


@dataclass
class JobFiles:
    live: LivePool
    experiment: Experiment
    sites: Sites
    snapshot: Snapshot
    occasion: losses.Occasion

    def __post_init__(self) -> None:
        self.found: dict[str, frozenset[JobFile]] = {}  # at the last look, by node name
        self._folders = _known(self.experiment, self.sites)

    def folders_of(self, node: Node) -> list[str]:
        folders = set(self._folders.get(node.id, ()))
        seen = self.snapshot.seen.get(node.name)
        unnoted = seen and unnoted_job_folders(node, seen.workloads.record)
        if unnoted and self.sites.is_disposable(node):
            folders.update(unnoted)
        return sorted(f for f in folders if not is_below(f, list(folders - {f})))

    def refusals(
        self, nodes: Iterable[Node], others: Iterable[Member] = (), fetched: Sequence[JobFile] = ()
    ) -> dict[str, Finding]:
        """By node name. The runs of `others`, as of any submit node, may have fetched the files."""
        looks = for_each([node for node in nodes if self.folders_of(node)], self._look)
        self.found = {node.name: files for node, files in looks if isinstance(files, frozenset)}
        if any(self.found.values()):
            submitters = (m for pool in self.experiment.all_pools for m in pool.submitters)
            fetched = [*fetched, *self._fetched([*submitters, *others])]
        refusals = {}
        for node, files in looks:
            folders = self.folders_of(node)
            if isinstance(files, StepError):
                refusals[node.name] = losses.for_unread_files(node, folders, files, self.occasion)
            elif paths := sorted(file.path for file in files.difference(fetched)):
                folders = [f for f in folders if any(is_below(path, [f]) for path in paths)]
                refusals[node.name] = losses.for_files(node, folders, paths, self.occasion)
        return refusals

    def _look(self, node: Node) -> frozenset[JobFile]:
        if error := self.snapshot.failed.get(node.name):
            raise error
        asked = {"folders": self.folders_of(node), "runs": RUNS_FOLDER, "probe_user": PROBE_USER}
        host = self.live.connections.host(node)
        files = host.call("shared_files", asked, timeout=_SECONDS)
        return frozenset(JobFile(*file) for file in files)

    def _fetched(self, members: Iterable[Member]) -> set[JobFile]:
        """A node that does not answer vouches for nothing."""
        asked = (m for m in members if m.submits and m.name not in self.snapshot.failed)
        hosts = dict.fromkeys(map(self.live.host, asked))
        answers = for_each(
            hosts, lambda host: host.call("shared_files", {"runs": RUNS_FOLDER}, function="fetched")
        )
        return {JobFile(*file) for _, files in answers if isinstance(files, list) for file in files}


def _known(experiment: Experiment, sites: Sites) -> dict[str, list[str]]:
    """The folders on record together with those of the file, by node id."""
    known = _read(experiment, sites)
    for pool in experiment.pools:
        for member in pool.members:
            folders = _on_its_disk(member, pool, has_nfs=not sites.local)
            if folders and sites.is_disposable(member.node):
                known[member.node.id] = sorted({*known.get(member.node.id, ()), *folders})
    return known


def _on_its_disk(member: Member, pool: Pool, *, has_nfs: bool) -> list[str]:
    shared = member.options.shared_dirs
    volumes = [v.host_path for v in member.options.docker_volumes if not v.read_only]
    if member.submits:
        return [*shared, *volumes]
    exporters = (m for m in pool.submitters if m.options.shared_dirs and has_nfs)
    mounted = shared if any(m.node.zone == member.node.zone for m in exporters) else ()
    return [path for path in volumes if member.executes and not is_below(path, mounted)]


def _read(experiment: Experiment, sites: Sites) -> dict[str, list[str]]:
    return (read_record(_Record, _path(experiment, sites)) or _Record({})).folders


def _write(experiment: Experiment, sites: Sites, folders: dict[str, list[str]]) -> None:
    if not folders:
        _path(experiment, sites).unlink(missing_ok=True)
    elif folders != _read(experiment, sites):
        write_record(_path(experiment, sites), _Record(folders))


def _path(experiment: Experiment, sites: Sites) -> Path:
    return state_folder(experiment.path, local=sites.local) / "job_folders.json"
