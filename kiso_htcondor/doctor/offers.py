"""What the pools that a submit node can use have to offer, and how its jobs match them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from kiso_htcondor.condor.names import PROBE_SLOT_ATTRIBUTE
from kiso_htcondor.condor.timing import oldest_fresh_ad
from kiso_htcondor.doctor.power import SleepingNodes
from kiso_htcondor.model.experiment import ManagedPool, Pool
from kiso_htcondor.model.records import LinkRecord
from kiso_htcondor.remote.host import Host

_SECONDS = 600


@dataclass(frozen=True)
class Offer:
    """One pool's job slots, whoever has brought them."""

    collector: str = ""  # as FLOCK_TO has it; empty for the node's own
    name: str = ""
    error: str = ""  # why the rest is missing
    sizes: Sequence[Sequence[int]] = ()  # the distinct ones: memory, CPUs, disk and GPUs
    systems: Sequence[str] = ()  # as X86_64/Debian13
    cuda: int = 0  # the newest that all its GPUs support, as 12040 for 12.4
    machines: Sequence[str] = ()  # that are awake
    states: Mapping[str, int] = field(default_factory=dict)
    runs_others: bool = False  # jobs that come from no submit node of ours
    jobs_run: bool = False
    controlled: bool = False  # a controller wakes its sleeping nodes

    @cached_property
    def largest(self) -> list[int]:
        return [max(amounts) for amounts in zip(*self.sizes, strict=True)]

    @property
    def states_in_words(self) -> str:
        return ", ".join(f"{count} {state}" for state, count in sorted(self.states.items()))


@dataclass(frozen=True)
class Offers:
    home: Offer = field(default_factory=Offer)
    targets: Sequence[Offer] = ()  # where its jobs flock, in order
    unlisted: Sequence[str] = ()  # links that the user's own FLOCK_TO has dropped
    flocks_by_default: bool = True
    read: Sequence[str] = ()  # the attributes that slots read in a job


@dataclass(frozen=True)
class Match:
    """How one shape of job stands with one pool's slots."""

    suitable: bool  # a slot would meet its requirements if it were empty
    awake: bool = False  # such a slot's own policy admits it too
    free: bool = False  # a slot would take it now
    asleep: bool = False  # as `awake`, on a node that can be woken
    unmet: str = ""  # the first clause of its requirements that no slot meets
    added_by: str = ""  # "condor_submit" or "configuration", unless the user wrote that clause
    line: str = ""  # of the submit file, that caused the clause, where that is known
    room: int | None = None  # for so many of a parallel job's machines, in the empty pool
    asked: Mapping[str, str] = field(default_factory=dict)  # the job's attributes in that clause
    # The slots': the first few values, and how many there are.
    offered: Mapping[str, tuple[Sequence[str], int]] = field(default_factory=dict)

    @property
    def willing(self) -> bool:
        return self.awake or self.asleep


class Matchmaker:
    """Asked on the submit node as root, who has a token for each of these pools."""

    def __init__(
        self,
        host: Host,
        pool: Pool,
        machines: Mapping[str, str],
        sleeping: SleepingNodes,
        links: Sequence[LinkRecord],
    ) -> None:
        """`machines` maps members' names to HTCondor's for them."""
        self._host, self._controlled = host, sleeping.view.controlled
        self._names = {link.collector: link.name for link in links}
        self._submitters = [machines.get(member.name) for member in pool.submitters]
        home = {
            "away": [machines.get(m.name) for m in pool.scaled if sleeping.view.is_away(m)],
            "asleep": sleeping.ads,
            # Strangers' nodes advertise as seldom as their own administrator likes.
            "max_age": oldest_fresh_ad(pool) if isinstance(pool, ManagedPool) else None,
        }
        self._arguments = {"home": home, "probe_attribute": PROBE_SLOT_ATTRIBUTE}

    def offers(self) -> Offers:
        arguments = {**self._arguments, "submitters": self._submitters}
        answer = self._host.call("matching", arguments, function="offers", timeout=_SECONDS)
        home, *targets = (
            Offer(
                **pool,
                name=self._names.get(pool["collector"], pool["collector"]),
                jobs_run="Claimed" in pool.get("states", ()),
            )
            for pool in answer["pools"]
        )
        listed = {target.collector for target in targets}
        unlisted = [name for collector, name in self._names.items() if collector not in listed]
        home = replace(home, controlled=self._controlled)
        return Offers(home, targets, unlisted, answer["by_default"], answer["read"])

    def match(self, ads: Sequence[str], offers: Offers) -> dict[tuple[str, str], Match]:
        """By the ad and the collector."""
        collectors = [offer.collector for offer in (offers.home, *offers.targets) if offer.sizes]
        if not (ads and collectors):
            return {}
        arguments = {**self._arguments, "jobs": ads, "collectors": collectors}
        answers = self._host.call("matching", arguments, timeout=_SECONDS)
        return {
            (ad, collector): Match(**answer)
            for collector in collectors
            for ad, answer in zip(ads, answers[collector], strict=True)
        }
