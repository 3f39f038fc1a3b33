"""Execute nodes whose daemons are sound, and on which no job can start."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from kiso_htcondor.errors import Finding
from kiso_htcondor.model import Member, Pool
from kiso_htcondor.verify.listing import Listing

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
    slots = [slot for slot in listing.job_slots(member) if slot.get("SlotType") != "Dynamic"]

    def closed(cause: str, fix: str, evidence: str = "", *, lasting: bool = True) -> Closure:
        return Closure(member.node.finding(f"it takes no jobs: {cause}", fix, evidence), lasting)

    if any(ad.get("Draining") is True for ad in ads):
        cancel = f"condor_drain -cancel {ads[0]['Name']}"
        return closed("it is drained", f"Run `{cancel}` as root on the central manager.")
    if not slots:
        return closed("it has no slot for them", f"Set NUM_SLOTS or a slot type above 0, {_UP}.")
    for total, resource, knobs in [
        ("TotalSlotMemory", "memory", "MEMORY, RESERVED_MEMORY"),
        ("TotalSlotCpus", "CPUs", "NUM_CPUS"),
        ("TotalSlotDisk", "disk", "RESERVED_DISK"),
    ]:
        slots = [slot for slot in slots if slot.get(total, 0) > 0]
        if not slots:
            return closed(f"its slots have no {resource}", f"Correct {knobs} or SLOT_TYPE_, {_UP}.")
    refusals = {slot.get("Refuses") for slot in slots}
    if None in refusals:
        return None
    start = f"START = {str(slots[0].get('Start')).removeprefix('/Expr(').removesuffix(')/')}"
    if "now" in refusals:
        fix = f"Wait until that holds, or change START in your configuration, {_UP}."
        return closed("START is false at present", fix, start, lasting=False)
    return closed("START is false", f"Change START in your configuration, {_UP}.", start)


def judge_closures(pool: Pool, closed: Mapping[str, Closure]) -> list[Finding]:
    """Closed nodes break a pool only when no other node will ever take a job."""
    executors = [member.name for member in pool.members if member.executes]
    hopeless = all(name in closed and closed[name].lasting for name in executors)
    return [replace(each.finding, broken=hopeless) for each in closed.values()]
