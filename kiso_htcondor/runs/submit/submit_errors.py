"""What condor_submit and DAGMan refuse, placed at the user's own file and line."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from kiso_htcondor.base.errors import InputError, Place, Problem, StepError
from kiso_htcondor.runs.project.checks import windows_script
from kiso_htcondor.runs.project.job_file import JobFile
from kiso_htcondor.runs.store.run import StoredRun
from kiso_htcondor.runs.submit.missing_paths import missing_path

_CORRECT = "Correct it, and run the command again."
_AT_LINE = re.compile(r"on Line (\d+) of (?:\./)?(.+?): *(.*)")
_DAG_AT_LINE = re.compile(r"([^\s:]+):? \(line (\d+)\)|\(line (\d+)\)|at line (\d+)")
_ERROR_LINE = re.compile(r'Error "(.+?)", Line (\d+): (.*)')
_MISSING = re.compile(
    r"(?:No such directory:|[Ee]xecutable file(?=.*(?:does not exist|No such file))) "
    r"(.+?)(?: does not exist|: No such file.*|$)",
    re.MULTILINE,
)
_POOL_FAULT = re.compile(
    r"Can't find address of|Failed to connect to|AUTHENTICATE|SECMAN|CEDAR|No space left"
)
_NO_EXECUTABLE = "No 'executable' parameter"
# The submit commands that HTCondor 25 has and 23 lacks. To an older release each is a macro.
_LATER_COMMANDS = frozenset(
    {
        *("shell", "output_directory", "transfer_common_input", "container_is_common"),
        *("retry_request_memory", "retry_request_memory_max", "retry_request_memory_increase"),
        *("retry_request_disk", "on_evict_checks", "want_job_networking", "project_name"),
        *("mount_under_scratch", "primary_unix_group", "docker_send_credentials"),
    }
)
_INSTEAD = {
    "shell": "Put the command in a script and name that as `executable`",
    "transfer_common_input": "Name the files in `transfer_input_files`",
}


def explain_refusal(run: StoredRun, job: JobFile, said: str) -> InputError | StepError:
    """Tell a fault of the pool's from a mistake in the job, by what HTCondor `said`."""
    if "Failed to parse" not in said and (_POOL_FAULT.search(said) or not said.strip()):
        fix = "Run `kiso-htcondor doctor`."
        return StepError("its queue takes no jobs", fix, said.strip(), code="job_not_queued")
    explain = dag_refusal if run.record.dag else refusal
    return InputError([explain(job, said, run.record.folder)])


def refusal(job: JobFile, said: str, folder_on_node: str, name: str | None = None) -> Problem:
    """Place what condor_submit, or condor_submit_dag, said of a file."""
    said = said.replace(f"{folder_on_node}/./", "").replace(f"{folder_on_node}/", "")
    if "Usage: condor_submit" in said or "nknown option" in said:
        message = "HTCondor does not take the arguments after `--`"
        return Problem(job.place(), message, "See `condor_submit -help`, or that of a DAG.")
    if at := _ERROR_LINE.search(said):
        own = posixpath.normpath(posixpath.join(posixpath.dirname(name or ""), at[1]))
        place = job.place(own if own in job.folder.inputs else name, int(at[2]))
        fix = "Do as it says. What follows `--` in the command goes to condor_submit."
        return Problem(place, f"its `error` line says: {at[3]}", fix)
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
    if missing := _MISSING.search(error):
        return missing_path(job, missing[1])
    if _NO_EXECUTABLE in error and (shell := _line_with(job, "shell", name)):
        return _too_new(shell, "shell")
    # condor_submit_dag reads none of the nodes' submit files.
    place = job.place() if job.is_dag and not name else _likeliest(job, error)
    return Problem(place, f"HTCondor refuses it: {error}", _CORRECT)


def _too_new(place: Place, command: str) -> Problem:
    message = f"this pool's HTCondor does not know `{command}`, which later releases have"
    instead = _INSTEAD.get(command, "Take the line out")
    return Problem(place, message, f"{instead}, or give the pool a newer `version`.")


def unused_lines(job: JobFile, said: str) -> tuple[list[Problem], list[str]]:
    """Return the errors and the warnings among condor_submit's warnings."""
    errors, warnings = [], []
    for warning in re.findall(r"(?m)^WARNING: (.*)", said):
        unused = re.match(r"the line '(\w+) = .*' was unused", warning)
        if unused and (command := unused[1].lower()) in _LATER_COMMANDS:
            problem = _too_new(_line_with(job, command) or job.place(), command)
            if command == "transfer_common_input":  # the jobs would start without their input
                errors.append(problem)
            else:
                warnings.append(str(problem))
        elif "materialize" not in warning and "max_idle" not in warning:
            warnings.append(f"{job.place()}: {warning}")
    return errors, warnings


def _line_with(job: JobFile, key: str, name: str | None = None) -> Place | None:
    places = [line.place for line in job.lines() if line.key == key]
    own = (place for place in places if place.file == job.place(name).file)
    return next(own, places[0] if places else None)


def _likeliest(job: JobFile, error: str) -> Place:
    """Most of condor_submit's errors name a line's key or its value, and not its number."""

    def likeness(key: str, value: str) -> int:
        names = key.removeprefix("my.").lstrip("+").replace("_", "")
        quoted = value and re.search(rf"(?<!\w){re.escape(value)}(?!\w)", error)
        named = re.search(rf"(?i)\b{re.escape(names)}\b", error.replace("_", ""))
        return 2 * bool(named) + bool(quoted) * (1 + (len(value) > 3))

    scores = {n.place: likeness(n.key, n.value) for n in job.lines() if "=" in n.text}
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best and scores[best] > 1 else job.place()


def node_file_refusals(job: JobFile, said: Mapping[str, str], folder: str) -> Iterator[Problem]:
    """Only those that neither a node's VARS nor an earlier node's files could mend."""
    lines = {line.place: line.text for line in job.lines()}
    for name, text in said.items():
        problem = refusal(job, text, folder, name)
        line = lines.get(problem.place, "$")
        fixed = not re.search(r"(?i)^(queue|include|error|if)\b|\$", line)
        is_shell = _NO_EXECUTABLE in text and line.lower().startswith("shell")
        if (_AT_LINE.search(text) and fixed) or is_shell:
            yield problem


def first_node_refusals(
    job: JobFile, said: Mapping[str, list[str]], folder: str
) -> Iterator[Problem]:
    """`said` has each node's file and refusal. Others may come of a macro that DAGMan sets."""
    for node, (name, text) in said.items():
        if _MISSING.search(text) or _ERROR_LINE.search(text):
            problem = refusal(job, text, folder, name)
            yield replace(problem, message=f"DAG node {node}: {problem.message}")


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
