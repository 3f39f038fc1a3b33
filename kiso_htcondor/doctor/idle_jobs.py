"""Why a job waits. It is judged by whether it would match the pool if that were empty."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from kiso_htcondor.base.codes import Code
from kiso_htcondor.base.errors import Finding
from kiso_htcondor.condor.records import Job, Needs, Shape
from kiso_htcondor.condor.schedd import SHAPES_MATCHED
from kiso_htcondor.doctor.added_clauses import reason_for
from kiso_htcondor.doctor.offers import Match, Offer

# In the order of `requests` and of a slot's size: the attribute, what users call it, and its unit.
_RESOURCES = (
    ("RequestMemory", "memory", " MB"),
    ("RequestCpus", "CPUs", ""),
    ("RequestDisk", "disk", " kB"),
    ("RequestGPUs", "GPUs", ""),
)


@dataclass(frozen=True)
class Idle:
    """Why a job waits. Jobs that differ only in `figures` have the same cause."""

    code: Code
    why: str
    fix: str
    evidence: str = ""
    broken: bool = True
    lead: str = "it is idle, because "
    figures: str = ""
    unmet_clause: bool = False
    largest: Mapping[str, int] = field(default_factory=dict)  # of a request that no slot can meet

    @property
    def in_full(self) -> str:
        return f"{self.why}: {self.figures}" if self.figures else self.why

    def finding(self) -> Finding:
        cause = self.lead + self.in_full
        return Finding(cause, self.fix, self.evidence, broken=self.broken, code=self.code)


NOT_ANALYSED = Idle(
    "not_analysed",
    "and was not analysed",
    "Run `condor_q -better-analyze {first}`, or mend the other jobs and ask again.",
    f"At most {SHAPES_MATCHED} shapes of job are matched in each queue.",
    broken=False,
    lead="it is idle, ",
)


def most_memory_for(job: Job, offers: Sequence[Offer]) -> int:
    """Of the slots that have the rest of what the job asks for."""
    rest = (0, *requests(job)[1:])
    return max((size[0] for each in offers for size in each.sizes if _fits(rest, size)), default=0)


def explain_idle(shape: Shape, match: Match | None, pool: Offer) -> Idle | None:
    """None for a job that is about to start."""
    mend = "Mend the nodes first."
    if pool.error:
        why = "and the pool's slots cannot be listed on its submit node"
        return Idle("collector_unreadable", why, mend, pool.error, lead="it is idle, ")
    if not pool.sizes:
        return Idle("job_unmatched", "the pool has no execute node", mend)
    if match and lacks_room(shape, match):
        return Idle(
            "job_too_large",
            "its `machine_count` is more than the dedicated slots have room for",
            "Lower `machine_count` in its submit file and submit it again, or dedicate more nodes.",
            figures=f"{_machines(shape)}, against {match.room}",
        )
    if match and match.willing:
        return _waiting_its_turn(shape.overdue, match, pool)
    return why_no_slot(shape.needs, match, pool) or NOT_ANALYSED


def why_no_slot(needs: Needs, match: Match | None, pool: Offer) -> Idle | None:
    """None if that would take a `match`."""
    if (idle := _too_large(needs, pool)) or not match:
        return idle
    if match.suitable:
        return Idle(
            "job_refused",
            "the START policy of the nodes that suit it refuses it",
            "Change START in your configuration, and run `kiso-htcondor up`.",
        )
    return _unmet(match)


def beside_free_slot(slot: str, manager: str, evidence: str) -> Idle:
    fix = (
        "If it stays so, look for `concurrency_limits` or `deferral_time` in its submit file, "
        f"and in /var/log/condor/NegotiatorLog on {manager}."
    )
    why = f"though {slot} would take it"
    return Idle("job_stalled", why, fix, evidence, broken=False, lead="it is idle, ")


def requests(job: Job | Needs) -> tuple[int, ...]:
    """A request that depends on the slot is left to the matching."""
    asked = job.request_memory, job.request_cpus, job.request_disk, job.request_gpus
    return tuple(amount or 0 for amount in asked)


def _fits(amounts: Sequence[int], size: Sequence[int]) -> bool:
    return all(asked <= has for asked, has in zip(amounts, size, strict=True))


def _too_large(needs: Needs, pool: Offer) -> Idle | None:
    wanted = requests(needs)
    if any(_fits(wanted, size) for size in pool.sizes):
        return None
    amounts = []
    for index, (attribute, resource, unit) in enumerate(_RESOURCES):
        asked, largest = wanted[index], pool.largest[index]
        if asked > largest:
            return Idle(
                "job_too_large",
                f"it asks for more {resource} than any slot has",
                f"Run `condor_qedit {{job}} {attribute} {largest}`, or less, or add a larger node.",
                figures=f"{asked}{unit}, against at most {largest}{unit}",
                largest={attribute: largest},
            )
        if asked:
            amounts.append(f"{asked}{unit} {resource}")
    why = "no one slot has all that it asks for"
    return Idle("job_too_large", why, "Ask for less, or add a larger node.", ", ".join(amounts))


def _waiting_its_turn(overdue: bool, match: Match, pool: Offer) -> Idle | None:
    evidence = f"slots: {pool.states_in_words}"
    if match.free:
        return beside_free_slot("a free slot", "the manager", evidence) if overdue else None
    if match.asleep and pool.controlled:
        why = "until a node has woken"
        return Idle("job_waiting", why, "Wait.", evidence, broken=False, lead="it is idle ")
    if match.asleep:
        why = "it waits for a sleeping node, and no controller is running"
        fix = "Run `kiso-htcondor autoscale`, after `kiso-htcondor up` if the file has changed."
        return Idle("controller_stopped", why, fix, evidence, lead="")
    if pool.jobs_run:
        fix = "Wait, or add execute nodes."
        return Idle("job_waiting", "the pool is busy", fix, evidence, broken=False)
    why = "no slot that suits it is free, though no job runs"
    fix = "If it stays so for a minute, run `kiso-htcondor up`."
    return Idle("job_stalled", why, fix, evidence, broken=overdue)


def lacks_room(shape: Shape, match: Match) -> bool:
    """All the machines of a parallel cluster start together, or none does."""
    return match.room is not None and 0 < match.room < _machines(shape)


def _machines(shape: Shape) -> int:
    return (shape.needs.machine_count or 0) * min(span.jobs for span in shape.spans)


def _unmet(match: Match) -> Idle:
    if not match.unmet:
        return Idle(
            "job_unmatched",
            "no slot meets all its requirements together",
            "See which slots meet each in `condor_q -better-analyze {first}`. Ask for less in its "
            "submit file and submit it again, or add a node that has it all.",
        )
    reason, evidence = reason_for(match), "\n".join(_evidence(match))
    if reason.passes:
        return Idle("job_waiting", reason.cause, reason.fix, evidence, broken=False)
    return Idle("job_unmatched", reason.cause, reason.fix, evidence, unmet_clause=True)


def _evidence(match: Match) -> Iterator[str]:
    if match.line:
        yield match.line
    yield match.unmet
    for name, value in match.asked.items():
        yield f"the job has {name} = {value}"
    for name, (values, count) in sorted(match.offered.items()):
        more = f" and {count - len(values)} more" if count > len(values) else ""
        yield f"the pool has {name} = {', '.join(values)}{more}"
