"""Why a job is held, by HTCondor's code for it. The words of a reason include users' file names."""

from __future__ import annotations

import errno
import re
import shlex
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from kiso_htcondor.base.errors import Finding
from kiso_htcondor.condor.records import CANNOT_START_SUBCODE, StuckJob
from kiso_htcondor.doctor.idle_jobs import most_memory_for
from kiso_htcondor.doctor.memory_requests import with_headroom
from kiso_htcondor.doctor.offers import Offer
from kiso_htcondor.doctor.queues import output_folders

_ON_PURPOSE = (1, 15, 16)
_CANNOT_START, _OUTPUT_TRANSFER = 6, 12
_ABOUT_INPUT = (8, 10, 13)
_ABOUT_OUTPUT = (7, 9, _OUTPUT_TRANSFER, 14, 22)
_OVER_A_LIMIT = (21, 34)
_RELEASE = "`condor_release {job}`"
_MEND = f"Mend what the evidence names, then run {_RELEASE}."
# Why an executable did not start, by the hold's subcode, and the fix.
_UNUSABLE: dict[int | None, tuple[str, str]] = {
    errno.EACCES: (
        "its executable lacks the execute bit",
        "Run `chmod +x {}` where that file is, then",
    ),
    errno.ENOENT: (
        "the execute node lacks its executable, or that file's interpreter",
        "Check {} and its `#!` line, then run",
    ),
    errno.ENOEXEC: (
        "its executable is not a program for the execute node",
        "Give {} a `#!` line, or build it for that node, then run",
    ),
}


def explain_held(
    job: StuckJob, peak_memory: int, missing_folders: Collection[str], offers: Sequence[Offer]
) -> Finding:
    """`peak_memory` is that of the jobs that are to share one advice."""
    code, reason = job.hold_code, job.hold_reason
    if code in _ON_PURPOSE and job.hold_subcode == CANNOT_START_SUBCODE:
        cause = "it is held, because it failed at each of its starts"
        return Finding(cause, _MEND, reason, code="job_restarting")
    if code in _ON_PURPOSE:
        fix = f"Run {_RELEASE} when ready."
        return Finding("it is held on purpose", fix, reason, broken=False, code="job_held")
    if is_over_memory(job):
        cause = f"it is held, because it used more memory than its {job.request_memory} MB"
        return Finding(
            cause, _more_memory(job, peak_memory, offers), reason, code="memory_exceeded"
        )
    if code == _CANNOT_START and job.hold_subcode in _UNUSABLE:
        why, mend = _UNUSABLE[job.hold_subcode]
        fix = f"{mend.format(shlex.quote(job.path(job.executable)))} {_RELEASE}."
        return Finding(f"it is held, because {why}", fix, reason, code="executable_unusable")
    return _missing_file(job, missing_folders) or Finding(
        "it is held", _MEND, reason, code="job_held"
    )


def is_over_memory(job: StuckJob) -> bool:
    return job.hold_code in _OVER_A_LIMIT and "memory" in job.hold_reason.lower()


def _more_memory(job: StuckJob, peak: int, offers: Sequence[Offer]) -> str:
    too_little, most = max(peak, job.request_memory or 0), most_memory_for(job, offers)
    edit = "Run `condor_qedit {{job}} RequestMemory {}`".format
    if with_headroom(too_little) < most or not any(each.sizes for each in offers):
        return f"{edit(with_headroom(too_little))}, or more, then {_RELEASE}."
    if too_little < most:
        return f"{edit(most)}, the most that a slot has, then {_RELEASE}."
    return (
        f"No slot is large enough: it needs over {too_little} MB, and the largest has {most} MB. "
        "Make the job use less, or add a larger node."
    )


def _missing_file(job: StuckJob, missing_folders: Collection[str]) -> Finding | None:
    named = re.findall(r"(from file |to file |open ')(/.+?)(?:'|: |$)", job.hold_reason)
    verb, path = named[0] if named and job.hold_subcode == errno.ENOENT else ("", "")
    if job.hold_code in _ABOUT_INPUT and path and verb != "to file ":
        return Finding(
            f"it is held, because its input file {path} is missing",
            f"Put the file there, then run {_RELEASE}.",
            job.hold_reason,
            code="input_missing",
        )
    if job.hold_code == _OUTPUT_TRANSFER and verb == "from file ":
        in_sandbox = re.sub(r"^.*?/dir_\d+/(scratch/)?", "", path)
        return Finding(
            f"it is held, because it did not write its output {in_sandbox}",
            "See in its `error` file whether it failed first. Mend the job, or its "
            f"`transfer_output_files`, then run {_RELEASE}.",
            job.hold_reason,
            code="output_missing",
        )
    # The reason often names no path.
    folders = [folder for folder in output_folders(job) if folder in missing_folders]
    if job.hold_code == _OUTPUT_TRANSFER and verb == "to file ":
        folders.append(str(PurePosixPath(path).parent))
    if job.hold_code in _ABOUT_OUTPUT and folders:
        return Finding(
            f"it is held, because the folder {folders[0]} for its log or output is missing",
            f"Run `mkdir -p {shlex.quote(folders[0])}`, then {_RELEASE}.",
            job.hold_reason,
            code="log_folder_missing",
        )
    return None
