"""Why a job or a DAG has failed, in the words of `run` and of `doctor`.

For `run` that is the verdict. For `doctor` it is a note, which says nothing against the pool.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from kiso_htcondor.accounting import Job
from kiso_htcondor.accounting.causes import group_by_cause, group_by_last_words
from kiso_htcondor.base.errors import Finding
from kiso_htcondor.condor.records import FAILING_AGAIN, FailingJob, FinishedJob
from kiso_htcondor.doctor.causes import MOST_VARIANTS, Explained, by_cause, span_of
from kiso_htcondor.doctor.queues import dagman_out
from kiso_htcondor.model.experiment import Node
from kiso_htcondor.on_node.dagman_out import DagmanOut

NAMES_SHOWN = 8
_CONTROLS = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_FAILED_WITH = "it failed, with {}"
_OUTPUT_ENDS = "it wrote no error, and its `output` file ends:"
_NO_WORDS = "its `error` and `output` files are empty, or it has none"


def explain_failed_jobs(jobs: Iterable[Job], again: str, submitter: str) -> Iterator[Finding]:
    """One finding for each cause. `again` is the command that runs them again."""
    for group in group_by_cause(job for job in jobs if job.state in ("failed", "removed")):
        kinds = group_by_last_words(group)
        for first, *others in kinds if len(kinds) <= MOST_VARIANTS else [group]:
            cause, fix = _FAILED_WITH.format(first.cause), f"Mend the cause, then run {again}."
            if first.state == "removed":
                cause, fix = f"it was {first.cause}", f"{again} runs it again."
            elif first.current.outcome in ("succeeded", "held"):  # by a POST script, or as a task
                cause = str(first.cause)
            if names := [job.dag_node or job.id for job in others]:
                cause += f" (and so for {len(names)} more: {listed(names)})"
            yield Finding(
                *(printable(cause), fix, printable("\n".join(_evidence([first, *others])))),
                node=first.node or submitter,
                job=first.id,
                code="job_failed" if first.state == "failed" else "job_removed",
            )


def _evidence(alike: Sequence[Job]) -> Iterator[str]:
    first = alike[0].described()
    if first.dag_node:
        yield f"DAG node: {first.dag_node}"
    if first.arguments:
        yield f"{'arguments' if first.task is None else 'command'}: {first.arguments}"
    if len(nodes := Counter(job.node for job in alike if job.node)) > 1:
        yield "nodes: " + listed([f"{node} ({count})" for node, count in nodes.most_common()])
    if first.state == "failed":
        if first.output_tail:
            yield _OUTPUT_ENDS
        yield first.last_words or (_NO_WORDS if first.task is None else "it printed nothing")


def with_last_words(finding: Finding, job: Job | None) -> Finding:
    if not (job and job.last_words):
        return finding
    heading = "its `error` file ends:" if job.error_tail else _OUTPUT_ENDS
    return replace(finding, evidence=f"{finding.evidence}\n{heading}\n{job.last_words}")


def explain_failed_dag(
    dagman: Job, said: DagmanOut, log: str, explained: Collection[str | None], again: str
) -> Iterator[Finding]:
    """What the `explained` nodes' jobs do not tell, as a PRE script or a missing submit file."""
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
    evidence = printable("\n".join([*said.errors, *said.scripts_not_started, f"see {log}"]))
    fix = f"Mend the cause, then run {again}."
    return (Finding(printable(cause), fix, evidence, code="job_failed") for cause in causes)


def explain_failure(job: FinishedJob, logged_error: str) -> Finding:
    """Of a job in the history, whose files are not on this computer."""
    cause, evidence = _FAILED_WITH.format(job.ending), logged_error
    if not job.is_dag:
        evidence = _error_file(job) or job.path(job.executable)
        fix = "Read its `error` file, mend the job, and submit it again."
        fix = fix if _error_file(job) else "Submit it again with an `error` file, to see why."
    elif job.failed_nodes:
        cause = f"this DAG failed in {job.failed_nodes} node(s)"
        fix = f"Mend the nodes that {dagman_out(job)} names. `condor_submit_dag` then carries on."
    elif "is in /tmp" in logged_error:  # DAGMan's words
        cause = "DAGMan refused this DAG, because its folder is under /tmp"
        fix = f"Move {job.folder} to your home folder, and run `condor_submit_dag -force` there."
        return Finding(cause, fix, evidence, broken=False, code="dag_refused")
    else:
        cause = f"this DAG failed, with {job.ending}"
        fix = f"Mend what {dagman_out(job)} names, and submit it again."
    return Finding(cause, fix, evidence, broken=False, code="job_failed")


def diagnose_failing(submitter: Node, jobs: Sequence[FailingJob]) -> list[Finding]:
    """Those that their own policy runs again. A job may well be meant to try until it succeeds."""
    findings = by_cause(map(_explain_failing, jobs), Counter())
    return [replace(f, node=submitter.name, address=submitter.address) for f in findings]


def _explain_failing(job: FailingJob) -> Explained:
    if job.max_retries is None:
        cause = "it keeps failing, and `on_exit_remove` runs it again each time"
        policy, limit = f"on_exit_remove = {job.policy}", " `max_retries` sets a limit."
    else:
        cause = "it keeps failing, and is tried again up to its `max_retries`"
        policy, limit = f"max_retries = {job.max_retries}", ""
    runs = f"it has run {job.exits} times, and last ended with {job.ending}"
    evidence = "\n".join(filter(None, [runs, policy, _error_file(job)]))
    fix = f"If it cannot succeed, run `condor_rm {{job}}`, mend it, and submit it again.{limit}"
    finding = Finding(cause, fix, evidence, broken=False, code="job_failed")
    return Explained([span_of(job)], finding, cause, (job.ending, job.executable), FAILING_AGAIN)


def _error_file(job: FinishedJob) -> str:
    return "" if job.error in ("", "/dev/null") else f"its error file is {job.path(job.error)}"


def printable(text: str) -> str:
    """What a job has written must not steer the terminal."""
    return _CONTROLS.sub("", text)


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:NAMES_SHOWN]) + (", ..." if names[NAMES_SHOWN:] else "")
