"""Which machines to wake and which to put to sleep. It reads no clock, and asks no node."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from kiso_htcondor.autoscale.packing import Backlog, Shape, Slot
from kiso_htcondor.model.experiment import Autoscale

# A free slot and a job that suits it are matched well within this time, unless a limit forbids it.
MATCH_SECONDS = 60


@dataclass(frozen=True)
class Machine:
    """One that runs jobs, or can be woken to."""

    name: str
    state: Literal["awake", "waking", "asleep"]
    slots: tuple[Slot, ...] = ()
    rule: Autoscale | None = None  # None for a machine that never sleeps
    idle_seconds: float | None = None  # None unless it is known to have no job
    failures: int = 0
    stays_awake: bool = False  # whatever its rule says, though it counts towards `min`


@dataclass
class Scaling:
    """Machines' names, each with the reason."""

    wake: dict[str, str] = field(default_factory=dict)
    sleep: dict[str, str] = field(default_factory=dict)


def decide(machines: Sequence[Machine], shapes: Sequence[Shape]) -> Scaling:
    backlog = Backlog(_unblocked(shapes, machines), [s for m in machines for s in m.slots])
    needed = set()
    running = [machine for machine in machines if machine.state != "asleep"]
    for machine in sorted(running, key=_keeping_order):
        if held := backlog.fit(machine.slots):
            backlog.remove(held)
            needed.add(machine.name)

    asleep = sorted((m for m in machines if m.state == "asleep"), key=lambda m: m.failures)
    scaling = Scaling(wake=_fewest_that_hold(backlog, asleep))
    awake = Counter(m.rule for m in machines if m.state != "asleep" or m.name in scaling.wake)
    for machine in asleep:
        rule = machine.rule
        if rule and awake[rule] < rule.least and machine.name not in scaling.wake:
            scaling.wake[machine.name] = f"its entry's `min` is {rule.least}"
            awake[rule] += 1

    # A machine that is still starting may fail, so it keeps up no `min`.
    ready = Counter(machine.rule for machine in running if machine.state == "awake")
    for machine in sorted(running, key=_keeping_order, reverse=True):
        rule, idle = machine.rule, machine.idle_seconds
        if not rule or idle is None or idle < rule.idle_seconds or machine.name in needed:
            continue
        if ready[rule] > rule.least and not machine.stays_awake:
            scaling.sleep[machine.name] = f"it has had no job for {idle:.0f} s"
            ready[rule] -= 1
    return scaling


def _keeping_order(machine: Machine) -> tuple[bool, bool, float]:
    """Jobs are counted first against the machines that stay awake anyway."""
    may_sleep = machine.rule is not None and not machine.stays_awake
    return machine.state == "waking", may_sleep, machine.idle_seconds or 0


def _unblocked(shapes: Sequence[Shape], machines: Sequence[Machine]) -> list[Shape]:
    """Jobs that leave a suitable machine idle wait for something else, such as a concurrency
    limit. One of them keeps that machine awake, to show when they can start."""
    spare = [m for m in machines if (m.idle_seconds or 0) > MATCH_SECONDS]
    passed_over = set().union(*{slot.takes for machine in spare for slot in machine.slots})
    return [
        replace(shape, count=min(shape.count, 1))
        if shape.overdue and number in passed_over
        else shape
        for number, shape in enumerate(shapes)
    ]


def _fewest_that_hold(backlog: Backlog, asleep: Sequence[Machine]) -> dict[str, str]:
    """Take the machine that holds the most, and of equals the soundest and then the smallest."""
    alike: defaultdict[object, deque[Machine]] = defaultdict(deque)
    for machine in asleep:
        alike[machine.slots, machine.failures].append(machine)
    kinds = list(alike.values())
    # What a machine would hold shrinks with the backlog, so only the heap's top is weighed anew.
    heap = [
        (-float("inf"), kind[0].failures, backlog.bulk(kind[0].slots), number)
        for number, kind in enumerate(kinds)
    ]
    heapq.heapify(heap)
    woken = {}
    while heap and backlog:
        _, failures, bulk, number = heapq.heappop(heap)
        if not (held := backlog.fit(kinds[number][0].slots)):
            continue
        entry = -backlog.weight(held), failures, bulk, number
        if not heap or entry <= heap[0]:
            backlog.remove(held)
            woken[kinds[number].popleft().name] = f"{sum(held.values())} waiting job(s) fit it"
        if kinds[number]:
            heapq.heappush(heap, entry)
    return woken
