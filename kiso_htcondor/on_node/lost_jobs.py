"""On a submit node, as root: jobs whose startd has restarted or gone silent, and ending their wait.

A shadow that has lost its starter waits out the job's lease, even if the job is held, vacated or
removed, and a restarted startd does not know the claim by which it could say that the job is gone.
Only the shadow's death ends that wait. The schedd then goes by the job's status.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from kiso_htcondor.on_node.job_queue import query_lines, queue_query
from kiso_htcondor.on_node.tools import config_value, run_tool

QUIET_SECONDS = 20  # a small pool's startd has then missed an update
_PING_SECONDS = 5
_MOST_PINGS = 32  # at once, and in one look at the queue
_MOST_NAMES = 500  # in a question to a collector
_CLAIM_FAILS_SECONDS = 120  # by then a new shadow has given a dead claim up by itself
_ACTIVE = "(JobStatus == 2 || JobStatus == 6 || JobStatus == 7)"
_REMOVED = "JobStatus == 3"
_MOVING_SUBCODE = 4107
_MOVING = f"JobStatus == 5 && HoldReasonCode == 1 && HoldReasonSubCode == {_MOVING_SUBCODE}"
_LOG_HEADER = re.compile(r"(?m)^[^(\n]*(?:\([^)\n]*\) )*?\((\d+\.\d+)\) \((\d+)\): ")


class Claim(NamedTuple):
    """A job on its slot."""

    id: str
    startd: str
    pool: str  # empty for the node's own
    address: str
    log: str  # which tells its run
    ours: bool
    startd_born: int  # by the execute node's clock
    shadow_born: int
    disconnected: int  # when this shadow lost its starter, or 0
    lease: int


class Startd(NamedTuple):
    """By its newest ad."""

    address: str
    born: int  # by its own clock
    uptime: int
    heard: int


_CLAIM = (
    'strcat(ClusterId, ".", ProcId)',
    "splitSlotName(RemoteHost)[1]",
    'RemotePool ?: ""',
    "StartdIpAddr",
    'replaceAll("[[:cntrl:]]", DAGManNodesLog ?: "/", "")',
    "int(MachineAttrKisoSite0 =!= undefined)",
    'split(split(PublicClaimId, ">")[1], "#")[0]',
    "ShadowBday",
    "JobDisconnectedDate >= ShadowBday ? JobDisconnectedDate : 0",
    "JobLeaseDuration",
)
_STARTD = ("MyAddress", "DaemonStartTime", "MyCurrentTime - DaemonStartTime", "LastHeardFrom")


def main(among: str) -> list[dict[str, Any]]:
    """Each startd that has lost jobs: whether it has restarted, and how long they may wait."""
    claims = _watched(among)
    startds, now = _startds(claims), time.time()
    restarted = _restarted(claims, startds)
    quiet = {claim: _quiet_seconds(claim, startds) for claim in claims if claim not in restarted}
    doubted = [claim for claim in quiet if claim.disconnected or quiet[claim] > QUIET_SECONDS]
    doubted = [claim for claim in doubted if not _fails_by_itself(claim, quiet[claim])]
    doubted.sort(key=lambda claim: (not claim.disconnected, -quiet[claim]))
    lost = defaultdict(list)
    for claim in [*restarted, *_unanswered(doubted, most=_MOST_PINGS)]:
        lost[claim.startd, claim in restarted].append(claim)

    def waited(claim: Claim) -> float:
        unheard = quiet.get(claim, 0) if (claim.pool, claim.startd) in startds else 0
        return max(unheard, now - (claim.disconnected or now))

    return [
        {
            "machine": machine,
            "restarted": has_restarted,
            "jobs": sorted((claim.id for claim in own), key=lambda id: [*map(int, id.split("."))]),
            "logs": sorted({claim.log for claim in own}),
            "lease_left_seconds": max(int(max(c.lease - waited(c) for c in own)), 0),
        }
        for (machine, has_restarted), own in sorted(lost.items())
    ]


def _fails_by_itself(claim: Claim, quiet_seconds: float) -> bool:
    """The schedd has given this job the claim of a startd that was silent already."""
    age = time.time() - claim.shadow_born
    return not claim.disconnected and age < min(quiet_seconds - QUIET_SECONDS, _CLAIM_FAILS_SECONDS)


def requeue_restarted(among: str = "true") -> list[str]:
    """These jobs are known to be dead, so none of them comes to run twice at once.

    The schedd tries the dead claim once more. That shadow fails in seconds, and drops it.
    """
    claims = _watched(among)
    startds = _startds(claims)

    def would_wait(claim: Claim) -> bool:
        startd = startds[claim.pool, claim.startd]
        since = max(startd.heard - startd.uptime, time.time() - _CLAIM_FAILS_SECONDS)
        return bool(claim.disconnected) or claim.shadow_born <= since

    return _end_shadows([claim for claim in _restarted(claims, startds) if would_wait(claim)])


def watch() -> None:
    """One round for the master's sake. It rests in proportion, as a large queue is slow to read."""
    began = time.monotonic()
    requeue_restarted()
    time.sleep(min(3 * (time.monotonic() - began), 20))


