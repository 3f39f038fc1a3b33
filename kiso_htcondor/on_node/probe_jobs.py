"""On a submit node: run one job on each of some machines, as an ordinary user."""

from __future__ import annotations

import json
import os
import pwd
import re
import secrets
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

# MY.Requirements replaces what condor_submit would add about architecture and system.
JOB = """
executable = /bin/sh
transfer_executable = false
arguments = "-c 'cat word; id -un'"
transfer_input_files = word
should_transfer_files = yes
when_to_transfer_output = on_exit
output = out.$(Process)
error = err.$(Process)
log = log
run_as_owner = false
request_cpus = 1
request_memory = 1
request_disk = 1
periodic_remove = time() - QDate > {lifetime}
MY.Requirements = TARGET.{slot_attribute} =?= true && TARGET.Machine == "$(machine)"
queue machine in {machines}
"""
# Events of the job's log: terminated, aborted, held; shadow error, remote error, starter lost.
ENDED = {"005", "009", "012"}
BAD_START = {"007", "021", "024"}


class RefusedError(Exception):
    pass


def main(user: str, slot_attribute: str, machines: list[str], seconds: int) -> dict[str, Any]:
    """Return {"jobs": {machine: what happened}}, or {"refused": why nothing could be tried}."""
    try:
        account = pwd.getpwnam(user)
    except KeyError:
        return {"refused": f"the account {user} is missing"}
    os.setgroups([])
    os.setgid(account.pw_gid)
    os.setuid(account.pw_uid)
    os.environ.update(HOME=account.pw_dir, USER=user, LOGNAME=user)
    folder = tempfile.mkdtemp(prefix="check-", dir=account.pw_dir)
    os.chdir(folder)
    word = secrets.token_hex(8)
    Path("word").write_text(word + "\n")
    description = JOB.format(
        lifetime=seconds * 2, slot_attribute=slot_attribute, machines=" ".join(machines)
    )
    try:
        cluster = _run("condor_submit", "-terse", "-", stdin=description).partition(".")[0]
        try:
            _run("condor_status", "-total")
            return {"jobs": _follow(cluster, machines, word, seconds)}
        finally:
            _empty_queue(user)
    except RefusedError as error:
        return {"refused": str(error)}
    finally:
        shutil.rmtree(folder)


def _follow(cluster: str, machines: list[str], word: str, seconds: int) -> dict[str, Any]:
    deadline = time.monotonic() + seconds
    while True:
        events: dict[int, list[str]] = {number: [] for number in range(len(machines))}
        log = Path("log").read_text(errors="replace") if Path("log").exists() else ""
        for event in log.split("...\n")[:-1]:
            events[int(re.findall(r"\(\d+\.(\d+)\.", event)[0])].append(event)
        if all(map(_is_settled, events.values())) or time.monotonic() > deadline:
            return {
                machine: _outcome(f"{cluster}.{number}", events[number], word)
                for number, machine in enumerate(machines)
            }
        time.sleep(0.05 + len(machines) / 1000)


def _is_settled(events: list[str]) -> bool:
    """A start can fail on an ad that has just gone stale, so a job gets three tries."""
    codes = [event[:3] for event in events]
    return bool(ENDED.intersection(codes)) or sum(code in BAD_START for code in codes) >= 3


def _outcome(job: str, events: list[str], word: str) -> dict[str, str]:
    number = job.partition(".")[2]
    output, errors = (
        path.read_text(errors="replace") if path.exists() else ""
        for path in (Path(f"out.{number}"), Path(f"err.{number}"))
    )
    if word in output and any("(return value 0)" in event for event in events):
        return {"state": "finished", "account": output.split()[-1]}
    troubles = [e for e in events if e[:3] in ENDED | BAD_START]
    if troubles:
        lines = [line.strip() for line in troubles[-1].splitlines()[1:3] if "Usage" not in line]
        return {"state": "failed", "detail": "\n".join([*lines, errors.strip()]).strip()}
    attributes = "LastMatchTime,NumJobMatches,LastRejMatchReason"
    [ad] = json.loads(_run("condor_q", job, "-json", "-attributes", attributes) or "[{}]")
    matched = "LastMatchTime" in ad or ad.get("NumJobMatches")
    return {"state": "matched" if matched else "idle", "detail": ad.get("LastRejMatchReason", "")}


def _empty_queue(user: str) -> None:
    """This also takes what an interrupted check left."""
    for attempt in range(50):
        if not _run("condor_q", user, "-af", "ClusterId").strip():
            return
        forced = ["-forcex"] if attempt > 20 else []
        subprocess.run(["condor_rm", *forced, user], capture_output=True, check=False)
        time.sleep(0.1)
    raise RefusedError("the check's jobs cannot be removed from the queue")


def _run(*command: str, stdin: str = "") -> str:
    answer = subprocess.run(
        ["timeout", "60", *command], input=stdin, capture_output=True, text=True, check=False
    )
    if answer.returncode:
        raise RefusedError(f"{command[0]}: {answer.stderr.strip() or 'no answer'}")
    return answer.stdout
