"""Execute nodes whose daemons are sound, and on which no job can start."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from operator import attrgetter

from kiso_htcondor.base.errors import Finding
from kiso_htcondor.condor.collector import Listing
from kiso_htcondor.model.experiment import Member, Pool

_UP = "then run `kiso-htcondor up`"


@dataclass(frozen=True)
class Closure:
    finding: Finding
    lasting: bool = True  # it does not end by itself


def closure(member: Member, listing: Listing) -> Closure | None:
    """Judge the node as if it were empty."""
    ads = listing.ads(member, "startd")
    if not ads:
        return None
    slots = [slot for slot in listing.job_slots(member) if not slot.dynamic]

    def closed(cause: str, fix: str, evidence: str = "", *, lasting: bool = True) -> Closure:
        return Closure(
            member.node.finding(f"it takes no jobs: {cause}", fix, evidence, code="takes_no_jobs"),
            lasting,
        )

    if any(ad.draining for ad in ads):
        cancel = f"condor_drain -cancel {ads[0].name}"
        return closed("it is drained", f"Run `{cancel}` as root on the central manager.")
    if not slots:
        return closed("it has no slot for them", f"Set NUM_SLOTS or a slot type above 0, {_UP}.")
    for total, nothing, resource, knobs in [
        # HTCondor rounds a share of no memory up to 1 MB.
        (attrgetter("total_memory"), 1, "memory", "MEMORY, RESERVED_MEMORY"),
        (attrgetter("total_cpus"), 0, "CPUs", "NUM_CPUS"),
        (attrgetter("total_disk"), 0, "disk", "RESERVED_DISK"),
    ]:
        slots = [slot for slot in slots if total(slot) > nothing]
        if not slots:
            return closed(f"its slots have no {resource}", f"Correct {knobs} or SLOT_TYPE_, {_UP}.")
    refusals = {slot.refuses for slot in slots}
    if None in refusals:
        return None
    start = f"START = {slots[0].start}"
    if "now" in refusals:
        fix = f"Wait until that holds, or change START in your configuration, {_UP}."
        return closed("START is false at present", fix, start, lasting=False)
    return closed("START is false", f"Change START in your configuration, {_UP}.", start)


def closures(members: Iterable[Member], listing: Listing) -> dict[str, Closure]:
    return {m.name: closed for m in members if (closed := closure(m, listing))}


def judge_closures(pool: Pool, closed: Mapping[str, Closure]) -> list[Finding]:
    """Closed nodes break a pool only when no other node will ever take a job."""
    hopeless = not pool.runs_jobs_without({name for name in closed if closed[name].lasting})
    return [replace(each.finding, broken=hopeless) for each in closed.values()]
