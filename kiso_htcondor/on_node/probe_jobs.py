"""On a submit node: run one job on each of some machines, as an ordinary user would.

A job that no job slot takes at once is sent to the probe slot instead, so it waits for nobody.
"""

from __future__ import annotations

import contextlib
import json
import os
import pwd
import re
import secrets
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.errors import RefusedError, ToolError
from kiso_htcondor.on_node.event_log import Event, EventType, read_events
from kiso_htcondor.on_node.tools import config_value, run_tool, tool_output

SCRIPT = """#!/bin/sh
cat
grep -qi '^{attribute} = true' "$_CONDOR_MACHINE_AD" && echo probe-slot || echo job-slot
grep '^Machine = ' "$_CONDOR_MACHINE_AD" || true
"""
# A slot that someone else holds is never taken. Naming Arch and OpSys stops condor_submit from
# asking for the submit node's own, which a script does not need. Unless a job names its output
# files, its starter sleeps for a second so as to tell the new ones by their time.
JOB = """
executable = job.sh
input = word
output = out.$(Process)
error = err.$(Process)
log = log
transfer_output_files = ""
periodic_remove = time() - QDate > {lifetime}
requirements = $(need) && TARGET.{attribute} =!= true \\
    && (TARGET.RemoteOwner ?: MY.User) == MY.User && TARGET.Arch =!= "" && TARGET.OpSys =!= ""
queue need from targets
"""
ENDED = {EventType.JOB_TERMINATED, EventType.JOB_ABORTED, EventType.JOB_HELD}
BAD_START = {EventType.SHADOW_EXCEPTION, EventType.REMOTE_ERROR, EventType.JOB_RECONNECT_FAILED}
EXECUTING, EVICTED = EventType.EXECUTE, EventType.JOB_EVICTED
LOOK_SECONDS = 2
# An idle job's number, perhaps its autocluster's size, the slots that meet its requirements, and
# how many of those refuse it.
ANALYSED = re.compile(r"^\d+\.(\d+) +(?:\d+/\d+ +)?(\d+) +(\d+) ", re.MULTILINE)


def main(
    user: str, slot_attribute: str, machines: list[str], seconds: int, match_seconds: int
) -> dict[str, Any]:
    """Return what happened on each machine. Raises RefusedError if nothing could be tried."""
    with _as(user):
        _run("condor_status", "-total")
        targets = {machine: f'TARGET.Machine == "{machine}"' for machine in machines}
        return Probe(targets, slot_attribute, seconds).follow(match_seconds)


def visit(
    user: str, slot_attribute: str, places: dict[str, list[Any]], flocks: bool, seconds: int
) -> dict[str, Any]:
    """Like `main`, for a job in each [collector, machine or None]. A place may also be "full".

    Only root is sure to have a token for those collectors, so the jobs are a child's.
    """
    free = {name: _free_machines(place, slot_attribute) for name, place in places.items()}
    away = " && TARGET.UidDomain =!= splitUserName(MY.User)[1]" if flocks else ""
    targets = {
        name: f'stringListMember(TARGET.Machine, "{",".join(machines)}"){away}'
        for name, machines in free.items()
        if machines
    }
    jobs: dict[str, Any] = _in_child(user, targets, slot_attribute, seconds) if targets else {}
    for name, place in places.items():
        if name not in jobs or (
            jobs[name]["state"] == "idle" and not _free_machines(place, slot_attribute)
        ):
            jobs[name] = {"state": "full"}
    return jobs


def _free_machines(place: list[Any], attribute: str) -> list[str]:
    """A slot that the check's own job has just had is as good as free."""
    collector, machine = place
    room = 'State == "Unclaimed" && Cpus >= 1 && Memory >= 128 && Start =!= false'
    free = f'{attribute} =!= true && ({room} || regexp("^condor-probe@", RemoteOwner ?: ""))'
    if machine:
        free += f' && Machine == "{machine}"'
    query = ["condor_status", "-pool", collector, "-constraint", free, "-limit", "50"]
    for _ in range(6):
        names = re.findall(r"(?m)^[\w.-]+$", _run(*query, "-af", "Machine"))
        if names:
            break
        time.sleep(0.5)
    # Another guest's network is no fault of this node or of the pool.
    return sorted({name for name in names if not name.endswith(".guest")} or set(names))


