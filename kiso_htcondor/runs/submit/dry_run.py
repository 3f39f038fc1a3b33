"""Trying a run's job on its submit node, so that a mistake is found with nothing queued."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from kiso_htcondor.base.errors import InputError, Problem, StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.on_node.errors import RefusedError
from kiso_htcondor.runs.project import checks
from kiso_htcondor.runs.project.arguments import starts_midway
from kiso_htcondor.runs.project.job_file import JobFile
from kiso_htcondor.runs.store.run import StoredRun
from kiso_htcondor.runs.submit import submit_errors
from kiso_htcondor.runs.submit.missing_paths import judge_paths

_FILES_TRIED = 50
_NODE_KEYS = ("name", "folder", "file", "description", "variables")
_CONFIG, _SETS_ENV = re.compile(r"(?i)CONFIG\s+(\S+)"), re.compile(r"(?i)ENV\s+SET\s")
_MAY_VARY = re.compile(
    r"(?im)^[ \t]*(?:(?:if|include)\b|(?:executable|initial_?dir|input|container_image"
    r"|transfer_\w*input\w*)[ \t]*=.*[$\\])"
)
_POOL_FAULT = re.compile(
    r"Can't find address of|Failed to connect to|AUTHENTICATE|SECMAN|CEDAR|No space left"
)


@dataclass(frozen=True)
class DryRun:
    jobs: list[list[Any]]
    success_codes: list[int]  # by place; empty if all are 0
    outputs: set[str]  # the traits that `on_node.dry_run` tells
    writes_elsewhere: bool  # than in the run's folder
    on_hold: list[int]  # the places of the jobs that are submitted so


def dry_run_submit_file(
    run: StoredRun, job: JobFile, progress: Progress, done: Collection[int] = ()
) -> DryRun:
    """The jobs at the places that are `done` will not run, so they need no input."""
    record = run.record
    asked = {"job": record.job, "arguments": record.arguments, "variables": record.variables}
    try:
        answer = run.call("dry_run", "main", folder=record.folder, **asked, done=list(done))
    except RefusedError as refusal:
        raise explain_refusal(run, job, str(refusal)) from refusal
    _report(*judge_paths(job, answer["paths"], from_dry_run=True), progress)
    if not answer["jobs"]:
        message = "it queues no job"
        fix = "Check that its `queue` line has items, and that the files for it are uploaded."
        raise InputError([Problem(job.find("queue", "Queue", "QUEUE"), message, fix)])
    _report(*submit_errors.unused_lines(job, answer["warnings"]), progress)
    elsewhere = any(
        path["inside"] is None and path["use"] in ("writes", "enters") for path in answer["paths"]
    )
    outputs = set(answer["outputs"])
    return DryRun(answer["jobs"], answer["success_codes"], outputs, elsewhere, answer["on_hold"])


def check_dag(run: StoredRun, job: JobFile, progress: Progress) -> None:
    folder, paths = run.record.folder, list(dict.fromkeys(job.written_paths()))
    missing_or_outside = run.call("dry_run", "missing_or_outside", folder=folder, paths=paths)
    errors, warnings = judge_paths(job, missing_or_outside, from_dry_run=False)
    _report(*checks.missing_node_files(job), progress)
    nodes = (node for node in job.nodes if not node.is_dag and node.path in job.folder.inputs)
    files = list(dict.fromkeys((node.folder, node.file) for node in nodes))
    said = run.call("dry_run", "unparsed", folder=folder, files=files[:_FILES_TRIED])
    _report([*errors, *submit_errors.node_file_refusals(job, said, folder)], warnings, progress)
    # Otherwise the first nodes may be done, and their inputs used up.
    if not (run.record.started or starts_midway(run.record.arguments)):
        _report(checks.missing_scripts(job), [], progress)
        _try_first_nodes(run, job, progress)


def _try_first_nodes(run: StoredRun, job: JobFile, progress: Progress) -> None:
    if _has_own_macro_rules(job) or not (nodes := _first_nodes(job)):
        return
    folder, variables = run.record.folder, run.record.variables
    answer = run.call("dry_run", "first_nodes", folder=folder, nodes=nodes, variables=variables)
    errors, warnings = judge_paths(job, answer["paths"], from_dry_run=True)
    refusals = {
        p.place: p for p in submit_errors.first_node_refusals(job, answer["refusals"], folder)
    }
    _report([*errors, *refusals.values()], warnings, progress)
    if untried := answer["untried"]:
        progress.note(f"the inputs of {untried} of the DAG's first nodes are checked as they run")


def _has_own_macro_rules(job: JobFile) -> bool:
    """Then DAGMan may make other paths of a node's macros than a dry run does."""
    lines = [line.text for line in job.lines()]
    configs = (found[1] for found in map(_CONFIG.fullmatch, lines) if found)
    appends = any("APPEND_VARS" in job.text_of(posixpath.normpath(n)).upper() for n in configs)
    return appends or (any(map(_SETS_ENV.match, lines)) and any("$ENV(" in line for line in lines))


def _first_nodes(job: JobFile) -> list[dict[str, Any]]:
    """One stands for all those that must name the same paths."""
    nodes: dict[object, dict[str, Any]] = {}
    text_of = cache(job.text_of)
    for node in job.nodes:
        if node.is_dag or not node.submits_at_once:
            continue
        if text := node.description or text_of(node.path):
            varies = _MAY_VARY.search(text) or any(
                _MAY_VARY.match(f"{v[0]}=$") for v in node.variables
            )
            asked = {key: getattr(node, key) for key in _NODE_KEYS}
            nodes.setdefault(len(nodes) if varies else (node.folder, text), asked)
    return list(nodes.values())


def _report(errors: list[Problem], warnings: Sequence[object], progress: Progress) -> None:
    if errors:
        raise InputError(errors)
    for warning in warnings:
        progress.warn(str(warning))


def explain_refusal(run: StoredRun, job: JobFile, said: str) -> InputError | StepError:
    """Tell a fault of the pool's from a mistake in the job, by what HTCondor `said`."""
    if "Failed to parse" not in said and (_POOL_FAULT.search(said) or not said.strip()):
        fix = "Run `kiso-htcondor doctor`."
        return StepError("its queue takes no jobs", fix, said.strip(), code="job_not_queued")
    explain = submit_errors.dag_refusal if run.record.dag else submit_errors.refusal
    return InputError([explain(job, said, run.record.folder)])