def move(among: str) -> dict[str, list[str]]:
    """Send the jobs of silent or restarted startds back to the queue. Returns them by machine.

    They are held meanwhile, so that the schedd drops their claims rather than use them again.
    """
    lost = _gone(f"({among}) && ({_ACTIVE} || {_MOVING})")
    # One that died a moment ago is told from one that only we cannot dial by its next update.
    startds = _startds(lost)
    if lost:
        time.sleep(max(0, *(QUIET_SECONDS + 1 - _quiet_seconds(c, startds) for c in lost)))
        startds = _startds(lost)
    certain = _restarted(lost, startds) | {claim for claim in lost if claim.disconnected}
    moved = defaultdict(list)
    try:
        for claim in lost:
            if claim in certain or _quiet_seconds(claim, startds) > QUIET_SECONDS:
                moved[claim.startd].append(claim)
        for machine, own in moved.items():
            reason = ["-reason", f"{machine} was lost", "-subcode", str(_MOVING_SUBCODE)]
            run_tool("condor_hold", *reason, *(claim.id for claim in own))
        _end_shadows([claim for own in moved.values() for claim in own])
        deadline = time.monotonic() + 30
        while moved and _claims(f"({among}) && {_MOVING}") and time.monotonic() < deadline:
            time.sleep(0.1)
    finally:
        run_tool("condor_release", "-constraint", f"({among}) && {_MOVING}")
    return {machine: [claim.id for claim in own] for machine, own in moved.items()}


def let_go(among: str) -> list[str]:
    """Have removed jobs leave the queue, where no startd will ever confirm their end."""
    return _end_shadows(_gone(f"({among}) && {_REMOVED}"))


def _gone(among: str) -> list[Claim]:
    claims = _claims(among)
    restarted = _restarted(claims, _startds(claims))
    return [*restarted, *_unanswered([claim for claim in claims if claim not in restarted])]


def _watched(among: str) -> list[Claim]:
    """Strangers' collectors and startds are asked only once a shadow has lost touch."""
    return [claim for claim in _claims(among) if claim.ours or claim.disconnected]


def _claims(among: str) -> list[Claim]:
    only = f"({among}) && StartdIpAddr =!= undefined && ShadowBday =!= undefined"
    rows = (line.split("\t") for line in query_lines(*queue_query(only), "-af:t", *_CLAIM))
    return [
        Claim(row[0], row[1], row[2], row[3], row[4], row[5] == "1", *map(_number, row[6:]))
        for row in rows
        if len(row) == len(_CLAIM)
    ]


def _number(text: str) -> int:
    return int(text) if text.isdecimal() else 0