def _in_child(user: str, targets: dict[str, str], attribute: str, seconds: int) -> Any:
    reader, writer = os.pipe()
    if os.fork() == 0:
        with os.fdopen(writer, "w") as stream:
            try:
                with _as(user):
                    jobs = Probe(targets, attribute, seconds).follow(None)
                json.dump([jobs, None], stream)
            except Exception as error:  # noqa: BLE001 (the parent reports it)
                json.dump([None, str(error)], stream)
        os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as stream:
        jobs, refusal = json.load(stream)
    os.wait()
    if refusal is not None:
        raise RefusedError(refusal)
    return jobs


@contextlib.contextmanager
def _as(user: str) -> Iterator[None]:
    """Become the user for good, in a folder of the check's own. The queue is left empty."""
    try:
        account = pwd.getpwnam(user)
    except KeyError:
        raise RefusedError(f"the account {user} is missing") from None
    os.setgroups([])
    os.setgid(account.pw_gid)
    os.setuid(account.pw_uid)
    os.environ.update(HOME=account.pw_dir, USER=user, LOGNAME=user)
    with tempfile.TemporaryDirectory(prefix="check-", dir=account.pw_dir) as folder:
        os.chdir(folder)
        try:
            yield
        finally:
            _empty_queue(user)


class Probe:
    """One cluster, with a job for each target in their order: a name, and what a slot must meet."""

    def __init__(self, targets: dict[str, str], attribute: str, seconds: int) -> None:
        self.machines, self.attribute, self.word = list(targets), attribute, secrets.token_hex(8)
        self.seconds = seconds
        self.diverted: dict[int, str] = {}  # why a job was sent to the probe slot
        self._logged: list[str] | None = None
        Path("word").write_text(self.word + "\n")
        Path("job.sh").write_text(SCRIPT.format(attribute=attribute))
        Path("job.sh").chmod(0o755)
        Path("targets").write_text("".join(f"{need}\n" for need in targets.values()))
        Path("job.sub").write_text(JOB.format(lifetime=seconds * 2, attribute=attribute))
        self.schedd_log = Path(config_value("SCHEDD_LOG"))
        self.cluster = _run("condor_submit", "-terse", "job.sub").partition(".")[0]

    def follow(self, match_seconds: int | None) -> dict[str, Any]:
        """Without `match_seconds`, no job is sent to a probe slot."""
        began = looked = time.monotonic()
        stage = False, False
        while True:
            events, now = self._events(), time.monotonic()
            started, settled = any(len(own) > 1 for own in events), all(map(_is_settled, events))
            if stage != (started, settled):
                # A cycle gives a slot to one user only, and others' jobs may be waiting for it.
                run_tool("condor_reschedule")
                stage = started, settled
            if settled or now - began > self.seconds:
                return {m: self._outcome(n, events[n]) for n, m in enumerate(self.machines)}
            waiting = [n for n, own in enumerate(events) if len(own) < 2 and n not in self.diverted]
            if match_seconds and waiting and now - looked > LOOK_SECONDS:
                self._divert(waiting, overdue=now - began > match_seconds)
                looked = time.monotonic()
            time.sleep(0.05 + len(self.machines) / 1000)

    def _events(self) -> list[list[Event]]:
        events: list[list[Event]] = [[] for _ in self.machines]
        for event in read_events("log"):
            events[int(event.job.partition(".")[2])].append(event)
        return events

    def _divert(self, waiting: list[int], *, overdue: bool) -> None:
        reasons = self._obstacles(waiting)
        due = {n: reason for n, reason in reasons.items() if overdue or reason != "unmatched"}
        if not due:
            return
        names = ",".join(self.machines)
        own_machine = f'TARGET.Machine == split("{names}", ",")[MY.ProcId]'
        jobs = f"ClusterId == {self.cluster} && member(ProcId, {{{','.join(map(str, due))}}})"
        edits = ["RequestMemory", "1", "RequestDisk", "1", "Requirements"]
        edits.append(f"{own_machine} && TARGET.{self.attribute} =?= true")
        run_tool("condor_qedit", "-constraint", f"{jobs} && JobStatus == 1", *edits)
        run_tool("condor_reschedule")
        self.diverted.update(due)

    def _obstacles(self, waiting: list[int]) -> dict[int, str]:
        """Say why each of these jobs has not started, by HTCondor's own analysis."""
        summary = _run("condor_q", "-analyze:summary", self.cluster)
        willing = {int(n): int(suitable) - int(no) for n, suitable, no in ANALYSED.findall(summary)}
        held = f"RemoteOwner =!= undefined && {self.attribute} =!= true"
        listing = _run("condor_status", "-constraint", held, "-af", "Machine", "RemoteOwner")
        claims = [line.split(" ", 1) for line in listing.splitlines()]
        busy = {machine for machine, _ in claims}
        ours = {m for m, owner in claims if owner.startswith(f"{os.environ['USER']}@")}

        def obstacle(number: int) -> str:
            if willing.get(number, True) or self.machines[number] in ours:
                return "unmatched"
            return "busy" if self.machines[number] in busy else "refused"

        return {number: obstacle(number) for number in waiting}

    def _outcome(self, number: int, events: list[Event]) -> dict[str, str]:
        output, errors = (
            path.read_text(errors="replace") if path.exists() else ""
            for path in (Path(f"out.{number}"), Path(f"err.{number}"))
        )
        if self.word in output and any(event.ending() == (0, None) for event in events):
            diverted = self.diverted.get(number, "") if "probe-slot" in output else ""
            machine = "".join(re.findall(r'(?m)^Machine = "([\w.-]+)"', output))
            return {"state": "finished", "detail": diverted, "machine": machine}
        troubles = [event for event in events if event.type in ENDED | BAD_START]
        if troubles:
            lines = [
                line.strip() for line in troubles[-1].text.splitlines()[1:3] if "Usage" not in line
            ]
            return {"state": "failed", "detail": "\n".join([*lines, errors.strip()]).strip()}
        job, names = f"{self.cluster}.{number}", "LastMatchTime,LastRejMatchReason,VacateReason"
        [ad] = json.loads(_run("condor_q", job, "-json", "-attributes", names) or "[{}]")
        return unfinished(job, [event.type for event in events], ad, self._claim_lines)

    @property
    def _claim_lines(self) -> list[str]:
        """What the schedd has lately logged of this user's claims."""
        if self._logged is None:
            self._logged, user = [], f" for {os.environ['USER']}"
            with contextlib.suppress(OSError), self.schedd_log.open(errors="replace") as log:
                self._logged = [line.strip() for line in log if user in line]
        return self._logged


