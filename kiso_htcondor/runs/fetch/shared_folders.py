"""What a run's jobs wrote in `shared_dirs` and `docker_volumes`: all that changed meanwhile."""

from __future__ import annotations

import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.base.state import read_record, write_record
from kiso_htcondor.model.experiment import Member, Pool
from kiso_htcondor.on_node.files import Entry
from kiso_htcondor.pool import LivePool
from kiso_htcondor.remote.connect import for_each
from kiso_htcondor.runs.fetch.download import Download
from kiso_htcondor.runs.store.events import Events
from kiso_htcondor.runs.store.output import Output

_CALL_SECONDS = 3600


@dataclass(frozen=True)
class Shared:
    entries: list[Entry] = field(default_factory=list)
    missing: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Searched:
    attempts: dict[str, int]  # by node: how many had ended there when its volumes were fetched


class SharedFolders:
    """They are read as root, since each slot's account may keep its files to itself."""

    def __init__(
        self, events: Events, output: Output, pool: Pool, live: LivePool, progress: Progress
    ) -> None:
        self._run, self._events, self._output = events.run, events, output
        self._live, self._progress = live, progress
        self._volumes = {
            member: folders
            for member in pool.members
            if member.executes and (folders := _own_volumes(member, self._run.member))
        }

    def fetch(self, began_ago: float, ended_ago: float) -> Shared:
        began, ended = time.monotonic() - began_ago, time.monotonic() - ended_ago
        done = self._fetch_volumes(list(self._volumes), began, ended)
        if shared := self._run.member.options.shared_dirs:
            entries = self._list(self._run.member, list(shared), began, ended)
            self._download(self._run.member, entries, "outside", done)
        return done

    def fetch_before_sleep(self) -> None:
        if scaled := [member for member in self._volumes if member.options.autoscale]:
            now = float(self._run.host.run("date +%s.%N").text)
            began = time.monotonic() - (now - (self._run.record.started or 0))
            self._fetch_volumes(scaled, began, None)

    def _fetch_volumes(self, members: list[Member], began: float, ended: float | None) -> Shared:
        """A node that cannot be reached owes nothing, unless a job has ended there since."""
        done, note = Shared(), self._output.notes / "volumes.json"
        if not members:
            return done
        searched = dict((read_record(_Searched, note) or _Searched({})).attempts)
        jobs = self._events.jobs.values()
        ended_on = Counter(each.node for job in jobs for each in job.attempts if each.ended)
        ran = {member: ended_on[member.name] for member in members}
        asked = [m for m in members if ran[m] > (searched.get(m.name, 0) if ended is None else 0)]
        for member, entries in for_each(
            asked, lambda m: self._list(m, self._volumes[m], began, ended)
        ):
            if not isinstance(entries, StepError):
                if self._download(member, entries, f"outside/{member.name}", done):
                    searched[member.name] = ran[member]
            elif searched.get(member.name, 0) < ran[member]:
                folders = ", ".join(self._volumes[member])
                done.missing[f"{folders} on {member.name}"] = f"{entries.cause}. {entries.fix}"
        with self._output.writing():
            write_record(note, _Searched(searched))
        return done

    def _list(
        self, member: Member, folders: list[str], began: float, ended: float | None
    ) -> list[Entry]:
        """The times go as ages, since the nodes' clocks may differ."""
        host = self._live.host(member)
        host.run("true")  # so that the login is no part of the ages
        now = time.monotonic()
        span = {"began_ago": now - began + 1, "ended_ago": now - (ended or now) - 1}
        arguments = {"folders": folders, "owner": self._run.owner, **span}
        rows = host.call("shared_files", arguments, function="changed", timeout=_CALL_SECONDS)
        return [Entry(*row) for row in rows]

    def _download(self, member: Member, entries: list[Entry], prefix: str, done: Shared) -> bool:
        entries = [entry._replace(name=prefix + entry.name) for entry in entries]
        download = Download(self._live.host(member), None, self._output, self._progress)
        missing = download.fetch(entries)
        done.entries.extend(entries)
        done.missing.update(missing)
        return not missing


def _own_volumes(member: Member, submitter: Member) -> list[str]:
    """Those that jobs can write, and that the submit node does not share."""
    shared = set(member.options.shared_dirs) & set(submitter.options.shared_dirs)
    return [
        volume.host_path
        for volume in member.options.docker_volumes
        if not volume.read_only
        and not any(PurePosixPath(volume.host_path).is_relative_to(each) for each in shared)
    ]
