"""One look at the pool: its slots, its queues, and which jobs match which slots."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from kiso_htcondor.autoscale.decision import MATCH_SECONDS
from kiso_htcondor.autoscale.packing import Shape, Slot
from kiso_htcondor.autoscale.scaled_pool import ScaledPool
from kiso_htcondor.base.errors import StepError
from kiso_htcondor.condor.collector import Listing
from kiso_htcondor.condor.names import PROBE_SLOT_ATTRIBUTE
from kiso_htcondor.model.experiment import Member
from kiso_htcondor.model.node_files import PROBE_USER
from kiso_htcondor.pool import LivePool
from kiso_htcondor.pool.power import PowerView, slots_file
from kiso_htcondor.remote.connect import for_each

SHAPES_COUNTED = 2000  # in each queue; the others count once these have started
_DISK = 2  # its position among the resources


@dataclass
class Look:
    view: PowerView
    listing: Listing
    busy: set[str] = field(default_factory=set)  # HTCondor's names of the machines that have jobs
    unread: list[str] = field(default_factory=list)  # why a queue is not known
    shapes: list[Shape] = field(default_factory=list)
    slots: dict[str, tuple[Slot, ...]] = field(default_factory=dict)  # if any job waits


class Looker:
    def __init__(self, live: LivePool) -> None:
        self._live = live
        self._read: set[str] = set()  # the attributes of jobs that slots have been seen to read

    def look(self, scaled_pool: ScaledPool, view: PowerView) -> Look:
        """Raises StepError if the collector cannot be read."""
        pool, machines = scaled_pool.pool, scaled_pool.machines
        listing = self._live.collector(pool, machines).listing()
        if listing.error:
            raise StepError(
                "the collector cannot be read",
                "Run `kiso-htcondor doctor`.",
                listing.error,
                code="collector_unreadable",
            )
        look = Look(view, listing)
        submitters = [m for m in pool.submitters if m.node.id not in scaled_pool.revoked]
        in_slots, waiting = _held_by_others(scaled_pool, listing), []
        for member, queue in for_each(submitters, self._queue):
            if isinstance(queue, StepError):
                why = queue.evidence or queue.cause
                look.unread.append(f"the queue of {member.name} cannot be read ({why})")
            else:
                in_slots += queue["in_slots"]
                waiting += queue["shapes"]
        look.busy = {slot.rpartition("@")[2] for slot in in_slots}
        if not waiting:
            return look

        awake = (m for m in pool.members if listing.job_slots(m) and not view.is_away(m))
        listed = {member.name: machines[member.name] for member in awake}
        arguments = {
            "jobs": [shape["ad"] for shape in waiting],
            "listed": listed,
            "stored": {m.name: slots_file(m) for m in pool.scaled if m.name not in listed},
            "in_slots": None if look.unread else in_slots,
            "probe_attribute": PROBE_SLOT_ATTRIBUTE,
        }
        manager = self._live.host(pool.head)
        answer = manager.call("matching", arguments, function="pairs", timeout=300)
        if not self._read.issuperset(answer["read"]):  # jobs that differ in these were taken as one
            self._read.update(answer["read"])
            return self.look(scaled_pool, view)
        look.shapes, look.slots = _as_shapes_and_slots(waiting, answer)
        return look

    def _queue(self, member: Member) -> Any:
        arguments = {
            "among": f'Owner =!= "{PROBE_USER}"',
            "read": sorted(self._read),
            "overdue_seconds": MATCH_SECONDS,
            "most": SHAPES_COUNTED,
        }
        return self._live.host(member).call("waiting_jobs", arguments)


def _held_by_others(scaled_pool: ScaledPool, listing: Listing) -> list[str]:
    """The slots of jobs whose queues we do not read: those of visitors and of revoked nodes."""
    revoked = set(scaled_pool.record.revoked_nodes.values())
    return [
        ad.name
        for member in scaled_pool.pool.members
        for ad in listing.job_slots(member)
        if ad.state in ("Claimed", "Preempting")
        and (ad.claimed_by_visitor or ad.submit_machine in revoked)
    ]


def _as_shapes_and_slots(
    waiting: Sequence[Any], answer: Any
) -> tuple[list[Shape], dict[str, tuple[Slot, ...]]]:
    """Jobs that ask for the same and match the same slots are one shape, whatever else differs."""
    counts: Counter[tuple[Any, ...]] = Counter()
    for shape, request, ranges in zip(waiting, answer["requests"], answer["matches"], strict=True):
        counts[tuple(request), shape["overdue"], tuple(map(tuple, ranges))] += shape["count"]
    edges = defaultdict(list)
    for number, (*_, ranges) in enumerate(counts):
        for edge in (edge for pair in ranges for edge in pair):
            edges[edge].append(number)
    takes: frozenset[int] = frozenset()
    slots: defaultdict[str, tuple[Slot, ...]] = defaultdict(tuple)
    for position, slot in enumerate(answer["slots"]):
        if position in edges:
            takes = takes.symmetric_difference(edges[position])
        size, free = list(slot["size"]), list(slot["free"])
        if size == free:  # so that machines of one model count as alike
            size[_DISK] = free[_DISK] = _two_digits(size[_DISK])
        slots[slot["node"]] += (Slot(tuple(size), tuple(free), takes, slot["partitionable"]),)
    shapes = [Shape(count, request, overdue) for (request, overdue, _), count in counts.items()]
    return shapes, dict(slots)


def _two_digits(amount: float) -> float:
    step = 10.0 ** (math.floor(math.log10(max(amount, 10))) - 1)
    return amount // step * step
