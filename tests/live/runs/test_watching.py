"""`--dry-run`, `jobs`, `logs`, and `exec` with a driver that uses HTCondor's own bindings."""

import signal
from pathlib import Path

import pytest

from tests.live.lab import USER, wait_until
from tests.live.pool import command
from tests.live.runs.folders import folder_with, job, results, said, states

DRIVER = """
import sys
try:
    import htcondor
except ImportError:  # from HTCondor 25 on
    import htcondor2 as htcondor
print("submitting", sys.argv[2:])
job = {"executable": "/bin/echo", "arguments": "from $(Process)", "output": "out.$(Process)"}
job |= {"log": "own.log", "request_cpus": sys.argv[1]}
htcondor.Schedd().submit(htcondor.Submit(job), count=2)
ends = (e for e in htcondor.JobEventLog("own.log").events(None) if e.type.name == "JOB_TERMINATED")
next(ends), next(ends)
print("done", file=sys.stderr)
"""


def test_a_dry_run_finds_the_jobs_that_no_node_could_take(pool):
    lab, more = pool.lab, "request_cpus = 2 + $(Process)\ntransfer_input_files = data"
    file = job(lab, "", 100, more, {"data": "x" * 100_000})
    before = pool.head.run("ls -A kiso-runs | grep -v '^.inputs'", user=USER, check=False).stdout

    told = command(lab, "run", file, "--dry-run", "--", "request_memory=1GB", status=1)

    assert (told["job_count"], told["never_start"], told["upload"]["files"]) == (100, 97, 3)
    assert "more CPUs than any slot" in said(told)
    assert f"4 or less in {file}:8" in said(told)
    assert "-- -append request_memory=1GB" in told["stderr"]
    assert (
        pool.head.run("ls -A kiso-runs | grep -v '^.inputs'", user=USER, check=False).stdout
        == before
    )
    assert not pool.head.run("condor_q -all -af ProcId").stdout


def test_jobs_and_logs_tell_what_a_run_is_doing(pool):
    lab, worker = pool.lab, pool.worker
    script = "echo begun; echo aside >&2; until [ -e /run/watched ]; do sleep 0.2; done; echo ended"
    file = job(lab, script, 2, "request_cpus = 1 + 8 * $(Process)")
    run = command(lab, "run", file, "--detach")["run"]

    def listed():
        jobs = command(lab, "jobs")["jobs"]
        return jobs[0]["state"] == "running" and jobs

    running, waiting = wait_until(listed)
    assert (bool(running["node"]), waiting["state"]) == (True, "idle")
    assert "more CPUs than any slot" in waiting["cause"]
    assert wait_until(lambda: command(lab, "logs")["stdout"]) == "begun\n"

    following = lab.start_cli("logs", running["id"], "--follow")
    assert following.stdout.readline() == "begun\n"
    worker.run("touch /run/watched")
    assert (following.stdout.read(), following.wait(60)) == ("ended\n", 0)
    assert following.stderr.read().count("aside\n") == 1

    command(lab, "cancel")
    worker.run("rm /run/watched")
    done = command(lab, "fetch", "--run", run)
    assert (done["jobs"][0]["output"], done["jobs"][0]["output_bytes"]) == ("files/out.0", 18)
    assert 'href="files/out.0"' in Path(done["output"], "report.html").read_text()


def test_a_drivers_jobs_belong_to_its_run(pool):
    lab = pool.lab
    folder, file = folder_with(lab, {"driver.py": DRIVER}), lab.folder / "experiment.yml"

    ran = lab.cli(
        "exec", file, "--", "python", "driver.py", "1", "$(a) 'b'\n", cwd=folder, check=True
    )

    assert ran.stdout.startswith("submitting [\"$(a) 'b'\\n\"]\n")
    assert "done\n" in ran.stderr
    report = command(lab, "fetch")
    assert (states(report), results(report)["out.1"]) == ({"succeeded": 3}, "from 1\n")


@pytest.mark.long
def test_a_driver_outlives_ctrl_c_its_stall_is_told_and_cancel_ends_it(pool):
    lab = pool.lab
    folder, file = folder_with(lab, {"driver.py": DRIVER}), lab.folder / "experiment.yml"
    started = lab.start_cli("exec", file, "--", "driver.py", "64", cwd=folder)
    assert started.stdout.readline() == "submitting []\n"
    started.send_signal(signal.SIGINT)
    assert started.wait(60) == 130

    stalled = command(lab, "fetch", "--wait", status=1)
    assert (states(stalled), stalled["finished"]) == ({"running": 1, "idle": 2}, False)
    assert "more CPUs than any slot" in said(stalled)
    assert command(lab, "cancel")["removed"] == 3
    assert pool.head.run("pgrep -f '[d]river.py'", check=False).returncode

    (folder / "driver.py").write_text("raise SystemExit('no luck')")
    assert "no luck" in said(command(lab, "resume", status=1))
    (folder / "driver.py").write_text("print('mended')")
    assert results(command(lab, "resume"))["stdout"] == "mended\n"
