"""A queue's findings: one for each cause, however many jobs have it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from kiso_htcondor.condor.records import HELD, Job
from kiso_htcondor.condor.schedd import HISTORY_JOBS
from kiso_htcondor.doctor.finished_jobs import explain_failure, wasteful
from kiso_htcondor.doctor.held_jobs import explain_held
from kiso_htcondor.doctor.idle_jobs import Capacity, explain_idle
from kiso_htcondor.doctor.queues import Queue
from kiso_htcondor.errors import Finding
from kiso_htcondor.model import Node

# A job, its finding, and what sets that apart from others with the same fix.
Explained = tuple[Job, Finding, object]


def diagnose_jobs(submitter: Node, queue: Queue, capacity: Capacity) -> list[Finding]:
    failures = sorted(queue.history.failures, key=lambda job: job.key)
    failed: list[Explained] = []
    for job in failures:
        finding = explain_failure(job, queue.logged_errors.get(str(job.cluster), ""))
        failed.append((job, finding, (finding.cause, job.executable)))
    findings = [
        *queue.unread,
        *_by_cause(_explain_stuck(queue, capacity), queue.stuck),
        *_by_cause(failed, failures),
        *wasteful(queue.history.jobs),
    ]
    if queue.history.cut_short:
        cause = f"only the last {HISTORY_JOBS} finished jobs were looked at"
        findings.append(Finding(cause, "`condor_history` lists the others.", broken=False))
    return [replace(f, node=submitter.name, address=submitter.address) for f in findings]


def _explain_stuck(queue: Queue, capacity: Capacity) -> Iterator[Explained]:
    peaks: defaultdict[int, int] = defaultdict(int)
    for job in queue.stuck:
        peaks[job.cluster] = max(peaks[job.cluster], job.memory_usage or 0)
    idle: dict[tuple[object, ...], Finding | None] = {}
    for job in queue.stuck:
        if job.restarting:
            error = queue.logged_errors.get(str(job.cluster), "")
            yield job, _restarting(error), error
        elif job.status == HELD:
            finding = explain_held(job, peaks[job.cluster], queue.missing_folders, capacity)
            yield job, finding, (job.hold_code, job.hold_subcode)
        else:
            if job.shape not in idle:
                idle[job.shape] = explain_idle(job, queue.matches.get(job.shape), capacity)
            if shared := idle[job.shape]:
                yield job, shared, (shared.cause.partition(":")[0], shared.evidence)


def _restarting(error: str) -> Finding:
    return Finding(
        "it keeps starting and being sent back to the queue",
        "Run `condor_hold {job}`, mend what its log or /var/log/condor/ShadowLog names, "
        "then run `condor_release {job}`.",
        error,
    )


def _by_cause(explained: Iterable[Explained], among: Sequence[Job]) -> Iterator[Finding]:
    """The first job stands for the others. Their causes may differ in a name or a figure."""
    groups: dict[object, list[tuple[Job, Finding]]] = {}
    for job, finding, distinction in explained:
        groups.setdefault((finding.fix, distinction), []).append((job, finding))
    cluster_sizes = Counter(job.cluster for job in among)
    for group in groups.values():
        first, finding = group[0]
        jobs = [job for job, _ in group]
        alike = all(other.cause == finding.cause for _, other in group)
        fix = finding.fix.replace("{job}", _selection(jobs, cluster_sizes))
        yield replace(
            finding,
            cause=finding.cause + _others(jobs, "so" if alike else "likewise"),
            fix=fix.replace("{first}", first.id),
            job=first.id,
        )


def _others(jobs: Sequence[Job], how: str) -> str:
    clusters = list(dict.fromkeys(str(job.cluster) for job in jobs))
    if len(jobs) == 1:
        return ""
    if len(clusters) == 1:
        return f" (and {how} for {len(jobs) - 1} more of its cluster)"
    return f" (and {how} for {len(jobs) - 1} more, in clusters {', '.join(clusters)})"


def _selection(jobs: Sequence[Job], cluster_sizes: Counter[int]) -> str:
    """Name a whole cluster only if that takes in no job that is stuck for another cause."""
    here = Counter(job.cluster for job in jobs)
    names = (
        str(job.cluster) if 1 < here[job.cluster] == cluster_sizes[job.cluster] else job.id
        for job in jobs
    )
    return " ".join(dict.fromkeys(names))
