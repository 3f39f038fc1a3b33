"""`study` and `compare`, on the shared pool and with its own file."""

import csv
import os
import signal

import pytest

from tests.live.lab import USER, wait_until
from tests.live.pool import Job, command, value
from tests.live.runs.folders import folder_with, job

SCRIPT = 'echo "{\\"seen\\": $1}" >metrics.json; [ "$1" != 13 ] || { echo unlucky >&2; exit 1; }'
UNTIL_LET_GO = "until [ -e /run/study-go ]; do sleep 0.1; done"


@pytest.fixture
def study(pool, tmp_path):
    """Its `write` puts one experiment in the file, and `run` runs it."""

    class Study:
        folder = tmp_path / "trial"
        words = ("study", "--output", tmp_path)

        def write(self, **keys):
            pool.write(experiments=[{"kind": "htcondor", "name": "trial", **keys}])

        def run(self, *flags, status=0):
            return command(pool.lab, *self.words, *flags, status=status)

        def rows(self, *columns):
            with (self.folder / "study.csv").open() as table:
                return [tuple(row[name] for name in columns) for row in csv.DictReader(table)]

    yield Study()
    pool.write()
    pool.worker.run("rm -f /run/study-go")


def test_a_study_runs_each_combination_once_and_refuses_to_mix_projects(pool, study):
    main = job(pool.lab, SCRIPT, more="size = 1\narguments = $(size)")
    study.write(main=str(main), vary={"size": [7, 13], "nodes": [1]})

    first = study.run(status=1)

    assert sorted(study.rows("size", "succeeded", "metric.seen", "other_jobs")) == [
        ("13", "False", "", "0"),
        ("7", "True", "7.0", "0"),
    ]
    assert "unlucky" in first["findings"][0]["evidence"]
    assert (study.folder / "figures/makespan-by-size.pdf").read_bytes().startswith(b"%PDF")
    assert study.run(status=1)["new_runs"] == 0

    (main.parent / "job.sh").write_text("#!/bin/sh\n")
    assert "this has changed: job.sh" in study.run(status=2)["error"]


@pytest.mark.long
def test_a_study_adds_only_what_is_new_and_compare_reads_any_folders(pool, study, tmp_path):
    files = {
        "a.dag": 'JOB one a.sub\nVARS one size="0"\n',
        "a.sub": "executable = /bin/echo\narguments = $(size) $(word)\noutput = out\nqueue\n",
    }
    keys = {"main": str(folder_with(pool.lab, files) / "a.dag"), "variables": {"word": "$(x)$HOME"}}
    study.write(**keys, vary={"size": ["007"], "nodes": [1]})
    study.run()
    study.write(**keys, vary={"size": ["007", "1.10"], "nodes": [1]})

    assert study.run()["new_runs"] == 1

    printed = [(study.folder / f"instance-{n}/files/out").read_text() for n in (0, 1)]
    assert printed == ["007 $(x)$HOME\n", "1.10 $(x)$HOME\n"]
    file = job(pool.lab, SCRIPT, more="arguments = $(size)")
    for size in (2, 3):
        command(pool.lab, "run", file, "--", f"size={size}")
    rows = command(pool.lab, "compare", file.parent / "results", "--output", tmp_path / "c")["runs"]
    assert [(row["size"], row["metric.seen"]) for row in rows] == [("2", 2), ("3", 3)]


@pytest.mark.long
def test_an_interrupted_study_picks_its_run_up_and_tells_of_other_jobs(pool, study):
    study.write(main=str(job(pool.lab, UNTIL_LET_GO)), count=2)
    started = pool.lab.start_cli(*study.words)
    run = next(line for line in started.stderr if "submitted as run" in line).split()[-5][:-1]
    wait_until((study.folder / "instance-0/files").exists)
    started.kill()
    other = Job.running(pool.head, pool.worker)
    pool.worker.run("touch /run/study-go")

    done = study.run()
    other.finishes_undisturbed()

    assert study.rows("instance", "repetition", "other_jobs") == [("0", "0", "1"), ("1", "1", "1")]
    assert study.rows("run")[0] == (run,)
    assert "1 other job(s) shared the pool" in done["stderr"]
    assert "s left" in done["stderr"]


@pytest.mark.long
def test_a_run_past_its_timeout_is_cancelled_and_force_starts_anew(pool, study):
    study.write(main=str(job(pool.lab, UNTIL_LET_GO)), timeout=3)

    assert "past its `timeout` of 3 s" in study.run(status=1)["findings"][0]["evidence"]
    assert not pool.head.run("condor_q -af ProcId", user=USER).stdout

    pool.worker.run("touch /run/study-go")
    study.write(main=str(job(pool.lab, "")))
    assert study.run("--force")["new_runs"] == 1
    assert (study.folder.with_name("trial-earlier") / "1/instance-0/run.json").exists()


@pytest.mark.long
def test_a_varied_setting_holds_for_its_run_and_is_gone_after_a_kill(pool, study):
    script = f"grep ^TotalSlotCpus $_CONDOR_MACHINE_AD; condor_config_val NUM_CPUS; {UNTIL_LET_GO}"
    study.write(main=str(job(pool.lab, script)), vary={"config.NUM_CPUS": [2, 3]})
    started = pool.lab.start_cli(*study.words)
    assert any("1 running" in line or "1 idle" in line for line in started.stderr)
    assert value(pool.worker, "NUM_CPUS", "startd") in ("2", "3")

    os.killpg(started.pid, signal.SIGKILL)

    wait_until(lambda: value(pool.worker, "NUM_CPUS", "startd") == "4", 120)
    assert not pool.head.run("condor_q -af ProcId", user=USER).stdout
    pool.worker.run("touch /run/study-go")
    study.run()
    for instance, cpus in study.rows("instance", "config.NUM_CPUS"):
        assert (
            (study.folder / f"instance-{instance}/files/out.0").read_text().endswith(f"\n{cpus}\n")
        )
    assert value(pool.worker, "NUM_CPUS", "startd") == "4"
    assert not [n for n in command(pool.lab, "plan", "--live")["nodes"] if n["changes"]]
