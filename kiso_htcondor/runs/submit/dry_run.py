"""Trying a run's job on its submit node, so that a mistake is found with nothing queued."""

from __future__ import annotations

import hashlib
import json
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from kiso_htcondor.base.errors import InputError, Problem
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.on_node.dry_run import DRY_RUN_CLUSTER
from kiso_htcondor.on_node.errors import RefusedError
from kiso_htcondor.runs.project import checks
from kiso_htcondor.runs.project.arguments import starts_midway
from kiso_htcondor.runs.project.dag import Node
from kiso_htcondor.runs.project.job_file import JobFile
from kiso_htcondor.runs.store.run import StoredRun, Submission
from kiso_htcondor.runs.submit import submit_errors
from kiso_htcondor.runs.submit.missing_paths import judge_paths
from kiso_htcondor.runs.submit.parameters import queue_variables

_FILES_TRIED = 50
_NODE_KEYS = ("name", "folder", "file", "description", "variables")
_CONFIG, _SETS_ENV = re.compile(r"(?i)CONFIG\s+(\S+)"), re.compile(r"(?i)ENV\s+SET\s")
_MAY_VARY = re.compile(
    r"(?im)^[ \t]*(?:(?:if|include)\b|(?:executable|initial_?dir|input|container_image"
    r"|transfer_\w*input\w*)[ \t]*=.*[$\\])"
)


@dataclass(frozen=True)
class DryRun:
    jobs: list[list[Any]]
    outputs: set[str]  # the traits that `on_node.dry_run` tells
    submission: Submission  # of all those jobs


def dry_run_submit_file(
    run: StoredRun, job: JobFile, progress: Progress, done: Collection[int] = ()
) -> DryRun:
    """The jobs at the places that are `done` will not run, so they need no input."""
    record = run.record
    asked = {"job": record.job, "arguments": record.submit_arguments, "variables": record.variables}
    asked["names"] = names = queue_variables(job)
    try:
        answer = run.call("dry_run", "main", folder=record.folder, **asked, done=list(done))
    except RefusedError as refusal:
        raise submit_errors.explain_refusal(run, job, str(refusal)) from refusal
    _report(*judge_paths(job, answer["paths"], from_dry_run=True), progress)
    if not (jobs := answer["jobs"]):
        message = "it queues no job"
        fix = "Check that its `queue` line has items, and that the files for it are uploaded."
        raise InputError([Problem(job.find("queue", "Queue", "QUEUE"), message, fix)])
    _report(*submit_errors.unused_lines(job, answer["warnings"]), progress)
    elsewhere = any(
        path["inside"] is None and path["use"] in ("writes", "enters") for path in answer["paths"]
    )
    outputs = [posixpath.join(start, out or os.devnull) for *_, (start, _, out, _) in jobs]
    submission = Submission(
        places=[[cluster - DRY_RUN_CLUSTER, process] for cluster, process, *_ in jobs],
        arguments=[each[3] for each in jobs],
        errors=[each[4] for each in jobs],
        works=[hashlib.sha256(json.dumps(each[2:]).encode()).hexdigest()[:12] for each in jobs],
        success_codes=answer["success_codes"],
        on_hold=answer["on_hold"],
        printed=outputs,
        outputs=outputs if {"output", "error"} & set(answer["outputs"]) else [],
        writes_elsewhere=elsewhere,
        parameters={"names": names, "values": answer["values"]} if names else None,
    )
    return DryRun(jobs, set(answer["outputs"]), submission)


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
    nodes: dict[object, Node] = {}
    text_of = cache(job.text_of)
    for node in job.nodes:
        if node.is_dag or not node.submits_at_once:
            continue
        if text := node.description or text_of(node.path):
            varies = _MAY_VARY.search(text) or any(
                _MAY_VARY.match(f"{v[0]}=$") for v in node.variables
            )
            nodes.setdefault(len(nodes) if varies else (node.folder, text), node)
    return node_trials(nodes.values())


def node_trials(nodes: Iterable[Node]) -> list[dict[str, Any]]:
    return [{key: getattr(node, key) for key in _NODE_KEYS} for node in nodes]


def _report(errors: list[Problem], warnings: Sequence[object], progress: Progress) -> None:
    if errors:
        raise InputError(errors)
    for warning in warnings:
        progress.warn(str(warning))
