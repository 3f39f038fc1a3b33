"""On a submit node: the held and lately failed jobs that Docker's socket refused."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import stat
import subprocess
from pathlib import Path
from typing import Any

FIELDS = ["ClusterId", "ProcId", "Owner", "JobStatus", "LastRemoteHost", "Iwd", "Err", "Out"]
# Docker 29 says "docker API", and earlier ones "Docker daemon socket".
REFUSAL = re.compile(
    r"permission denied while trying to connect to the docker [a-z ]+ at unix://[\w./-]+", re.I
)
MOST_JOBS = 200
TAIL_BYTES = 100_000


def main() -> list[dict[str, Any]]:
    recent = ["-limit", str(MOST_JOBS), "-scanlimit", "5000"]
    held = _jobs(["condor_q", "-allusers", "-limit", str(MOST_JOBS)], "JobStatus == 5")
    failed = _jobs(["condor_history", *recent], "ExitCode != 0")
    return [
        {
            "job": f"{job['ClusterId']}.{job['ProcId']}",
            "held": job["JobStatus"] == "5",
            "machine": job["LastRemoteHost"].rpartition("@")[2],
            "message": message,
        }
        for job, message in ((job, refusal(job)) for job in held + failed)
        if message
    ]


def refusal(job: dict[str, str]) -> str | None:
    """Read as the job's owner: they chose the paths, and NFS may not trust root."""
    with contextlib.suppress(KeyError, OSError):
        try:
            os.seteuid(pwd.getpwnam(job["Owner"]).pw_uid)
            for name in (job["Err"], job["Out"]):
                # Pegasus renames a first attempt's files to end in .000.
                for ending in ("", ".000"):
                    found = REFUSAL.search(_tail(Path(job["Iwd"], name + ending)))
                    if found:
                        return found[0]
        finally:
            os.seteuid(os.getuid())
    return None


def _tail(path: Path) -> str:
    with contextlib.suppress(OSError):
        status = path.stat()
        if stat.S_ISREG(status.st_mode):  # a pipe would never end
            with path.open("rb") as file:
                file.seek(max(0, status.st_size - TAIL_BYTES))
                return file.read(TAIL_BYTES).decode(errors="replace")
    return ""


def _jobs(command: list[str], constraint: str) -> list[dict[str, str]]:
    """A queue that cannot be read is named by the check of the jobs themselves."""
    query = [*command, "-constraint", f"JobUniverse == 5 && {constraint}", "-af:t", *FIELDS]
    answer = subprocess.run(
        ["timeout", "30", *query], capture_output=True, errors="replace", check=False
    )
    rows = [line.split("\t") for line in answer.stdout.splitlines()]
    return [dict(zip(FIELDS, row)) for row in rows if len(row) == len(FIELDS)]
