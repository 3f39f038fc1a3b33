"""A sweep's pilots in the queue: what they are given, their submission, and their event log."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from kiso_htcondor.on_node.errors import ToolError
from kiso_htcondor.on_node.event_log import Event, EventLog, EventType
from kiso_htcondor.on_node.files import tail_of, write_json
from kiso_htcondor.on_node.run_folders import name_from, top_folder
from kiso_htcondor.on_node.task_sandbox import PROJECT_ARCHIVE
from kiso_htcondor.on_node.tools import run_tool, tool_output

PILOT_PROGRAM, PILOT_FILE, COMMAND_FILE = ".kiso-pilot", ".kiso-pilot.sub", ".kiso-command"
_HELD_BY_USER = "\n\tCode 1 Subcode"
_INTERRUPTIONS = {
    EventType.JOB_EVICTED: "evicted",
    EventType.SHADOW_EXCEPTION: "lost",
    EventType.JOB_RECONNECT_FAILED: "lost",
}


class Stop(NamedTuple):
    job: str
    outcome: str  # as an attempt's
    cause: str
    is_fault: bool  # of the pilot or of one of its tasks, for all that is known


class PilotJobs:
    def __init__(self, work: Path, log: Path) -> None:
        self.states: dict[str, str] = {}  # idle, running, held or leaving, while in the queue
        self._work, self._log, self._offset, self._events = work, log, 0, EventLog()
        self._machines: dict[str, str] = {}

    def prepare(self, record: Path, folder: str, timeout: float | None, scripts: list[str]) -> int:
        """Make their inputs, unless that was done before a restart. Return the project's size."""
        work, top = self._work, top_folder(folder)
        if not (work / "plan.json").exists():
            inputs = json.loads((record / "inputs.json").read_text())["inputs"]
            paths = (
                os.path.normpath(f"{folder}/{n}") for n in inputs if not n.startswith(".kiso-")
            )
            names = [f"./{name_from(top, path)}\0" for path in sorted({folder, *paths} - {top})]
            (work / "names").write_bytes(os.fsencode("".join(names)))
            options = ["--no-recursion", "--hard-dereference", "--null", "-T", str(work / "names")]
            tool_output("tar", "-cf", str(work / PROJECT_ARCHIVE), "-C", top, *options, seconds=0)
            for name in (PILOT_PROGRAM, PILOT_FILE):
                shutil.copyfile(Path(folder, name), work / name)
            plan = {"top": top, "start": name_from(top, folder), "mailboxes": str(work)}
            scripts = [name_from(top, os.path.normpath(f"{folder}/{name}")) for name in scripts]
            write_json(work / "plan.json", {**plan, "timeout": timeout, "scripts": scripts})
        return (work / PROJECT_ARCHIVE).stat().st_size

    def having(self, *states: str) -> list[str]:
        return [job for job, state in self.states.items() if state in states]

    def submit(self, count: int) -> None:
        """Raises ToolError."""
        inputs = f"transfer_input_files = {PROJECT_ARCHIVE}, plan.json"
        command = ["condor_submit", "-append", inputs, f"pilots={count}", PILOT_FILE]
        os.chdir(self._work)
        said = tool_output(*command, "-terse", seconds=600)
        found = re.search(r"(?m)^(\d+)\.0 - ", said)
        if not found:
            raise ToolError(command[0], said)
        self.states.update((f"{found[1]}.{process}", "idle") for process in range(count))

    def remove(self, jobs: list[str], reason: str) -> None:
        """Those that cannot be removed now are found again."""
        for start in range(0, len(jobs), 2000):
            some = jobs[start : start + 2000]
            if not run_tool("condor_rm", "-reason", reason, *some, seconds=600).returncode:
                self.states.update(dict.fromkeys(some, "leaving"))

    def read(self) -> Iterator[Stop]:
        """Yield each time that a pilot has stopped running."""
        if not self._log.exists() or self._log.stat().st_size == self._offset:
            return
        with self._log.open("rb") as file:
            file.seek(self._offset)
            for chunk in iter(lambda: file.read(1 << 20), b""):
                self._offset += len(chunk)
                for event in filter(None, self._events.feed(chunk)):
                    yield from self._apply(event)

    def forget(self, job: str) -> None:
        """Once it has left the queue."""
        shutil.rmtree(self._work / job, ignore_errors=True)
        self._machines.pop(job, None)
        if (self._work / f"{job}.err").exists():
            (self._work / f"{job}.err").unlink()

    def machine_of(self, job: str) -> str:
        return self._machines.get(job, "a node")

    def _apply(self, event: Event) -> Iterator[Stop]:
        job, kind = event.job, event.type
        if kind in (EventType.SUBMIT, EventType.JOB_RELEASED):
            self._move(job, "idle")
        elif kind == EventType.EXECUTE:
            self._move(job, "running")
            self._machines.update((job, n) for n in re.findall(r"SlotName: \S+@(\S+)", event.text))
        elif kind in _INTERRUPTIONS:
            self._move(job, "idle")
            yield Stop(job, _INTERRUPTIONS[EventType(kind)], "its job was interrupted", False)
        elif kind == EventType.JOB_HELD:
            self._move(job, "held")
            cause = f"its job was held: {event.line(1)}"
            yield Stop(job, "held", cause, _HELD_BY_USER not in event.text)
        elif kind == EventType.JOB_ABORTED:
            self.states.pop(job, None)
            is_policy = "expression" in event.line(1)
            yield Stop(job, "removed", f"its job was removed: {event.line(1)}", is_policy)
        elif kind == EventType.JOB_TERMINATED:
            self.states.pop(job, None)
            code, signal = event.ending() or (None, None)
            said = tail_of(self._work / f"{job}.err", 500).decode(errors="replace").strip()
            how = f"signal {signal}" if signal else f"exit code {code}"
            cause = ": ".join([f"its job ended with {how}", *said.splitlines()[-1:]])
            yield Stop(job, "lost", cause, code != 0)

    def _move(self, job: str, state: str) -> None:
        if self.states.get(job) != "leaving":
            self.states[job] = state