def unfinished(job: str, codes: list[int], ad: dict[str, Any], log: list[str]) -> dict[str, str]:
    """How far a job got. A match whose claim fails leaves no trace but in the schedd's log."""
    if EXECUTING in codes:
        state = "evicted" if EVICTED in codes else "started"
        return {"state": state, "detail": ad.get("VacateReason", "")}
    dropped = [n for n, line in enumerate(log) if line.endswith(f", {job}) deleted")]
    if EVICTED in codes or "LastMatchTime" in ad or dropped:
        said = ad.get("VacateReason") or (_claim_failure(log[: dropped[-1] + 1]) if dropped else "")
        return {"state": "matched", "detail": said}
    return {"state": "idle", "detail": ad.get("LastRejMatchReason", "")}


def _claim_failure(log: list[str]) -> str:
    """The last line drops the match, and the one before it about that slot says why."""
    slot = "".join(re.findall(r"Match record \((\S+ )", log[-1]))
    about = [line for line in log[:-1] if slot in line and "Match record" not in line]
    return re.sub(r"^.*?\(pid:\d+\) | <\S+>", "", about[-1]) if about else ""


def _is_settled(events: list[Event]) -> bool:
    """A start can fail on an ad that has just gone stale, so a job gets three tries."""
    codes = [event.type for event in events]
    failures = max(sum(code in BAD_START for code in codes), codes.count(EVICTED))
    return bool(ENDED.intersection(codes)) or failures >= 3


def _empty_queue(user: str) -> None:
    """This also takes what an interrupted check left."""
    for attempt in range(50):
        if not _run("condor_q", user, "-af", "ClusterId").strip():
            return
        run_tool("condor_rm", *(["-forcex"] if attempt > 20 else []), user)
        time.sleep(0.1)
    raise RefusedError("the check's jobs cannot be removed from the queue")


def _run(*command: str) -> str:
    try:
        return tool_output(*command)
    except ToolError as error:
        raise RefusedError(f"{error.tool}: {error.complaint}") from error
