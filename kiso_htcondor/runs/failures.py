"""Why a run's jobs failed: one finding for each cause."""

from __future__ import annotations

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import zip_longest

from kiso_htcondor.accounting import Job, group_by_cause
from kiso_htcondor.accounting.book import SUBMITTED_ON_HOLD
from kiso_htcondor.base.errors import Finding, StepError
from kiso_htcondor.condor.records import FinishedJob
from kiso_htcondor.doctor.queues import dagman_out
from kiso_htcondor.on_node.dagman_out import DagmanOut
from kiso_htcondor.runs.collisions import result_name
from kiso_htcondor.runs.events import Events
from kiso_htcondor.runs.output import Output
from kiso_htcondor.runs.stored import StoredRun
from kiso_htcondor.runs.submit import with_real_clusters

_TAIL_BYTES, _TAIL_LINES = 2000, 10
_DAG_LOG_BYTES = 1 << 20
_MOST_KINDS = 5  # of last words, within one cause
_NAMES_SHOWN = 8
_OUTPUT_MISSING = 12  # the hold code of a job that ended before it wrote a named output
_CONTROLS = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_OUTPUT_ENDS = "it wrote no error, and its `output` file ends:"
_NO_WORDS = "its `error` and `output` files are empty, or it has none"


def describe(run: StoredRun, events: Events, output: Output) -> None:
    """Add what no event tells: the jobs' arguments and last words, and what only their ads have."""
    if events.book.counts["idle"]:
        with contextlib.suppress(StepError):
            held = run.schedd(f"HoldReasonCode =?= {SUBMITTED_ON_HOLD}").stuck()
            events.book.found_on_hold(job.id for job in held)
    planned, ads = _from_submissions(events), cache(partial(_ads, run))

    for job in events.book.jobs.values():
        job.arguments, error, out = planned.get(job.id, (None, "", ""))
        if job.id not in planned and (ad := ads().get(job.id)):
            job.arguments = ad.arguments
            if ad.wanted_code:
                events.book.found_success_code(job, ad.wanted_code)
            if (dag := ads().get(f"{ad.parent_dag}.0")) and dag.nodes_not_done == 0:
                events.book.found_dag_done(job)
        crashed = job.state == "held" and job.hold_code == _OUTPUT_MISSING
        if job.state != "failed" and not crashed:
            continue
        tail = partial(_tail, run, output, job)
        job.error_tail = _last_lines(tail(error))
        if not (job.error_tail or out) and (ad := ads().get(job.id)):
            said = DagmanOut.parse(tail(dagman_out(ad), _DAG_LOG_BYTES)).lines if ad.is_dag else []
            job.error_tail = _last_lines("\n".join(said) or tail(ad.path(ad.error)))
            out = ad.path(ad.output)
        job.output_tail = None if job.error_tail else _last_lines(tail(out))


def _tail(run: StoredRun, output: Output, job: Job, path: str, size: int = _TAIL_BYTES) -> str:
    return output.tail(result_name(path, run.record.folder), size, job.id) if path else ""


def _last_lines(text: str) -> str | None:
    return printable("\n".join(text.rstrip().splitlines()[-_TAIL_LINES:])) or None


def with_last_words(finding: Finding, jobs: Mapping[str, Job]) -> Finding:
    job = jobs.get(finding.job or "")
    if not (job and job.last_words):
        return finding
    heading = "its `error` file ends:" if job.error_tail else _OUTPUT_ENDS
    return replace(finding, evidence=f"{finding.evidence}\n{heading}\n{job.last_words}")


def printable(text: str) -> str:
    return _CONTROLS.sub("", text)


def _from_submissions(events: Events) -> dict[str, tuple[str, ...]]:
    """Each job's arguments and `error` file, and its `output` file if that was kept."""
    return {
        job: tuple(with_real_clusters(text, each) for text in texts)
        for each in events.submissions
        for job, *texts in zip_longest(
            each.ids, each.arguments, each.errors, each.outputs, fillvalue=""
        )
    }


def _ads(run: StoredRun) -> dict[str, FinishedJob]:
    try:
        return {job.id: job for job in run.schedd().ended_since(run.record.started or 0)}
    except StepError:
        return {}  # a pool may keep no history, and the logs have all that decides


