"""Slots that still hold a job which, by its own queue, no longer runs."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from kiso_htcondor.base.errors import Finding, StepError
from kiso_htcondor.condor.ads import Ad
from kiso_htcondor.condor.collector import Collector, Listing
from kiso_htcondor.model.experiment import Member, Pool
from kiso_htcondor.pool import LivePool
from kiso_htcondor.remote.connect import for_each

# A slot needs a moment to clear up after a job, and its ad another to say so.
_GRACE_SECONDS = 15
_FREEING_SECONDS = 30


@dataclass(frozen=True)
class StuckSlot:
    member: Member
    name: str
    job: str
    submitter: Member
    state: str

    def __str__(self) -> str:
        return f"{self.name} is {self.state}, for job {self.job} on {self.submitter.name}"


def stuck_slots(live: LivePool, pool: Pool, listing: Listing) -> list[StuckSlot]:
    """A queue that cannot be read may be behind a partition, so its slots do not count."""
    machines = listing.machines
    held: defaultdict[str, list[tuple[Member, str, Ad]]] = defaultdict(list)
    for member in pool.members:
        for ad in listing.ads(member, "startd"):
            if ad.state in ("Claimed", "Preempting") and ad.global_job_id and not ad.runs_visitor:
                held[ad.submit_machine].append((member, ad.global_job_id.split("#")[1], ad))

    def ask(submitter: Member) -> list[StuckSlot]:
        slots = held[machines[submitter.name]]
        schedd = live.schedd(submitter, seconds=5)
        left = schedd.seconds_since_running({job for _, job, _ in slots})
        return [
            StuckSlot(member, ad.name, job, submitter, f"{ad.state}/{ad.activity}")
            for member, job, ad in slots
            # A job that the history does not know may have ended just now.
            if min(left.get(job, 0) - ad.age, ad.sent_at - ad.job_started_at) > _GRACE_SECONDS
        ]

    submitters = [m for m in pool.submitters if machines.get(m.name) in held]
    answers = (answer for _, answer in for_each(submitters, ask))
    return [slot for answer in answers if not isinstance(answer, StepError) for slot in answer]


def by_member(slots: Sequence[StuckSlot]) -> dict[Member, list[StuckSlot]]:
    groups: defaultdict[Member, list[StuckSlot]] = defaultdict(list)
    for slot in slots:
        groups[slot.member].append(slot)
    return groups


def explain_stuck(
    slots: Sequence[StuckSlot], fix: str = "Run `kiso-htcondor up`, which frees them."
) -> list[Finding]:
    return [
        member.node.finding(
            f"{len(own)} slot(s) are stuck: their jobs have left, and their starters have not",
            fix,
            "\n".join(map(str, own)),
            code="slots_stuck",
        )
        for member, own in by_member(slots).items()
    ]


def free_stuck(live: LivePool, collector: Collector, stuck: Sequence[StuckSlot]) -> list[Finding]:
    """Return a finding for each node on which a slot stays stuck."""

    def free(item: tuple[Member, list[StuckSlot]]) -> None:
        member, own = item
        names = (slot.name.partition("@")[0] for slot in own)
        live.host(member).call("free_slots", {"slots": dict.fromkeys(names, _GRACE_SECONDS)})

    for_each(by_member(stuck).items(), free)
    deadline = time.monotonic() + _FREEING_SECONDS
    while stuck and time.monotonic() < deadline:
        time.sleep(1)
        listing = collector.listing()
        stuck = [
            slot
            for slot in stuck
            for ad in listing.ads(slot.member, "startd")
            if ad.name == slot.name and f"#{slot.job}#" in ad.global_job_id
        ]
    return explain_stuck(stuck, "See /var/log/condor/StartLog on the node, or reboot it.")
