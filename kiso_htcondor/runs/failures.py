"""Why a run's jobs failed: one finding for each cause."""

from __future__ import annotations

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from kiso_htcondor.errors import Finding, StepError
from kiso_htcondor.logbook import Job, group_by_cause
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
_FAILED_NODE = re.compile(r"Node Name: (.*)\n(?:(?!.*Node Name: ).*\n)*?.* Error: (.*)")
_DAG_ERROR = re.compile(r"(?m)^\S+ \S+ (?:From submit: |Read so far: .*?)?(ERROR\b.*)")


def describe(run: StoredRun, events: Events, output: Output) -> None:
    """Give the jobs their arguments, and the failed ones the end of their standard error."""
    details = _from_history(run) if run.record.dag else _from_submissions(events)
    for job in events.book.jobs.values():
        job.arguments, error = details.get(job.id, (None, ""))
        crashed = job.state == "held" and job.hold_code == _OUTPUT_MISSING
        if (job.state == "failed" or crashed) and error:
            lines = output.tail(error, _TAIL_BYTES).rstrip().splitlines()[-_TAIL_LINES:]
            job.error_tail = printable("\n".join(lines)) or None


def with_last_words(finding: Finding, jobs: Mapping[str, Job]) -> Finding:
    job = jobs.get(finding.job or "")
    if not (job and job.error_tail):
        return finding
    return replace(
        finding, evidence=f"{finding.evidence}\nits `error` file ends:\n{job.error_tail}"
    )


def printable(text: str) -> str:
    return _CONTROLS.sub("", text)


def _from_submissions(events: Events) -> dict[str, tuple[str, str]]:
    return {
        job: (with_real_clusters(words, each), with_real_clusters(error, each))
        for each in events.submissions
        for job, words, error in zip(each.ids, each.arguments, each.errors, strict=True)
    }


def _from_history(run: StoredRun) -> dict[str, tuple[str, str]]:
    try:
        jobs = run.schedd().ended_since(run.record.started or 0)
    except StepError:
        return {}  # a pool may keep no history, and the logs have all that decides
    folder = run.record.folder
    return {j.id: (j.arguments, posixpath.relpath(j.path(j.error), folder)) for j in jobs}


def failed_jobs(run: StoredRun, jobs: Iterable[Job]) -> Iterator[Finding]:
    again = f"`kiso-htcondor resume --run {run.id}`"
    for group in group_by_cause(job for job in jobs if job.state in ("failed", "removed")):
        for alike in _by_last_words(group):
            first = alike[0]
            cause, fix = f"it failed, with {first.cause}", f"Mend the cause, then run {again}."
            if first.state == "removed":
                cause, fix = f"it was {first.cause}", f"{again} runs it again."
            elif first.exit_code == 0:
                cause = str(first.cause)
            if others := [_name(job) for job in alike[1:]]:
                cause += f" (and so for {len(others)} more: {listed(others)})"
            evidence = [f"DAG node: {first.dag_node}"] if first.dag_node else []
            evidence += [f"arguments: {first.arguments}"] if first.arguments else []
            if len(nodes := Counter(job.node for job in alike if job.node)) > 1:
                evidence.append("nodes: " + listed([f"{n} ({k})" for n, k in nodes.most_common()]))
            if first.state == "failed":
                evidence.append(first.error_tail or "its `error` file is empty, or it has none")
            node = first.node or run.member.name
            yield Finding(printable(cause), fix, printable("\n".join(evidence)), node, job=first.id)


def _by_last_words(jobs: list[Job]) -> list[list[Job]]:
    """Most programs exit with 1 whatever went wrong."""
    kinds = defaultdict(list)
    for job in jobs:
        kinds[re.sub(r"\d+", "", (job.error_tail or "").rpartition("\n")[2])].append(job)
    return list(kinds.values()) if len(kinds) <= _MOST_KINDS else [jobs]


def failed_dag(run: StoredRun, events: Events, output: Output) -> Iterator[Finding]:
    """What no job's own end explains, such as a PRE script or a submit file that is missing."""
    dagman = events.dagman
    if not dagman or dagman.state == "succeeded":
        return
    name = f"{run.record.job}.dagman.out"
    said = output.tail(name, _DAG_LOG_BYTES).split(" ** condor_scheduniv_exec.")[-1]
    explained = {job.dag_node for job in events.book.jobs.values() if job.cause}
    nodes = defaultdict(list)
    for node, error in dict(_FAILED_NODE.findall(said)).items():
        if node not in explained:
            nodes[error.strip()].append(node)
    errors = [error for error in _DAG_ERROR.findall(said) if "the following" not in error]
    evidence = printable(
        "\n".join([*list(dict.fromkeys(errors))[:4], f"see {output.files / name}"])
    )
    fix = f"Mend the cause, then run `kiso-htcondor resume --run {run.id}`."
    for error, names in nodes.items():
        yield Finding(printable(f"DAG node {listed(names)}: {error}"), fix, evidence)
    if not nodes and not explained:
        yield Finding(f"the DAG did not finish: {dagman.cause}", fix, evidence)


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
