"""Seeded runs under kills, crashes and repeats: exit 0 means that every result is here, once."""

import json
import os
import random
import re
import signal
import subprocess
from pathlib import Path

import pytest

from tests.live.lab import USER, wait_until
from tests.live.pool import command
from tests.live.runs.folders import job, results

# Each job fails the first time that it finds itself in `flaky`.
SCRIPT = """sleep 0.5; mkdir -p deep/$1; echo $1 | tee deep/$1/own shared
case " {flaky} " in *" $1 "*) mkdir /run/seen/{seed}.$1 && exit 3;; esac; exit 0"""
MOST_COMMANDS = 12
QUICK = (2,)  # seeds that crash no daemon, which may cost a minute


def kill_command(_, process):
    os.killpg(process.pid, signal.SIGKILL)


def cut_connection(pool, _):
    pool.head.run(f"pkill -9 -u {USER} -x 'sshd(-session)?'", check=False)


def crash_shadows(pool, _):
    pool.head.run("pkill -9 -x condor_shadow", check=False)


def crash_schedd(pool, _):
    pool.head.run("pkill -9 -x condor_schedd", check=False)
    wait_until(lambda: not pool.head.run("condor_q", check=False).returncode)


def crash_submission(pool, process):
    """As a power cut may: between HTCondor's taking the jobs and our noting that."""
    found = "pgrep -f 'condor_submit -[t]erse' >/dev/null"
    kill = f"pkill -9 -u {USER} -f 'python[0-9.]* -I -S -'"
    pool.head.run(f'timeout 5 sh -c "until {found}; do :; done" && {kill}', check=False)


FAULTS = [kill_command, kill_command, cut_connection, crash_shadows, crash_schedd, crash_submission]


def with_fault(pool, arguments, fault, delay):
    process = pool.lab.start_cli(*arguments, "--json")
    try:
        process.wait(0 if fault is crash_submission else delay)
    except subprocess.TimeoutExpired:
        if fault:
            fault(pool, process)
    printed, complaint = process.communicate(timeout=300)
    assert "Traceback" not in complaint, complaint
    return process.returncode, printed, complaint


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[] if n in QUICK else pytest.mark.long) for n in range(15)]
)
def test_exit_0_means_every_result_once(pool, seed):
    chance = random.Random(seed)
    count = chance.randint(2, 5)
    flaky = " ".join(map(str, chance.sample(range(count), chance.randint(0, 2))))
    named = chance.choice(["", "transfer_output_files = deep, shared"])
    file = job(pool.lab, SCRIPT.format(flaky=flaky, seed=seed), count, named)
    pool.worker.run("mkdir -p -m 777 /run/seen")
    runs_before = {row["run"] for row in command(pool.lab, "runs")["runs"]}
    faults = [(chance.choice(FAULTS), chance.uniform(0.3, 4)) for _ in range(chance.randint(2, 3))]

    arguments, story = ["run", file], []
    for fault, delay in [*faults, *[(None, 0)] * MOST_COMMANDS]:
        status, printed, complaint = with_fault(pool, arguments, fault, delay)
        story.append(f"{arguments} {fault} {delay:.1f}: {status}\n{complaint}{printed[-600:]}")
        if status == 0:
            break
        if submitted := re.search(r"submitted as run (\S+),", complaint):
            arguments = ["resume", "--run", submitted[1]]
    assert status == 0, "\n".join(story)

    report = json.loads(printed)
    files, rows = results(report), sorted(report["jobs"], key=lambda row: row["process"])
    assert [(row["process"], row["state"]) for row in rows] == [
        (number, "succeeded") for number in range(count)
    ], "\n".join(story)
    for number, row in enumerate(rows):
        for name in (f"deep/{number}/own", f"out.{number}", f"jobs/{row['id']}/shared"):
            assert files.get(name) == f"{number}\n", "\n".join([name, *story])
    assert len(list(Path(report["output"], "files/jobs").iterdir())) == count
    listed = [row for row in command(pool.lab, "runs")["runs"] if row["run"] not in runs_before]
    assert [(row["run"], row["fetched"]) for row in listed] == [(report["run"], True)]
    assert not pool.head.run("condor_q -allusers -af ProcId").stdout
