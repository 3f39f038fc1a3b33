"""A queue's findings: one for each cause, however many jobs have it."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from kiso_htcondor.base.errors import Finding
from kiso_htcondor.condor.records import HELD, IDLE, STARTS_IN_VAIN
from kiso_htcondor.condor.schedd import HISTORY_JOBS
from kiso_htcondor.doctor.causes import MOST_VARIANTS, Explained, by_cause, jobs_by_cluster, span_of
from kiso_htcondor.doctor.failed_jobs import diagnose_failing, explain_failure
from kiso_htcondor.doctor.flocking import with_flocking
from kiso_htcondor.doctor.held_jobs import explain_held, is_over_memory
from kiso_htcondor.doctor.idle_jobs import explain_idle
from kiso_htcondor.doctor.memory_requests import wasteful
from kiso_htcondor.doctor.queues import Queue
from kiso_htcondor.model.experiment import Node

_MOST_CLAUSES = 50  # unmet ones, that get a finding each: no one command mends them all
_NUMBER = re.compile(r"\d+")


def diagnose_jobs(submitter: Node, queue: Queue) -> list[Finding]:
    idle = (span for shape in queue.idle for span in shape.spans)
    sizes = jobs_by_cluster(chain(map(span_of, queue.stuck), idle))
    findings = [
        *queue.unread,
        *by_cause(explain_waiting(queue), sizes),
        *diagnose_failing(submitter, queue.failing),
        *by_cause(_finished(queue), Counter()),
    ]
    if queue.history.cut_short:
        cause = f"only the last {HISTORY_JOBS} finished jobs were looked at"
        findings.append(
            Finding(cause, "`condor_history` lists the others.", broken=False, code="not_analysed")
        )
    return [replace(f, node=submitter.name, address=submitter.address) for f in findings]


def explain_waiting(queue: Queue) -> Iterator[Explained]:
    return chain(_restarting(queue), _held(queue), _idle(queue))


def _restarting(queue: Queue) -> Iterator[Explained]:
    for job in (job for job in queue.stuck if job.restarting):
        finding = Finding(
            "it keeps starting and being sent back to the queue",
            "Run `condor_hold {job}`, mend what its log or /var/log/condor/ShadowLog names, "
            "then run `condor_release {job}`.",
            queue.logged_errors.get(str(job.cluster)) or job.start_error,
            code="job_restarting",
        )
        detail = _NUMBER.sub("", finding.evidence)
        yield Explained([span_of(job)], finding, finding.code, detail, STARTS_IN_VAIN)


def _held(queue: Queue) -> Iterator[Explained]:
    held = [job for job in queue.stuck if not job.restarting]
    peaks: defaultdict[int, int] = defaultdict(int)
    for job in filter(is_over_memory, held):
        peaks[job.cluster] = max(peaks[job.cluster], job.memory_usage or 0, job.request_memory or 0)
    if len(peaks) > MOST_VARIANTS:  # then one command is worth more than a close fit
        peaks.update(dict.fromkeys(peaks, max(peaks.values())))
    offers = [queue.offers.home, *queue.offers.targets]
    for job in held:
        finding = explain_held(job, peaks[job.cluster], queue.missing_folders, offers)
        cause = job.hold_code, job.hold_subcode, finding.code
        constraint = f"JobStatus == {HELD} && HoldReasonCode =?= {_literal(job.hold_code)}"
        constraint += f" && HoldReasonSubCode =?= {_literal(job.hold_subcode)}"
        yield Explained([span_of(job)], finding, cause, None, constraint)


def _literal(number: int | None) -> str:
    return "undefined" if number is None else str(number)


def _idle(queue: Queue) -> Iterator[Explained]:
    for shape in sorted(queue.idle, key=lambda shape: shape.spans[0]):
        home = queue.offers.home
        at_home = explain_idle(shape, queue.match(shape, home), home)
        if idle := with_flocking(at_home, shape, queue):
            most = _MOST_CLAUSES if idle.unmet_clause else MOST_VARIANTS
            too_much = (f"{request} > {amount}" for request, amount in idle.largest.items())
            constraint = " && ".join([f"JobStatus == {IDLE}", *too_much])
            cause = idle.why, idle.broken
            yield Explained(shape.spans, idle.finding(), cause, idle.evidence, constraint, most)


def _finished(queue: Queue) -> Iterator[Explained]:
    for job in sorted(queue.history.failures, key=lambda job: job.key):
        finding = explain_failure(job, queue.logged_errors.get(str(job.cluster), ""))
        cause = finding.code, job.is_dag, bool(job.failed_nodes), job.signal
        detail = job.exit_code, job.failed_nodes, job.executable
        yield Explained([span_of(job)], finding, cause, detail)
    for job, finding in wasteful(queue.history.jobs):
        yield Explained([span_of(job)], finding, "wasteful", job.cluster)
