"""The simulated machines together: the time, the running jobs, and the fault that is to strike."""

import contextlib
from dataclasses import dataclass, field
from enum import Enum

from kiso_htcondor.base.errors import StepError, UnreachableError
from tests.unit.simulated.machine import Job, Machine


class Killed(BaseException):
    """The command ends on the spot, as when the laptop's battery does."""


class Fault(Enum):
    FAILS = "the operation fails, and does nothing"
    ANSWER_LOST = "the operation is done, and its machine then stops answering"
    KILLED = "the command is killed before the operation"


@dataclass
class World:
    machines: dict[str, Machine] = field(default_factory=dict)  # by address
    made: dict[str, str] = field(default_factory=dict)  # by the provider: node ids, to addresses
    now: float = 1000
    trace: list[tuple[str, str]] = field(default_factory=list)  # one command's (address, what)
    # By position in the trace, or by an entry of it. Each strikes once.
    faults: dict[int | tuple[str, str], Fault] = field(default_factory=dict)
    always_failing: set[tuple[str, str]] = field(default_factory=set)  # entries of the trace
    broken_switches: set[tuple[str, str]] = field(default_factory=set)  # "on" or "off", and address
    reached_from: dict[str, str] = field(default_factory=dict)  # by address: its jump host's
    lease: str = ""  # the controller's

    def sleep(self, seconds):
        self.now += seconds

    @contextlib.contextmanager
    def operation(self, address, what):
        """All that the engine does to a machine passes through here."""
        entry = address, what
        fault = self.faults.pop(len(self.trace), None) or self.faults.pop(entry, None)
        self.trace.append(entry)
        self.sleep(1)
        machine = self.machines.get(address)
        if fault is Fault.KILLED:
            raise Killed
        if not (machine and machine.alive):
            raise _silence()
        if fault is Fault.FAILS or entry in self.always_failing:
            raise StepError(f"{what} failed", "Mend the machine.", code="task_failed")
        yield machine
        if fault is Fault.ANSWER_LOST:
            machine.alive = False
            raise _silence()

    def mend(self):
        self.faults.clear()
        for machine in self.machines.values():
            machine.alive = True

    def advertised(self, manager):
        """Return the (machine, daemon) pairs whose ads a manager's collector takes now."""
        return [
            (machine, daemon)
            for machine in self.machines.values()
            for daemon in sorted(machine.daemons - {"kiso_watchdog", "kiso_installer"})  # no ads
            if machine.alive and manager.admits(machine, f"ADVERTISE_{daemon.upper()}")
        ]

    def submit(self, address, *, seconds=60, runs_on=None):
        job = Job(seconds, runs_on)
        self.machines[address].queue.append(job)
        return job

    def running_on(self, machine):
        jobs = (job for each in self.machines.values() for job in each.queue)
        return [job for job in jobs if job.runs_on == machine.address]

    def finish(self, jobs):
        for job in jobs:
            job.seconds, job.runs_on = 0, None
        for machine in self.machines.values():
            machine.queue = [job for job in machine.queue if job.seconds]

    def stop(self, machine):
        for job in self.running_on(machine):
            job.runs_on, job.evicted_from = None, machine.address
        machine.daemons = frozenset()
        machine.heard.clear()


def _silence():
    return UnreachableError("it does not answer", "Check that it runs.")