def of_run(run: StoredRun, events: Events, output: Output, *, finished: bool) -> Iterator[Finding]:
    """A DAG has failed only if DAGMan says so, whatever became of its nodes."""
    if events.all_succeeded:
        return
    dagman, jobs = events.dagman if run.record.dag else None, _at_fault(events)
    if dagman and dagman.state == "succeeded":
        jobs = [job for job in jobs if job.id in events.parents]
    yield from failed_jobs(run, jobs)
    if dagman and finished:
        yield from failed_dag(run, events, output)


def _at_fault(events: Events) -> list[Job]:
    jobs = events.book.jobs.values()
    return [job for job in jobs if job.cause and not job.ended_with_dag]


def failed_jobs(run: StoredRun, jobs: Iterable[Job]) -> Iterator[Finding]:
    again = f"`kiso-htcondor resume --run {run.id}`"
    for group in group_by_cause(job for job in jobs if job.state in ("failed", "removed")):
        for alike in _by_last_words(group):
            first = alike[0]
            cause, fix = f"it failed, with {first.cause}", f"Mend the cause, then run {again}."
            if first.state == "removed":
                cause, fix = f"it was {first.cause}", f"{again} runs it again."
            elif first.current.outcome == "succeeded":  # but not by its POST script
                cause = str(first.cause)
            if others := [_name(job) for job in alike[1:]]:
                cause += f" (and so for {len(others)} more: {listed(others)})"
            evidence = [f"DAG node: {first.dag_node}"] if first.dag_node else []
            evidence += [f"arguments: {first.arguments}"] if first.arguments else []
            if len(nodes := Counter(job.node for job in alike if job.node)) > 1:
                evidence.append("nodes: " + listed([f"{n} ({k})" for n, k in nodes.most_common()]))
            if first.state == "failed":
                evidence += [_OUTPUT_ENDS] if first.output_tail else []
                evidence.append(first.last_words or _NO_WORDS)
            node = first.node or run.member.name
            yield Finding(printable(cause), fix, printable("\n".join(evidence)), node, job=first.id)


def _by_last_words(jobs: list[Job]) -> list[list[Job]]:
    """Most programs exit with 1 whatever went wrong."""
    kinds = defaultdict(list)
    for job in jobs:
        kinds[re.sub(r"\d+", "", (job.last_words or "").rpartition("\n")[2])].append(job)
    return list(kinds.values()) if len(kinds) <= _MOST_KINDS else [jobs]


def failed_dag(run: StoredRun, events: Events, output: Output) -> Iterator[Finding]:
    """What no job's own end explains, such as a PRE script or a submit file that is missing."""
    dagman = events.dagman
    if not dagman or dagman.state == "succeeded":
        return
    name = f"{run.record.job}.dagman.out"
    said = DagmanOut.parse(output.tail(name, _DAG_LOG_BYTES))
    explained = {job.dag_node for job in _at_fault(events)}
    nodes = defaultdict(list)
    for node, error in said.failed_nodes.items():
        if node not in explained:
            nodes[error].append(node)
    causes = [f"DAG node {listed(names)}: {error}" for error, names in nodes.items()]
    causes += [said.abort] if said.abort else []
    if said.scripts_not_started and not causes:
        causes.append("DAGMan could not start a script")
    if not causes and not explained:
        causes.append(f"the DAG did not finish: {dagman.cause}")
    evidence = "\n".join([*said.errors, *said.scripts_not_started, f"see {output.files / name}"])
    fix = f"Mend the cause, then run `kiso-htcondor resume --run {run.id}`."
    yield from (Finding(printable(cause), fix, printable(evidence)) for cause in causes)


def missing_results(run: StoredRun, reasons: Mapping[str, str]) -> Iterator[Finding]:
    if reasons:
        evidence = [f"{name!r}: {reason}" for name, reason in reasons.items()][:_NAMES_SHOWN]
        yield run.member.node.finding(
            f"{len(reasons)} result(s) did not arrive",
            f"Mend them in {run.record.folder} on that node, or what is in their way here, "
            f"then run `kiso-htcondor fetch --run {run.id}`.",
            printable("\n".join(evidence)),
        )


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMES_SHOWN]) + (", ..." if names[_NAMES_SHOWN:] else "")


def _name(job: Job) -> str:
    return job.dag_node or job.id
