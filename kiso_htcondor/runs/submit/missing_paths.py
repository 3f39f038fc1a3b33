"""The paths that a job names and its submit node lacks, at the user's own file and line."""

from __future__ import annotations

import difflib
import os
import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from kiso_htcondor.base.errors import Place, Problem
from kiso_htcondor.runs.project.folder import BROKEN_LINK, ENVIRONMENT, WHOLE_HOME, Folder
from kiso_htcondor.runs.project.ignore_file import IGNORE_FILE
from kiso_htcondor.runs.project.job_file import JobFile
from kiso_htcondor.runs.project.scan import is_environment

_MOVE_IN = "Name it in `transfer_input_files`, or give --root a folder that holds it."
_DECLARE = (
    "List your packages in a requirements.txt, and this path leads to the pool's copy of them."
)
_MOST_JUDGED = 100
_MOST_COMPARED = 5000


class _Fault(NamedTuple):
    message: str
    fix: str
    is_certain: bool = True


def judge_paths(
    job: JobFile, paths: Sequence[Mapping[str, Any]], *, from_dry_run: bool
) -> tuple[list[Problem], list[Problem]]:
    """Return the errors and the warnings, one to a line.

    The paths of a dry run are those of jobs that are about to be queued. Others are from a DAG's
    text, and an earlier node may yet make them.
    """
    found: defaultdict[tuple[Place, bool], list[Problem]] = defaultdict(list)
    judged = 0
    for path in paths:
        use, written = path["use"], path["written"]
        if fault := _judge(job, use, written, path["inside"], path["exists"], from_dry_run):
            place = job.find_path(
                path["inside"] if written[0] == "/" and path["inside"] else written, use
            )
            node = f"DAG node {path['node']}: " if path.get("node") else ""
            found[place, fault.is_certain].append(Problem(place, node + fault.message, fault.fix))
            if (judged := judged + 1) == _MOST_JUDGED:
                break
    errors, warnings = list[Problem](), list[Problem]()
    for (_, is_certain), (first, *others) in found.items():
        least = "at least " if judged == _MOST_JUDGED else ""
        more = f" (and so for {least}{len(others)} more of this line)" if others else ""
        (errors if is_certain else warnings).append(replace(first, message=first.message + more))
    return errors, warnings


def missing_path(job: JobFile, path: str) -> Problem:
    """One that condor_submit itself has looked for."""
    normal = posixpath.normpath(path)
    inside = None if (name := job.folder.name_of(normal)).startswith("/") else name
    fault = _judge(job, "reads", path, inside, False, True)
    assert fault
    return Problem(job.find_path(path, "reads"), fault.message, fault.fix)


def _judge(
    job: JobFile, use: str, written: str, inside: str | None, exists: bool, from_dry_run: bool
) -> _Fault | None:
    if inside is not None:
        if use == "uses" and from_dry_run:
            return None
        needed = (posixpath.dirname(inside) if use == "writes" else inside) or "."
        if reason := job.folder.why_left_out(needed):
            return _Fault(f"{needed} is left out of the upload ({reason})", _way_in(reason))
        if use == "reads" and from_dry_run:
            return _Fault(f"{needed} does not exist", _other_name(job, needed))
        return None
    if not written.startswith("/"):
        # A DAG's job may have an `initialdir`, from which the path stays inside.
        certain = from_dry_run or not any(line.key.startswith("initial") for line in job.lines())
        message = f"{written} is outside what this run uploads"
        return _Fault(message, "Start a new run, with --root and a folder that holds it.", certain)
    return None if exists else _absent_from_pool(job, use, written)


def _absent_from_pool(job: JobFile, use: str, written: str) -> _Fault | None:
    relative = _from_folder(job.folder, written)
    in_home = Path(written).is_relative_to(Path.home()) and os.path.lexists(written)
    if use == "uses" and not (relative or in_home):
        return None  # it may be on the execute nodes, or in a container
    fix = _MOVE_IN if os.path.lexists(written) else "Correct the path, or make it on the pool."
    if any(map(is_environment, Path(written).parents[:3])):
        fix = _DECLARE
    elif relative and (reason := job.folder.why_left_out(relative)):
        fix = f"It is left out of the upload ({reason}). {_way_in(reason)}"
    elif relative:
        fix = f"Write it from the job's folder, which is uploaded: {relative}"
    return _Fault(f"{written} does not exist on the pool", fix)


def _from_folder(folder: Folder, path: str) -> str | None:
    """As it is written comes first: a link that leaves the folder is uploaded under its name."""
    for own in (Path(os.path.normpath(path)), Path(os.path.realpath(path))):
        for base in (folder.path, folder.path.resolve()):
            if own.is_relative_to(base):
                return str(own.relative_to(base))
    return None


def _way_in(reason: str) -> str:
    fixes = {IGNORE_FILE: f"Take it out of {IGNORE_FILE}.", BROKEN_LINK: "Mend the link."}
    fixes |= {
        ENVIRONMENT: _DECLARE,
        WHOLE_HOME: "Name only the files and folders that the job needs.",
    }
    return fixes.get(reason, "Name another file.")


def _other_name(job: JobFile, name: str) -> str:
    if os.path.lexists(job.folder.path / name):  # a macro that only HTCondor can work out
        return "This computer has it, so give --root a folder that holds it."
    if "*" in name:
        return "HTCondor expands no `*` here. Name each file, or their folder."
    parent, inputs = posixpath.dirname(name), job.folder.inputs
    if len(inputs) <= _MOST_COMPARED:
        beside = {own.lower(): own for own in inputs if posixpath.dirname(own) == parent}
        # A Mac opens a file whatever the case of its name.
        if near := difflib.get_close_matches(name.lower(), beside, 1, 0.9):
            return f"Put it in the job's folder, or did you mean {beside[near[0]]}?"
    earlier = " If another node makes it, make that this node's PARENT." if job.is_dag else ""
    return f"Correct its name, or put it in the job's folder.{earlier}"
