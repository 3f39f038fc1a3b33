"""What is wrong with a job before it is queued, at the user's own file and line."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from kiso_htcondor.errors import Place, Problem
from kiso_htcondor.runs.folder import IGNORE_FILE
from kiso_htcondor.runs.job import JobFile

_CORRECT = "Correct it, and run the command again."
_MOVE_IN = "Move it into the job's folder, or link to it from there, and write a relative path."
_AT_LINE = re.compile(r"on Line (\d+) of (?:\./)?(.+?): *(.*)")
_DAG_AT_LINE = re.compile(r"([^\s:]+):? \(line (\d+)\)|\(line (\d+)\)|at line (\d+)")
_MARKS = (b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")


def before_upload(job: JobFile) -> Iterator[Problem]:
    with (job.folder.path / job.name).open("rb") as file:
        if file.read(3).startswith(_MARKS):
            message = "it starts with a byte order mark, which HTCondor does not read"
            yield Problem(job.place(line=1), message, "Save it as UTF-8 without a BOM.")
    for script in job.folder.windows_scripts:
        if job.find(posixpath.basename(script)).line:
            yield windows_script(job, script)


def missing_node_files(job: JobFile) -> tuple[list[Problem], list[Problem]]:
    """Return the errors and the warnings. DAGMan would try each for half a minute."""
    missing = {name: (place, later) for place, name, later in job.missing_node_files()}
    fix = "Correct its name, unless a script or an earlier node makes it."
    problems = [
        (Problem(at, f"{n} does not exist", fix), later) for n, (at, later) in missing.items()
    ]
    return [p for p, later in problems if not later], [p for p, later in problems if later][:5]


def windows_script(job: JobFile, name: str) -> Problem:
    place = job.place(name, 1)
    message = "this script has Windows line ends (CRLF), so Linux cannot run it"
    return Problem(place, message, f"Save it with LF line ends, or run `dos2unix` on {place.file}.")


def judge_paths(
    job: JobFile, paths: Sequence[Mapping[str, Any]]
) -> tuple[list[Problem], list[Problem]]:
    """Return the errors and the warnings, one to a line, about what the node found doubtful."""
    errors: dict[Place, Problem] = {}
    warnings: dict[Place, Problem] = {}
    doubts = ((path["written"], _judge(job, **path)) for path in paths)
    for written, (is_error, message, fix) in [(w, d) for w, d in doubts if d][:100]:
        place = job.find(*_pieces(written))
        (errors if is_error else warnings).setdefault(place, Problem(place, message, fix))
    return list(errors.values()), list(warnings.values())


def _judge(
    job: JobFile, use: str, written: str, inside: str | None, exists: bool
) -> tuple[bool, str, str] | None:
    if inside is not None:
        needed = posixpath.dirname(inside) if use == "writes" else inside
        if use == "uses" and not job.is_dag:
            return None
        if reason := job.folder.why_left_out(needed or "."):
            fix = "Name another file."
            if reason == IGNORE_FILE:
                fix = f"Take it out of {IGNORE_FILE}."
            return True, f"{needed} is left out of the upload ({reason})", fix
        return None  # an earlier job may make it, and otherwise HTCondor holds this one
    if not written.startswith("/"):
        # A DAG's job may have an `initialdir`, from which the path stays inside.
        certain = not (job.is_dag and any(line.key.startswith("initial") for line in job.lines()))
        return certain, f"{written} is outside the job's folder, which is all that goes", _MOVE_IN
    if exists:
        if use not in ("writes", "enters"):
            return None
        message = f"what jobs write at {written} is outside the run's folder, and is not fetched"
        return False, message, "Write a relative path, if you want it among the results."
    here = job.folder.path
    on_laptop = any(Path(written).is_relative_to(base) for base in (here, here.resolve()))
    in_home = Path(written).is_relative_to(Path.home()) and os.path.lexists(written)
    if use == "uses" and not (on_laptop or in_home):
        return None  # it may be on the execute nodes, or in a container
    fix = _MOVE_IN
    if on_laptop:
        relative = os.path.relpath(os.path.realpath(written), here.resolve())
        fix = f"Write it from the job's folder, which is uploaded: {relative}"
    return True, f"{written} does not exist on the pool", fix


def _pieces(path: str) -> list[str]:
    """A macro may hold any part of a path."""
    parents = [str(parent) for parent in Path(path).parents if parent.name]
    return [path, *parents, posixpath.basename(path)]


def refusal(job: JobFile, said: str, folder_on_node: str, name: str | None = None) -> Problem:
    """Place what condor_submit, or condor_submit_dag, said of a file."""
    said = said.replace(f"{folder_on_node}/./", "").replace(f"{folder_on_node}/", "")
    if "Usage: condor_submit" in said or "nknown option" in said:
        message = "HTCondor does not take the arguments after `--`"
        return Problem(job.place(), message, "See `condor_submit -help`, or that of a DAG.")
    if at := _AT_LINE.search(said):
        file = name
        if at[2] != "submit file":  # which is all that HTCondor 23 calls it
            file = posixpath.join(posixpath.dirname(name or ""), at[2])
        message = f"HTCondor cannot read this line: {at[3]}".removesuffix(": ")
        return Problem(job.place(file, int(at[1])), message, _CORRECT)
    error = " ".join(said[max(said.find("ERROR"), 0) :].replace("ERROR:", "").split())[:600]
    at = re.match(r"(\S+):(\d+):? (.*)", error)  # condor_submit_dag parses too, in HTCondor 25
    if at and posixpath.normpath(at[1]) in job.folder.inputs:
        return Problem(job.place(at[1], int(at[2])), f"DAGMan refuses it: {at[3]}", _CORRECT)
    if script := re.search(r"Executable file (.+) is a script with CRLF", error):
        return windows_script(job, script[1])
    missing = re.search(r"No such directory: (.+)|Executable file (.+) does not exist", error)
    if missing:
        path = missing[1] or missing[2]
        outside = path.startswith("/") or posixpath.normpath(path).startswith("..")
        inside = None if outside else posixpath.normpath(path)
        _, message, fix = _judge(job, "reads", path, inside, False) or (
            True,
            f"{path} does not exist",
            _CORRECT,
        )
        return Problem(job.find(*_pieces(path)), message, fix)
    return Problem(_likeliest(job, error), f"HTCondor refuses it: {error}", _CORRECT)


def _likeliest(job: JobFile, error: str) -> Place:
    """Most of condor_submit's errors name a line's key or its value, and not its number."""

    def likeness(key: str, value: str) -> int:
        names = key.removeprefix("my.").lstrip("+").replace("_", "")
        quoted = value and re.search(rf"(?<!\w){re.escape(value)}(?!\w)", error)
        named = re.search(rf"(?i)\b{re.escape(names)}\b", error.replace("_", ""))
        return 2 * bool(named) + bool(quoted) * (1 + (len(value) > 3))

    scores = {
        line.place: likeness(line.key, line.text.partition("=")[2].strip())
        for line in job.lines()
        if "=" in line.text
    }
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best and scores[best] > 1 else job.place()


def node_file_refusals(job: JobFile, said: Mapping[str, str], folder: str) -> Iterator[Problem]:
    """Only those that neither a node's VARS nor an earlier node's files could mend."""
    lines = {line.place: line.text for line in job.lines()}
    for name, text in said.items():
        problem = refusal(job, text, folder, name)
        line = lines.get(problem.place, "$")
        if _AT_LINE.search(text) and not re.search(r"(?i)^(queue|include|error|if)\b|\$", line):
            yield problem


def dag_refusal(job: JobFile, said: str, folder_on_node: str) -> Problem:
    """`said` is DAGMan's own log, if it came to start."""
    if "Failed to parse" not in said:
        return refusal(job, said, folder_on_node)
    parsing = re.split(r"Parsing .*dagfiles\n|Parsing DAG files?.*\n", said)[-1]
    lines = [re.sub(r"^\S+ \d\d:\d\d:\d\d\S* +", "", line) for line in parsing.splitlines()]
    errors = [line for line in lines if re.search(r"(?i)error|\(line \d", line)] or lines[-3:]
    message = "DAGMan refuses it: " + " ".join(errors[:2]).removeprefix("ERROR: ")
    for line in errors:
        if at := _DAG_AT_LINE.search(line) or re.search(r"(\S+):(\d+)\b", line):
            file = at[1] if posixpath.normpath(at[1] or ".") in job.folder.inputs else None
            number = next(filter(None, at.groups()[1:]))
            return Problem(job.place(file, int(number)), message, _CORRECT)
    return Problem(job.place(), message, _CORRECT)
