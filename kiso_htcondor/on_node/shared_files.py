"""As root: the files that jobs have left in shared folders, and those that runs have fetched.

A file is a path, a size and a time of modification in nanoseconds.
"""

from __future__ import annotations

import bisect
import contextlib
import itertools
import json
import math
import os
import pwd
import re
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.errors import ToolError
from kiso_htcondor.on_node.files import Entry, entry_of, walk
from kiso_htcondor.on_node.job_queue import query_lines
from kiso_htcondor.on_node.tools import config_value

# What is in these outlives the machine, and a look may hang while their server is down.
_ELSEWHERE = re.compile(r"autofs|nfs4?|cifs|smb3|9p|virtiofs|vboxsf|fuse\.sshfs")
_QUEUE_TIMES = ("JobStartDate", "JobStatus == 2 ? time() : EnteredCurrentStatus")
# Both histories are in this node's own time, as its files are.
_HISTORIES = {
    "HISTORY": ("JobStartDate", "EnteredCurrentStatus"),
    "STARTD_HISTORY": ("CompletionDate - RemoteWallClockTime", "CompletionDate"),
}
_LAST_WRITE_SECONDS = 2  # a job's log is written just after its end, which is in whole seconds


def main(folders: list[str], runs: str, probe_user: str) -> list[list[Any]]:
    """Those that an account for jobs owns, or that were written while a job ran."""
    skipped = {*_mounted_from_elsewhere(), *_run_folders(runs)}
    files = dict(file for folder in folders for file in _plain_files(Path(folder), skipped))
    if not files:
        return []
    users = pwd.getpwall()
    for_jobs = {u.pw_uid for u in users if u.pw_gecos == "kiso-htcondor" or u.pw_name == "nobody"}
    spans = sorted(_job_spans(probe_user))
    starts = [start for start, _ in spans]
    ends = list(itertools.accumulate((end for _, end in spans), max))

    def job_ran(moment: float) -> bool:
        begun = bisect.bisect_right(starts, moment)
        return begun > 0 and moment <= ends[begun - 1] + _LAST_WRITE_SECONDS

    return [
        [path, status.st_size, status.st_mtime_ns]
        for path, status in sorted(files.items())
        if status.st_uid in for_jobs or job_ran(status.st_mtime) or job_ran(status.st_ctime)
    ]


def changed(folders: list[str], owner: str, began_ago: float, ended_ago: float) -> list[Entry]:
    """An entry for each file that changed in a span of time, but for other login users'."""
    now, found = time.time(), []
    others = {
        account.pw_uid
        for account in pwd.getpwall()
        if account.pw_uid and not account.pw_name.startswith(("condor", "nobody"))
    } - {account.pw_uid for account in pwd.getpwall() if account.pw_name == owner}
    for folder in filter(os.path.isdir, folders):
        for name, status in walk(folder):
            in_span = now - began_ago <= status.st_ctime <= now - ended_ago
            if in_span and stat.S_ISREG(status.st_mode) and status.st_uid not in others:
                path = os.path.normpath(f"{folder}/{name}")
                found.append(entry_of(path, path, status))
    return sorted(filter(None, found))


def fetched(runs: str) -> list[list[Any]]:
    """A record that cannot be read vouches for nothing."""
    found = []
    for record in _records(runs, "fetched.json"):
        with contextlib.suppress(AttributeError, TypeError, ValueError):
            entries = record.get("elsewhere", {}).items()
            found += [[path, int(size), int(modified)] for path, (size, modified) in entries]
    return found


def _records(runs: str, name: str) -> Iterator[dict[str, Any]]:
    for path in filter(Path.is_file, Path(runs).glob(f"*/{name}")):
        with contextlib.suppress(OSError, TypeError, ValueError):
            yield dict(json.loads(path.read_bytes()))


def _run_folders(runs: str) -> list[str]:
    """A shared folder may hold the homes, and each run answers for its own folder."""
    return [str(record.get("folder")) for record in _records(runs, "run.json")]


def _mounted_from_elsewhere() -> Iterator[str]:
    for line in Path("/proc/mounts").read_bytes().splitlines():
        _, place, kind = line.split()[:3]
        if _ELSEWHERE.fullmatch(kind.decode()) and place != b"/":
            yield os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda c: bytes([int(c[1], 8)]), place))


def _plain_files(top: Path, skipped: set[str]) -> Iterator[tuple[str, os.stat_result]]:
    """What cannot be read is an error. A volume may be a socket or a device."""
    if skipped.isdisjoint(map(str, [top, *top.parents])) and top.is_dir():
        for name, status in walk(str(top), skipped):
            if stat.S_ISREG(status.st_mode):
                yield str(top / name), status


def _job_spans(probe_user: str) -> Iterator[tuple[float, float]]:
    """When jobs ran. A time of which nothing is known counts as one."""
    real = ("-constraint", f'Owner =!= "{probe_user}"', "-af")
    # A job that has ended may stay in the queue, and a node that has none says nothing.
    with contextlib.suppress(ToolError):
        yield from _spans("condor_q", "-allusers", *real, *_QUEUE_TIMES, seconds=20)
    for knob, times in _HISTORIES.items():
        newest = Path(config_value(knob))
        if not newest.name:
            yield 0, math.inf
            continue
        rotated = list(newest.parent.glob(f"{newest.name}.[0-9]*"))
        spans: list[tuple[float, float]] = []
        for file in filter(Path.exists, [newest, *rotated]):
            try:
                spans += _spans("condor_history", "-file", str(file), *real, *times, seconds=240)
            except ToolError:
                spans.append((0, math.inf))
        yield from spans
        if rotated:  # so older files may have been deleted
            yield 0, min((end for _, end in spans), default=math.inf)


def _spans(*query: str, seconds: int) -> list[tuple[float, float]]:
    rows = (re.fullmatch(r"([\d.]+) ([\d.]+)", n) for n in query_lines(*query, seconds=seconds))
    return [(float(row[1]), float(row[2])) for row in rows if row]
