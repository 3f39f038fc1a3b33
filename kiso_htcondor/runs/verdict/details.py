"""What no event tells of a run's jobs: their arguments, their last words, and their ads."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from functools import cache, partial
from itertools import zip_longest

from kiso_htcondor.accounting import Job
from kiso_htcondor.accounting.job_log import SUBMITTED_ON_HOLD
from kiso_htcondor.base.errors import StepError
from kiso_htcondor.condor.records import FinishedJob
from kiso_htcondor.doctor.failed_jobs import printable
from kiso_htcondor.doctor.queues import dagman_out
from kiso_htcondor.on_node.dagman_out import DagmanOut
from kiso_htcondor.on_node.metrics import read_metrics
from kiso_htcondor.runs.fetch.collisions import result_name
from kiso_htcondor.runs.store.events import Events
from kiso_htcondor.runs.store.output import Output
from kiso_htcondor.runs.store.run import StoredRun

_TAIL_BYTES, _TAIL_LINES = 2000, 10
DAG_LOG_BYTES = 1 << 20
_OUTPUT_MISSING = 12  # the hold code of a job that ended before it wrote a named output


def add_details(events: Events, output: Output, metrics: Mapping[str, str]) -> None:
    """`metrics` has the name of each job's file among the results."""
    if events.run.record.sweep:
        for task in (each for each in events.jobs.values() if each.state == "failed"):
            task.error_tail = _last_lines(output.tail(f"{task.id}/stderr", _TAIL_BYTES))
            if not task.error_tail:
                task.output_tail = _last_lines(output.tail(f"{task.id}/stdout", _TAIL_BYTES))
        return
    _add_parameters(events)
    for job in filter(None, map(events.jobs.get, metrics)):
        job.metrics, flaw = read_metrics(output.files / metrics[job.id])
        job.cause = job.cause or flaw
    _add_from_queue(events, output)


def _add_from_queue(events: Events, output: Output) -> None:
    run = events.run
    if events.log.counts["idle"]:
        with contextlib.suppress(StepError):
            held = run.schedd(f"HoldReasonCode =?= {SUBMITTED_ON_HOLD}").stuck()
            events.log.found_on_hold(job.id for job in held)
    planned, ads = _from_submissions(events), cache(partial(_ads, run))

    for job in events.jobs.values():
        job.arguments, error, out = planned.get(job.id, (None, "", ""))
        if job.id not in planned and (ad := ads().get(job.id)):
            job.arguments = ad.arguments
            out, error = (ad.path(name) if name else "" for name in (ad.output, ad.error))
            if ad.wanted_code:
                events.log.found_success_code(job, ad.wanted_code)
            if (dag := ads().get(f"{ad.parent_dag}.0")) and dag.nodes_not_done == 0:
                events.log.found_dag_done(job)
        job.output, job.error = (_file_of(run, output, job, path) for path in (out, error))
        crashed = job.state == "held" and job.hold_code == _OUTPUT_MISSING
        if job.state != "failed" and not crashed:
            continue
        tail = partial(_tail, run, output, job)
        job.error_tail = _last_lines(tail(error))
        if (job.id not in planned or not (job.error_tail or out)) and (ad := ads().get(job.id)):
            said = DagmanOut.parse(tail(dagman_out(ad), DAG_LOG_BYTES)).lines if ad.is_dag else []
            job.error_tail = _last_lines("\n".join(said) or tail(ad.path(ad.error)))
            out = ad.path(ad.output)
        job.output_tail = None if job.error_tail else _last_lines(tail(out))


def _add_parameters(events: Events) -> None:
    """A submit file's `queue` variables, or a DAG's `VARS`."""
    for each in events.submissions:
        given = each.parameters or {}
        names = tuple(given.get("names", ()))
        for job, values in zip(
            map(events.jobs.get, each.ids), given.get("values", ()), strict=False
        ):
            if job:
                job.parameter_names, job.parameter_values = names, tuple(values)
        for job in events.jobs.values() if "nodes" in given else ():
            if job.submission and each is events.submissions[job.submission - 1]:
                own = given["nodes"].get(job.dag_node, {})
                job.parameter_names, job.parameter_values = tuple(own), tuple(own.values())


def _tail(run: StoredRun, output: Output, job: Job, path: str, size: int = _TAIL_BYTES) -> str:
    return output.tail(result_name(path, run.record.folder), size, job.id) if path else ""


def _file_of(run: StoredRun, output: Output, job: Job, path: str) -> str | None:
    return output.of_job(result_name(path, run.record.folder), job.id) if path else None


def _last_lines(text: str) -> str | None:
    return printable("\n".join(text.rstrip().splitlines()[-_TAIL_LINES:])) or None


def _from_submissions(events: Events) -> dict[str, tuple[str, ...]]:
    """Each job's arguments and `error` file, and its `output` file if that was kept."""
    return {
        job: tuple(each.with_real_clusters(text) for text in texts)
        for each in events.submissions
        for job, *texts in zip_longest(
            each.ids, each.arguments, each.errors, each.printed or each.outputs, fillvalue=""
        )
    }


def _ads(run: StoredRun) -> dict[str, FinishedJob]:
    try:
        return {job.id: job for job in run.schedd().ended_since(run.record.started or 0)}
    except StepError:
        return {}  # a pool may keep no history, and the logs have all that decides
