"""What real daemons wrote for tests/live/runs/odd_jobs.sh, and how each of those jobs ended.

The 23.9.6 node, `old`, kept Chicago's time. The 25.14.1 node, `new`, kept UTC.
"""

from pathlib import Path
from zoneinfo import ZoneInfo

from kiso_htcondor.accounting import JobLog
from kiso_htcondor.accounting.locator import KnownPool, Locator
from kiso_htcondor.model.records import MemberRecord

FOLDER = Path(__file__).with_name("captured")
ZONES = {"23.9.6": ZoneInfo("America/Chicago"), "25.14.1": ZoneInfo("UTC")}
MEMBERS = [MemberRecord("node-1", "far", "ssh", None, [], m, "", None) for m in ("old", "new")]
LOCATOR = Locator(KnownPool("home", MEMBERS))
# State, exit code, signal, and each attempt's outcome.
ENDINGS = {
    "3.0": ("succeeded", 0, None, ["evicted", "succeeded"]),
    "6.0": ("removed", None, None, ["removed"]),
    "7.0": ("succeeded", 0, None, ["failed", "succeeded"]),  # a DAG's retry of 4.0
    "8.0": ("succeeded", 0, None, ["succeeded"]),
    "9.0": ("failed", 3, None, ["failed"]),
    "10.0": ("failed", None, 9, ["failed"]),
    "11.0": ("failed", 3, None, ["failed", "failed"]),
    "12.0": ("held", None, None, ["held"]),
    "13.0": ("succeeded", 0, None, ["succeeded"]),  # local
    "14.0": ("succeeded", 0, None, ["succeeded"]),  # made late
    "15.0": ("removed", None, None, []),
}


def endings(jobs):
    return {j.id: (j.state, j.exit_code, j.signal, [a.outcome for a in j.attempts]) for j in jobs}


def job_log_of(version):
    job_log = JobLog(LOCATOR, ZONES[version])
    for log in ("jobs.events", "nodes.events"):
        job_log.feed((FOLDER / version / log).read_bytes(), log)
    return job_log
