"""On a submit node: the jobs that wait, are held, or have lately finished."""

from __future__ import annotations

import contextlib
import re
import subprocess
from pathlib import Path
from typing import Any

REQUESTS = ["RequestCpus", "RequestMemory", "RequestDisk", "RequestGPUs"]
FIELDS = ["ClusterId", "ProcId", "Owner", "JobStatus", "MemoryUsage", *REQUESTS]
QUEUE_FIELDS = [
    *FIELDS,
    "Cmd",
    "Iwd",
    "Out",
    "Err",
    "UserLog",
    "HoldReasonCode",
    "HoldReasonSubCode",
    "HoldReason",
]
CLUSTERS_ANALYSED = 20
# Three starts that ended in no exit of the job, the last two within two minutes.
RESTARTING = (
    "JobStatus <= 2 && NumShadowStarts - (NumJobCompletions ?: 0) > 3"
    " && time() - JobLastStartDate < 120"
)


def main(probe_user: str, slot_attribute: str) -> dict[str, Any]:
    # Scheduler and local universe jobs need no slot.
    stuck = "JobStatus == 5 || (JobStatus == 1 && JobUniverse != 7 && JobUniverse != 12)"
    users = f'Owner != "{probe_user}"'
    queue = _jobs(["condor_q", "-allusers"], f"{users} && ({stuck})", QUEUE_FIELDS)
    done = f"{users} && JobStatus == 4 && JobUniverse == 5"
    history = _jobs(["condor_history", "-limit", "500", "-scanlimit", "5000"], done, FIELDS)
    first_idle: dict[int, dict[str, Any]] = {}
    for job in queue:
        if job["JobStatus"] == 1:
            first_idle.setdefault(job["ClusterId"], job)
        else:
            job["MissingFolder"] = _missing_folder(job)
    analyse = ["condor_q", "-better-analyze", "-mconstraint", f"{slot_attribute} =!= true"]
    analyses = {
        cluster: _run([*analyse, f"{cluster}.{job['ProcId']}"])
        for cluster, job in list(first_idle.items())[:CLUSTERS_ANALYSED]
    }
    restarting = _jobs(["condor_q", "-allusers"], f"{users} && {RESTARTING}", QUEUE_FIELDS)
    for job in {job["ClusterId"]: job for job in reversed(restarting)}.values():
        job["StartError"] = _start_error(job)
    return {"queue": queue, "history": history, "analyses": analyses, "restarting": restarting}


def _start_error(job: dict[str, Any]) -> str:
    """Only the job's log keeps it: event 007 is the shadow's error, and 021 the starter's."""
    log = _run(["tail", "-c", "100000", str(Path(str(job["Iwd"]), str(job["UserLog"])))])
    errors = re.findall(rf"^0(?:07|21) \(0*{job['ClusterId']}\..*\n\s*(.*)", log, re.MULTILINE)
    return errors[-1] if errors else ""


def _missing_folder(job: dict[str, Any]) -> str | None:
    """HTCondor's hold reason often names no path."""
    files = [Path(str(job["Iwd"]), str(job[key])) for key in ("UserLog", "Out", "Err") if job[key]]
    with contextlib.suppress(PermissionError):
        return next((str(file.parent) for file in files if not file.parent.exists()), None)
    return None


def _jobs(command: list[str], constraint: str, fields: list[str]) -> list[dict[str, Any]]:
    """-af evaluates requests that are expressions, which -json does not."""
    listing = _run([*command, "-constraint", constraint, "-af:t", *fields])
    rows = [line.split("\t", len(fields) - 1) for line in listing.splitlines()]
    return [dict(zip(fields, map(_value, row))) for row in rows if len(row) == len(fields)]


def _value(text: str) -> Any:
    return None if text == "undefined" else int(text) if text.isdigit() else text


def _run(command: list[str]) -> str:
    answer = subprocess.run(
        ["timeout", "30", *command], capture_output=True, errors="replace", check=False
    )
    return answer.stdout
