"""Proof by real jobs in a pool whose probe slots are not ours to use."""

from __future__ import annotations

from collections.abc import Mapping

from kiso_htcondor.base.errors import Finding
from kiso_htcondor.condor.names import PROBE_SLOT_ATTRIBUTE
from kiso_htcondor.model import node_files
from kiso_htcondor.model.experiment import Member
from kiso_htcondor.on_node.errors import RefusedError
from kiso_htcondor.remote.host import Host

NO_ROOM = "connection checked; no job ran, as no slot there is free"
_SECONDS = 150  # HTCondor's own negotiator may rest for a minute


def visit(
    host: Host, submitter: Member, collectors: Mapping[str, str], machines: Mapping[str, str] = {}
) -> tuple[dict[str, str | None], list[Finding]]:
    """Send a job to each named place: a collector's pool, or only the place's machine in it.

    Return where each ran, or None if the place has no room, and what went wrong with the others.
    """
    arguments = {
        "user": node_files.PROBE_USER,
        "slot_attribute": PROBE_SLOT_ATTRIBUTE,
        "places": {name: [collector, machines.get(name)] for name, collector in collectors.items()},
        "flocks": not submitter.options.join,
        "seconds": _SECONDS,
    }
    try:
        jobs = host.call(
            "probe_jobs", arguments, function="visit", timeout=_SECONDS + 200, raises=[RefusedError]
        )
    except RefusedError as refusal:
        cause = "an ordinary user cannot submit jobs here, or the other pool cannot be read"
        fix = "Remove the setting of yours that refuses it, or see /var/log/condor/SchedLog."
        return {}, [submitter.node.finding(cause, fix, str(refusal), code="job_not_queued")]
    ran = {n: job.get("machine") for n, job in jobs.items() if job["state"] in ("finished", "full")}
    return ran, [_failure(submitter, name, jobs[name]) for name in jobs if name not in ran]


def _failure(submitter: Member, place: str, job: Mapping[str, str]) -> Finding:
    reach = (
        f"That pool's manager and execute nodes must reach {submitter.name} on its HTCondor port: "
        "see to its `public_address`, and to the firewalls between."
    )
    cause, fix = {
        "failed": ("failed there", "Show the evidence to that pool's administrator."),
        "evicted": ("started there and was evicted", "Ask that pool's administrator why."),
        "started": (f"started there and did not end within {_SECONDS} s", reach),
        "matched": ("was matched there and never started", reach),
        "idle": (
            f"did not start within {_SECONDS} s, though a slot there is free",
            f"{reach} If they do, ask its administrator which jobs its policy takes.",
        ),
    }[job["state"]]
    return submitter.node.finding(
        f"its test job for {place} {cause}", fix, job["detail"], code="test_job_failed"
    )
