"""Why a job that its own pool does not start has not gone to another."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from kiso_htcondor.condor.records import Shape
from kiso_htcondor.doctor.idle_jobs import NOT_ANALYSED, Idle, beside_free_slot, why_no_slot
from kiso_htcondor.doctor.offers import Match, Offer
from kiso_htcondor.doctor.queues import Queue

_PARALLEL = 11
_TRANSFER = (
    "Take `should_transfer_files = NO` out of its submit file, name its inputs in "
    "`transfer_input_files`, and submit it again."
)
_MEND_SETTING = "Take {} out of the submit node's `config`, and run `kiso-htcondor up`."


@dataclass(frozen=True)
class Prospect:
    """What one pool of `flock_to` would do with one shape of job."""

    pool: str
    outlook: Literal["free", "busy", "unread", "unmatched", "never"]
    why: str
    fix: str = ""
    evidence: str = ""
    largest: Mapping[str, int] = field(default_factory=dict)  # as in `Idle`

    def __str__(self) -> str:
        details = (f"  {line}" for line in self.evidence.splitlines())
        return "\n".join([f"pool {self.pool}: {self.why}", *details])


def prospects(shape: Shape, queue: Queue) -> Iterator[Prospect]:
    offers = queue.offers
    for target in offers.targets:
        yield _barred(shape, target, offers.flocks_by_default) or _by_slots(
            shape, target, queue.match(shape, target)
        )
    for name in offers.unlisted:
        why = "FLOCK_TO on the submit node leaves it out"
        yield Prospect(name, "never", why, _MEND_SETTING.format("the FLOCK_ settings"))


def _barred(shape: Shape, target: Offer, by_default: bool) -> Prospect | None:
    if shape.needs.universe == _PARALLEL:
        return Prospect(target.name, "never", "jobs of the parallel universe do not flock")
    named = re.split(r"[\s,]+", shape.needs.flock_to.lower())
    if by_default or target.collector.lower() in named or not shape.ad:
        return None
    return Prospect(
        target.name,
        "never",
        "FLOCK_BY_DEFAULT is false, and the job's `+FlockTo` does not name it",
        f'Submit it with `+FlockTo = "{target.collector}"`. Or: '
        + _MEND_SETTING.format("FLOCK_BY_DEFAULT"),
    )


def _by_slots(shape: Shape, target: Offer, match: Match | None) -> Prospect:
    name, slots = target.name, f"slots: {target.states_in_words}"
    if target.error:
        fix = f"Mend the link to {name}, or wait for its manager."
        return Prospect(name, "unread", "its collector cannot be read", fix, target.error)
    if not target.sizes:
        return Prospect(name, "never", "it lists no slot", f"Give {name} an execute node.")
    if match and match.free:
        return Prospect(name, "free", "a free slot would take the job", evidence=slots)
    if match and match.willing:
        why = "it is busy, and its own users come first"
        return Prospect(name, "busy", why if target.jobs_run else "no slot is free", evidence=slots)
    if match and shape.needs.transfers == "NO":
        why = "the job does not transfer its files, as one that flocks must"
        return Prospect(name, "never", why, _TRANSFER)
    if not (mismatch := why_no_slot(shape.needs, match, target)):
        return Prospect(name, "unmatched", "the job was not matched with its slots")
    fix = (
        f"Ask whoever runs {name} what START admits." if match and match.suitable else mismatch.fix
    )
    return Prospect(name, "never", mismatch.in_full, fix, mismatch.evidence, mismatch.largest)


def with_flocking(at_home: Idle | None, shape: Shape, queue: Queue) -> Idle | None:
    """Add the other pools' word to that of the job's own. None if it is about to start."""
    if not at_home or not (others := list(prospects(shape, queue))):
        return at_home
    by_outlook = {other.outlook: other for other in reversed(others)}
    lines = [f"its own pool: {at_home.in_full}", *(f"  {n}" for n in at_home.evidence.splitlines())]
    evidence = "\n".join([*lines, *map(str, others)])
    if free := by_outlook.get("free"):
        slot, manager = f"a free slot of the pool {free.pool}", f"the manager of {free.pool}"
        return beside_free_slot(slot, manager, evidence) if shape.overdue else None
    if busy := by_outlook.get("busy"):
        why = f"the pool {busy.pool}, where it can flock, is busy"
        return Idle("job_waiting", why, "Wait, or add execute nodes.", evidence, broken=False)
    if "unmatched" in by_outlook:
        return NOT_ANALYSED
    match = queue.match(shape, queue.offers.home)
    if queue.offers.home.error or (match and match.willing):
        why = f"{at_home.in_full}, and it does not flock"
        return replace(at_home, why=why, figures="", evidence=evidence)
    largest: dict[str, int] = {}
    for each in (at_home.largest, *(other.largest for other in others)):
        largest |= {name: max(amount, largest.get(name, 0)) for name, amount in each.items()}
    if unread := by_outlook.get("unread"):
        why = f"its own pool has no slot for it, and {unread.pool} cannot be asked"
        return Idle("link_broken", why, unread.fix, evidence, largest=largest)
    fixes = [at_home.fix] if queue.offers.home.sizes else []
    fixes += [f"To run in {o.pool}: {o.fix}" for o in others if o.fix and o.fix != at_home.fix]
    fix = " ".join(fixes) or "Give its own pool an execute node."
    why = "neither its own pool nor one that it flocks to takes it"
    return Idle("job_unmatched", why, fix, evidence, largest=largest)
