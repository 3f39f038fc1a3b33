"""The cores that a pool offered over time, as machines joined it, changed and left."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from kiso_htcondor.accounting.jobs import Attempt
from kiso_htcondor.condor.names import GUEST_SUFFIX, PROBE_SLOT_ATTRIBUTE
from kiso_htcondor.model.node_files import STATE_FOLDER
from kiso_htcondor.model.records import PoolRecord
from kiso_htcondor.remote.host import Host

CAPACITY_FILE = f"{STATE_FOLDER}/capacity.json"
JOB_SLOTS = f'SlotType =!= "Dynamic" && {PROBE_SLOT_ATTRIBUTE} =!= true'


@dataclass(frozen=True)
class Stint:
    """A time in which a machine offered one number of cores."""

    id: str
    machine: str
    site: str
    testbed: str
    kinds: list[str]
    system: str
    architecture: str
    htcondor: str
    cores: int
    since: int  # 0 if it was there before the record began
    until: int | None


@dataclass(frozen=True)
class CapacityRecord:
    stints: list[Stint] = field(default_factory=list)


@dataclass(frozen=True)
class Offer:
    node: str
    cores: float
    since: float = 0
    until: float | None = None
    estimated: bool = False  # from the jobs that it ran


def keep_capacity(head: Host, record: PoolRecord, asleep: Collection[str]) -> None:
    """Once `up` has made the pool what the file says. `asleep` has node ids."""
    members = [
        {"id": id_, "machine": m.machine, "site": m.site, "testbed": m.testbed, "kinds": m.kinds}
        for id_, m in record.members.items()
    ]
    asked = {"path": CAPACITY_FILE, "members": members, "asleep": list(asleep), "slots": JOB_SLOTS}
    head.call("capacity", asked)


def offers_during(
    known: Iterable[Offer], attempts: Iterable[Attempt], began: float, ended: float
) -> list[Offer]:
    """Cut to that time. A node that ran attempts outside its known offers gets one for them."""
    own: defaultdict[str | None, list[Offer]] = defaultdict(list)
    for offer in known:
        if offer.since <= ended and (offer.until or ended) >= began:
            since, until = max(offer.since, began), min(offer.until or ended, ended)
            own[offer.node].append(Offer(offer.node, offer.cores, since, until))
    offers = [offer for some in own.values() for offer in some]
    # By node, and by how many of its offers came before.
    unexplained: defaultdict[tuple[str, int], list[Attempt]] = defaultdict(list)
    for attempt in attempts:
        if attempt.node and attempt.cores and not attempt.node.endswith(GUEST_SUFFIX):
            earlier = [offer for offer in own[attempt.node] if offer.since <= attempt.started]
            if all((offer.until or 0) < attempt.started for offer in earlier):
                unexplained[attempt.node, len(earlier)].append(attempt)
    for (node, _), ran in unexplained.items():
        held = [Offer(node, a.cores, a.started, a.ended or ended) for a in ran]
        since = min(offer.since for offer in held)
        later = [offer.since for offer in own[node] if offer.since > since]
        until = min([max(offer.until or 0 for offer in held), *later])
        most = max([*totals(held), *(offer.cores for offer in held)])
        offers.append(Offer(node, most, since, until, estimated=True))
    return offers


def totals(offers: Sequence[Offer]) -> list[float]:
    """The cores of all the offers, in each stretch of time between two changes."""
    changes: defaultdict[float, float] = defaultdict(float)
    for offer in offers:
        changes[offer.since] += offer.cores
        changes[offer.until or offer.since] -= offer.cores
    return list(accumulate(changes[moment] for moment in sorted(changes)))[:-1]
