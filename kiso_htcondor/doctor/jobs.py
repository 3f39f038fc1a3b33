"""Why jobs wait or are held, and which ones ask for far too much."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import PurePosixPath
from typing import Any

from kiso_htcondor.errors import Finding
from kiso_htcondor.model import Node
from kiso_htcondor.verify.listing import Ad

Job = Mapping[str, Any]

# A request, the slot's attribute, what users call it, and its unit.
_RESOURCES = (
    ("RequestMemory", "TotalSlotMemory", "memory", " MB"),
    ("RequestCpus", "TotalSlotCpus", "CPUs", ""),
    ("RequestDisk", "TotalSlotDisk", "disk", " kB"),
    ("RequestGPUs", "TotalSlotGPUs", "GPUs", ""),
)
_ABOUT_RESOURCES = re.compile(r"Request(Memory|Cpus|Disk|GPUs)", re.IGNORECASE)
# HTCondor's hold codes; the detail that goes with one is often an errno.
_ON_PURPOSE = (1, 15, 16)
_CANNOT_START, _BY_POLICY, _OUT_OF_RESOURCES = 6, 21, 34
_NO_PERMISSION, _NO_SUCH_FILE = 13, 2
_HEADROOM = 1.3


def diagnose_jobs(submitter: Node, report: Mapping[str, Any], slots: Sequence[Ad]) -> list[Finding]:
    """Return one finding for the jobs of a cluster that share a cause."""
    restarting = {_id(job): job for job in report["restarting"]}

    def explain(job: Job) -> Finding | None:
        if _id(job) in restarting:
            return _restarting(job)
        return _held(job) if job["JobStatus"] == 5 else _idle(job, report, slots)

    jobs = {_id(job): job for job in report["queue"]} | restarting
    explained = [(job, f) for job in sorted(jobs.values(), key=_id) if (f := explain(job))]
    findings = []
    for _, group in groupby(explained, lambda pair: (pair[0]["ClusterId"], pair[1].cause)):
        (job, finding), *more = group
        cluster, process = _id(job)
        name = f"{cluster}.{process}"
        findings.append(
            replace(
                finding,
                cause=finding.cause + f" (and so for {len(more)} more of its cluster)" * bool(more),
                fix=finding.fix.replace("{job}", str(cluster) if more else name),
                job=name,
            )
        )
    findings += _wasteful(report["history"])
    return [replace(f, node=submitter.name, address=submitter.address) for f in findings]


def _id(job: Job) -> tuple[int, int]:
    return job["ClusterId"], job["ProcId"]


def _idle(job: Job, report: Mapping[str, Any], slots: Sequence[Ad]) -> Finding | None:
    if not slots:
        return Finding("it is idle, because the pool has no execute node", "Mend the nodes first.")
    for request, total, resource, unit in _RESOURCES:
        largest = int(max(slot.get(total, 0) for slot in slots))
        if isinstance(job[request], int) and job[request] > largest:
            return Finding(
                f"it is idle, because it asks for more {resource} than any slot has: "
                f"{job[request]}{unit}, against at most {largest}{unit}",
                f"Run `condor_qedit {{job}} {request} {largest}`, or less, or add a larger node.",
            )
    if not any(_fits(job, slot) for slot in slots):
        return Finding(
            "it is idle, because no one slot has all that it asks for",
            "Ask for less, or add a larger node.",
            ", ".join(f"{job[ask]}{unit} {name}" for ask, _, name, unit in _RESOURCES if job[ask]),
        )
    return _by_analysis(report["analyses"].get(str(job["ClusterId"]), ""), slots)


def _fits(job: Job, slot: Ad) -> bool:
    return all(
        job[request] <= slot.get(total, 0)
        for request, total, *_ in _RESOURCES
        if isinstance(job[request], int)
    )


def _by_analysis(analysis: str, slots: Sequence[Ad]) -> Finding | None:
    """Read `condor_q -better-analyze`. Resources that are merely in use also match no slot."""
    unmet = re.findall(r"^\[\d+\]\s+0\s+(?!\[)(.+)", analysis, re.MULTILINE)
    unmet = [clause for clause in unmet if not _ABOUT_RESOURCES.search(clause)]
    if unmet:
        architectures = ", ".join(sorted({slot["Arch"] for slot in slots}))
        about_architecture = "Arch" in unmet[0]
        return Finding(
            "it is idle, because no slot meets its "
            + (
                f"architecture; the pool has {architectures}"
                if about_architecture
                else "requirement"
            ),
            "Change `requirements` in its submit file and submit it again, or add such a node.",
            unmet[0],
        )
    if any(slot["State"] == "Claimed" for slot in slots):
        busy = sum(slot["State"] == "Claimed" for slot in slots)
        cause = "it is idle, because the pool is busy"
        return Finding(cause, "Wait, or add execute nodes.", f"{busy} slot(s) in use", broken=False)
    counts = dict.fromkeys(("reject your job", "are rejected by your job"), 0)
    for phrase in counts:
        counts[phrase] = sum(map(int, re.findall(rf"(\d+) (?:slots? )?{phrase}", analysis)))
    if sum(counts.values()) < len(slots):
        return None  # it is about to start
    if counts["reject your job"]:
        return Finding(
            "it is idle, because the START policy of the nodes that suit it refuses it",
            "Change START in your configuration, and run `kiso-htcondor up`.",
        )
    return Finding(
        "it is idle, because no slot meets all its requirements together",
        "See `condor_q -better-analyze {job}`, change `requirements`, and submit it again.",
    )


def _restarting(job: Job) -> Finding:
    return Finding(
        "it keeps starting and being sent back to the queue",
        "Run `condor_hold {job}`, mend what its log or /var/log/condor/ShadowLog names, "
        "then run `condor_release {job}`.",
        job.get("StartError", ""),
    )


def _held(job: Job) -> Finding:
    reason, release = str(job["HoldReason"]), "`condor_release {job}`"
    code, detail = job["HoldReasonCode"], job["HoldReasonSubCode"]
    if code in (_OUT_OF_RESOURCES, _BY_POLICY) and "memory" in reason.lower():
        needed = _with_headroom(max(job["MemoryUsage"] or 0, job["RequestMemory"] or 0))
        return Finding(
            f"it is held, because it used more memory than its {job['RequestMemory']} MB",
            f"Run `condor_qedit {{job}} RequestMemory {needed}`, or more, then {release}.",
            reason,
        )
    if (code, detail) == (_CANNOT_START, _NO_PERMISSION):
        executable = shlex.quote(str(PurePosixPath(str(job["Iwd"]), str(job["Cmd"]))))
        return Finding(
            "it is held, because its executable lacks the execute bit",
            f"Run `chmod +x {executable}` where that file is, then {release}.",
            reason,
        )
    if code in _ON_PURPOSE:
        return Finding("it is held on purpose", f"Run {release} when ready.", reason, broken=False)
    named = re.findall(r"(?:from file |open ')(/.+?)(?:'|: |$)", reason)
    if named and detail == _NO_SUCH_FILE and "input" in reason.lower():
        cause = f"it is held, because its input file {named[-1]} is missing"
        return Finding(cause, f"Put the file there, then run {release}.", reason)
    if (folder := job["MissingFolder"]) and re.search("output|error|user log", reason):
        return Finding(
            f"it is held, because the folder {folder} for its log or output is missing",
            f"Run `mkdir -p {shlex.quote(folder)}`, then {release}.",
            reason,
        )
    return Finding("it is held", f"Mend what the evidence names, then run {release}.", reason)


def _wasteful(history: Sequence[Job]) -> Iterator[Finding]:
    measured = [
        job
        for job in sorted(history, key=_id)
        if isinstance(job["MemoryUsage"], int) and isinstance(job["RequestMemory"], int)
    ]
    for cluster, group in groupby(measured, lambda job: job["ClusterId"]):
        jobs = list(group)
        peak = max(job["MemoryUsage"] for job in jobs)
        asked = max(job["RequestMemory"] for job in jobs)
        # A peak of 0 is a job too short to measure; small requests waste nothing worth a word.
        if peak and asked >= 512 and asked >= 4 * peak:
            yield Finding(
                f"it asked for {asked} MB of memory and used at most {peak} MB",
                f"Next time write `request_memory = {_with_headroom(peak)}`, the peak plus 30%.",
                f"{len(jobs)} finished job(s) of this cluster",
                job=f"{cluster}.{jobs[0]['ProcId']}",
                broken=False,
            )


def _with_headroom(megabytes: int) -> int:
    return math.ceil(round(megabytes * _HEADROOM, 6))