def _startds(claims: list[Claim]) -> dict[tuple[str, str], Startd]:
    """By pool and name. A collector that does not answer lists none, which proves nothing."""
    found: dict[tuple[str, str], Startd] = {}
    for pool in {claim.pool for claim in claims}:
        names = sorted({claim.startd for claim in claims if claim.pool == pool})
        only = 'SlotType =!= "Dynamic"'
        if len(names) <= _MOST_NAMES:
            only += f" && member(splitSlotName(Name)[1], {{{json.dumps(names)[1:-1]}}})"
        query = ["-constraint", only, "-af:t", "splitSlotName(Name)[1]", *_STARTD]
        answer = run_tool("condor_status", *(["-pool", pool] if pool else []), *query, seconds=5)
        rows = (line.split("\t") for line in answer.stdout.split("\n"))
        for name, address, *numbers in (row for row in rows if len(row) == 1 + len(_STARTD)):
            startd = Startd(address, *map(_number, numbers))
            known = found.get((pool, name))
            if not known or (startd.heard, startd.born) > (known.heard, known.born):
                found[pool, name] = startd
    return found


def _quiet_seconds(claim: Claim, startds: dict[tuple[str, str], Startd]) -> float:
    startd = startds.get((claim.pool, claim.startd))
    return time.time() - (startd.heard if startd else 0)


def _restarted(claims: list[Claim], startds: dict[tuple[str, str], Startd]) -> set[Claim]:
    """Another startd has taken the name, and the claim's own is out of touch too."""
    succeeded = [c for c in claims if is_successor(startds.get((c.pool, c.startd)), c)]
    connected = [claim for claim in succeeded if not claim.disconnected]
    return {claim for claim in succeeded if claim.disconnected}.union(_unanswered(connected))


def is_successor(startd: Startd | None, claim: Claim) -> bool:
    """A startd keeps its socket's name under one master, and a clock may go back at a boot."""
    if not startd:
        return False
    old, new = (re.findall(r"[?&]sock=([^&>]*)", each.address) for each in (claim, startd))
    return old != new or 0 < claim.startd_born < startd.born


def _unanswered(claims: list[Claim], most: int | None = None) -> list[Claim]:
    addresses = list(dict.fromkeys(claim.address for claim in claims))[:most]
    with ThreadPoolExecutor(_MOST_PINGS) as threads:
        answered = dict(zip(addresses, threads.map(_answers, addresses)))
    return [claim for claim in claims if not answered.get(claim.address, True)]


def _answers(address: str) -> bool:
    """This dials as a shadow does, through CCB too. To refuse us is to answer."""
    answer = run_tool("condor_ping", "-address", address, "READ", seconds=_PING_SECONDS)
    said = answer.stdout + answer.stderr
    return answer.returncode == 0 or bool(re.search(r"AUTHENTICATE:|DENIED|not authorized", said))


def _end_shadows(claims: list[Claim]) -> list[str]:
    """Return the jobs whose shadows were found. One that has moved on meanwhile is left alone."""
    if not claims:
        return []
    shadows = _shadows({claim.id for claim in claims})
    as_now = {(claim.id, claim.shadow_born) for claim in _claims("true")}
    jobs = [c.id for c in claims if c.id in shadows and (c.id, c.shadow_born) in as_now]
    doomed = {shadows[job] for job in jobs}
    for pid, parent in _shadow_processes().items():
        if pid in doomed or parent in doomed:  # a child transfers files
            _send(pid, signal.SIGKILL)
    return jobs


def _shadows(wanted: set[str]) -> dict[str, int]:
    """A shadow goes on from job to job, and only its log tells which it has now."""
    log = config_value("SHADOW_LOG")
    processes = _shadow_processes()
    running = {pid for pid, parent in processes.items() if parent not in processes}
    jobs = last_jobs(_read(f"{log}.old") + _read(log), running)
    unknown = running - jobs.keys()
    if unknown and not wanted.issubset(jobs.values()):
        for pid in unknown:  # their lines have been rotated away, and this makes them write one
            _send(pid, signal.SIGHUP)
        time.sleep(1)
        jobs.update(last_jobs(_read(f"{log}.old") + _read(log), unknown))
    return {job: pid for pid, job in jobs.items()}


def last_jobs(log: str, pids: set[int]) -> dict[int, str]:
    return {int(pid): job for job, pid in _LOG_HEADER.findall(log) if int(pid) in pids}


def _shadow_processes() -> dict[int, int]:
    """Each with its parent."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        fields = _read(str(path)).split()
        if fields[1:2] == ["(condor_shadow)"] and fields[2] != "Z":
            found[int(fields[0])] = int(fields[3])
    return found


def _read(path: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def _send(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)
