"""Why a job waits. It is judged by whether it would match the pool if that were empty."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kiso_htcondor.condor.ads import Ad
from kiso_htcondor.condor.records import Job, StuckJob
from kiso_htcondor.doctor.queues import SHAPES_MATCHED, Match
from kiso_htcondor.errors import Finding

# In the order of `_requests` and `_size`: the job's attribute, what users call it, and its unit.
_RESOURCES = (
    ("RequestMemory", "memory", " MB"),
    ("RequestCpus", "CPUs", ""),
    ("RequestDisk", "disk", " kB"),
    ("RequestGPUs", "GPUs", ""),
)
# Longer than a few rounds of negotiation, and than the collector takes to hear of a free slot.
_USUAL_WAIT_SECONDS = 300
_VALUES_SHOWN = 8


@dataclass(frozen=True)
class Capacity:
    """What a pool offers."""

    sizes: Sequence[tuple[int, ...]]  # the distinct sizes of its slots, as in _RESOURCES
    states: str
    jobs_run: bool
    controlled: bool = False  # a controller wakes its sleeping nodes

    @classmethod
    def of(cls, slots: Sequence[Ad], *, jobs_run: bool, controlled: bool = False) -> Capacity:
        whole = [slot for slot in slots if not slot.dynamic]
        sizes = {_size(slot) for slot in whole}
        states = sorted(Counter(slot.state for slot in slots).items())
        return cls(
            sorted(sizes), ", ".join(f"{n} {state}" for state, n in states), jobs_run, controlled
        )

    def most_memory_for(self, job: Job) -> int:
        """Of the slots that have the rest of what the job asks for."""
        rest = (0, *_requests(job)[1:])
        return max((size[0] for size in self.sizes if _fits(rest, size)), default=0)


def explain_idle(job: StuckJob, match: Match | None, capacity: Capacity) -> Finding | None:
    """None for a job that is about to start."""
    if not capacity.sizes:
        return Finding("it is idle, because the pool has no execute node", "Mend the nodes first.")
    if not (match and match.willing) and (finding := _too_large(job, capacity)):
        return finding
    if not match:
        return Finding(
            "it is idle, and was not analysed",
            "Run `condor_q -better-analyze {first}`, or mend the other jobs and ask again.",
            f"At most {SHAPES_MATCHED} shapes of job are matched in each queue.",
            broken=False,
        )
    if match.willing:
        return _waiting_its_turn(job, match, capacity)
    if match.suitable:
        return Finding(
            "it is idle, because the START policy of the nodes that suit it refuses it",
            "Change START in your configuration, and run `kiso-htcondor up`.",
        )
    return _unmet(match)


def _requests(job: Job) -> tuple[int, ...]:
    """A request that depends on the slot is left to the matching."""
    asked = job.request_memory, job.request_cpus, job.request_disk, job.request_gpus
    return tuple(amount or 0 for amount in asked)


def _size(slot: Ad) -> tuple[int, ...]:
    return tuple(map(int, (slot.total_memory, slot.total_cpus, slot.total_disk, slot.total_gpus)))


def _fits(requests: Sequence[int], size: Sequence[int]) -> bool:
    return all(asked <= has for asked, has in zip(requests, size, strict=True))


def _too_large(job: StuckJob, capacity: Capacity) -> Finding | None:
    requests = _requests(job)
    if any(_fits(requests, size) for size in capacity.sizes):
        return None
    amounts = []
    for index, (attribute, resource, unit) in enumerate(_RESOURCES):
        asked, largest = requests[index], max(size[index] for size in capacity.sizes)
        if asked > largest:
            return Finding(
                f"it is idle, because it asks for more {resource} than any slot has: "
                f"{asked}{unit}, against at most {largest}{unit}",
                f"Run `condor_qedit {{job}} {attribute} {largest}`, or less, or add a larger node.",
            )
        if asked:
            amounts.append(f"{asked}{unit} {resource}")
    cause = "it is idle, because no one slot has all that it asks for"
    return Finding(cause, "Ask for less, or add a larger node.", ", ".join(amounts))


def _waiting_its_turn(job: StuckJob, match: Match, capacity: Capacity) -> Finding | None:
    overdue = (job.seconds_in_status or 0) > _USUAL_WAIT_SECONDS
    evidence = f"slots: {capacity.states}"
    if match.free and not overdue:
        return None
    if match.free:
        return Finding(
            "it is idle, though a free slot would take it",
            "If it stays so, look for `concurrency_limits` or `deferral_time` in its submit file, "
            "and in /var/log/condor/NegotiatorLog on the manager.",
            evidence,
            broken=False,
        )
    if match.asleep and capacity.controlled:
        return Finding("it is idle until a node has woken", "Wait.", evidence, broken=False)
    if match.asleep:
        return Finding(
            "it waits for a sleeping node, and no controller is running",
            "Run `kiso-htcondor autoscale`, after `kiso-htcondor up` if the file has changed.",
            evidence,
        )
    if capacity.jobs_run:
        cause = "it is idle, because the pool is busy"
        return Finding(cause, "Wait, or add execute nodes.", evidence, broken=False)
    return Finding(
        "it is idle, because no slot that suits it is free, though no job runs",
        "If it stays so for a minute, run `kiso-htcondor up`.",
        evidence,
        broken=overdue,
    )


def _unmet(match: Match) -> Finding:
    if not match.unmet:
        return Finding(
            "it is idle, because no slot meets all its requirements together",
            "See `condor_q -better-analyze {first}`, change `requirements`, and submit it again.",
        )
    evidence = "\n".join(_evidence(match))
    clause = match.unmet.lower()
    if "filesystemdomain" in clause and "hasfiletransfer" not in clause:
        return Finding(
            "it is idle, because it needs a shared file system, which the pool lacks",
            "Take `should_transfer_files = NO` out of its submit file, name its inputs in "
            "`transfer_input_files`, and submit it again. Or put its folder in `shared_dirs`.",
            evidence,
        )
    if "requiregpus" in clause:
        return Finding(
            "it is idle, because no slot has GPUs that meet its requirement",
            "Change `require_gpus` or the `gpus_` lines in its submit file and submit it again, "
            "or add such a node.",
            evidence,
        )
    what = "requirement"
    if architectures := match.offered.get("Arch"):
        what = "architecture; the pool has " + ", ".join(architectures).replace('"', "")
    return Finding(
        f"it is idle, because no slot meets its {what}",
        "Change `requirements` in its submit file and submit it again, or add such a node.",
        evidence,
    )


def _evidence(match: Match) -> Iterator[str]:
    yield match.unmet
    for name, value in match.asked.items():
        yield f"the job has {name} = {value}"
    for name, values in sorted(match.offered.items()):
        more = f" and {len(values) - _VALUES_SHOWN} more" if len(values) > _VALUES_SHOWN else ""
        yield f"the pool has {name} = {', '.join(values[:_VALUES_SHOWN])}{more}"
