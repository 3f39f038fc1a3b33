"""What is wrong with a project as far as the laptop can tell, at the user's own file and line."""

from __future__ import annotations

import posixpath
import re
import shlex
import stat
from collections.abc import Iterator

from kiso_htcondor.base.errors import Problem
from kiso_htcondor.runs.project.arguments import assignments
from kiso_htcondor.runs.project.job_file import JobFile
from kiso_htcondor.runs.project.unused_images import unused_images

_NO_SEARCH = "Correct its name. DAGMan looks in the node's folder, and not on the PATH."
_MARKS = (b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")


def before_upload(job: JobFile) -> Iterator[Problem]:
    with job.folder.open(job.name) as file:
        if file.read(3).startswith(_MARKS):
            message = "it starts with a byte order mark, which HTCondor does not read"
            yield Problem(job.place(line=1), message, "Save it as UTF-8 without a BOM.")
    for script in job.folder.windows_scripts:
        if job.find(posixpath.basename(script)).line:
            yield windows_script(job, script)
    yield from dict.fromkeys(_unusable_scripts(job))
    yield from unused_images(job)


def _unusable_scripts(job: JobFile) -> Iterator[Problem]:
    """DAGMan would only tell that they failed with status 1."""
    for node in job.nodes:
        for script in node.scripts:
            name, place = node.locate(script.written), job.place(script.dag, script.line)
            given = job.folder.inputs.get(name)
            if given and given.kind == "link":
                given = job.folder.inputs.get(job.folder.target_of(name))
            if given and given.kind == "file" and not given.mode & stat.S_IXUSR and node.runs:
                message = f"the {script.when} script {name} lacks the execute bit"
                yield Problem(
                    place, message, f"Run `chmod +x {shlex.quote(job.place(name).file)}`."
                )


def overridden_arguments(job: JobFile) -> Iterator[Problem]:
    """condor_submit reads `NAME=VALUE` first, so a line of the file replaces it without a word."""
    given = {} if job.is_dag else assignments(job.arguments)
    for line in (line for line in job.lines() if line.key in given and "=" in line.text):
        builds_on_it = re.search(rf"(?i)\$\w*\({re.escape(line.key)}\b", line.value)
        if not builds_on_it and line.value != given[line.key] and not job.is_conditional(line):
            word = shlex.quote(f"{line.key}={given.pop(line.key)}")
            message = f"this line wins over {word} after `--`"
            yield Problem(line.place, message, f"For your value to win, write `-- -append {word}`.")


def missing_scripts(job: JobFile) -> list[Problem]:
    """Those that are the first thing to run."""
    problems = (
        Problem(job.place(script.dag, script.line), f"{name} does not exist", _NO_SEARCH)
        for node in job.nodes
        for script in node.scripts
        if node.is_first and script.when == "PRE"
        if _is_missing(job, name := node.locate(script.written))
    )
    return list(dict.fromkeys(problems))


def missing_node_files(job: JobFile) -> tuple[list[Problem], list[Problem]]:
    """Return the errors, and as warnings those that something may yet make.

    DAGMan would try each for half a minute.
    """
    fix = "Correct its name, unless a script or an earlier node makes it."
    prepared = any(
        node.kind in ("SPLICE", "PROVISIONER") or any(s.when == "PRE" for s in node.scripts)
        for node in job.nodes
    )
    errors, warnings = list[Problem](), list[Problem]()
    named = {node.path: node for node in job.nodes if node.runs and node.description is None}
    for name, node in named.items():
        if "$" not in name and _is_missing(job, name):
            at_once = node.is_first and node.dag == job.name and not prepared
            problem = Problem(job.place(node.dag, node.line), f"{name} does not exist", fix)
            (errors if at_once else warnings).append(problem)
    return errors, warnings[:5]


def _is_missing(job: JobFile, name: str) -> bool:
    """One that is outside the folder, or left out of the upload, has a message of its own."""
    elsewhere = name.startswith("/") or job.folder.why_left_out(name)
    return not (elsewhere or job.folder.source(name).exists())


def windows_script(job: JobFile, name: str) -> Problem:
    place = job.place(name, 1)
    message = "this script has Windows line ends (CRLF), so Linux cannot run it"
    return Problem(place, message, f"Save it with LF line ends, or run `dos2unix` on {place.file}.")
