"""Submit files and DAGs through `run`, to their end or to the reason why they have none."""

import csv
import hashlib
import json
from pathlib import Path

import pytest

from tests.live import mirrors
from tests.live.lab import USER
from tests.live.pool import command
from tests.live.runs.folders import example, folder_with, job, listed, results, said, states


def test_the_sweep_example_gives_its_results_and_its_record(pool):
    file = example(pool.lab, "sweep", "sweep.sub")
    report = command(pool.lab, "run", file)

    output = file.parent / "results" / report["run"]
    assert (report["succeeded"], report["output"]) == (True, str(output))
    assert states(report) == {"succeeded": 4}
    assert results(report)["balance-10-2.txt"] == "1210.00\n"
    assert {"sweep.log", "grow.sh"} & results(report).keys() == {"sweep.log"}
    with (output / "jobs.csv").open(encoding="utf-8-sig") as table:
        assert [row["arguments"] for row in csv.DictReader(table)][2] == "10 2"
    digest = hashlib.sha256((file.parent / "grow.sh").read_bytes()).hexdigest()
    assert json.loads((output / "run.json").read_text())["inputs"]["grow.sh"] == digest
    row = listed(pool.lab, report["run"])
    assert (row["user"], row["state"], row["fetched"]) == (USER, "finished", True)


@pytest.mark.long
def test_the_demos_sampler_brings_its_subfolders_home(pool):
    python = pool.worker.run("python3 --version").stdout.split()[1].rpartition(".")[0]
    file = example(pool.lab, "sampler", "sampler.sub")
    numpy = mirrors.wheels("numpy", python=python)
    report = command(pool.lab, "run", file, "--", "seconds=0.1", env=mirrors.settings(numpy))
    chains = [json.loads(results(report)[f"outdir/chain-{n}/result.json"]) for n in range(8)]
    assert all(8 < chain["mean"] < 12 for chain in chains)


@pytest.mark.long
def test_the_gpu_example(pool):
    report = command(pool.lab, "run", example(pool.lab, "gpu", "gpu.sub"))
    assert states(report) == {"succeeded": 2}
    assert results(report)["gpu.0.out"].startswith("worker gave this job ")


def test_a_failed_sweep_is_mended_and_resumed_from_a_wiped_laptop(pool, tmp_path):
    script = 'echo "first $1"; case $1 in 1|4) echo "bad row $1" >&2; exit 3;; 2) kill -9 $$;; esac'
    file = job(pool.lab, script, 6, 'requirements = Machine == "worker" || Machine == "other"')
    first = command(pool.lab, "run", file, status=1)
    assert [row["exit_code"] for row in first["jobs"]] == [0, 3, None, 0, 3, 0]
    exits, killed = first["findings"]
    assert ("exit code 3" in exits["cause"], "1 more" in exits["cause"]) == (True, True)
    assert "bad row 1" in exits["evidence"]
    assert exits["node"] == first["jobs"][1]["node"]
    assert "signal 9" in killed["cause"]

    file.write_text(file.read_text().replace("queue 6", "queue 7"))
    assert "now makes 7 jobs" in pool.lab.cli("resume").stderr
    file.write_text(file.read_text().replace("queue 7", "queue 6"))
    file.with_name("job.sh").write_text('#!/bin/sh\necho "second $1"\n')
    wiped = {"XDG_STATE_HOME": tmp_path / "state"}
    second = command(pool.lab, "resume", "--output", tmp_path / "out", env=wiped)

    assert (second["run"], states(second)) == (first["run"], {"succeeded": 6})
    outputs = [results(second)[f"out.{number}"].split()[0] for number in range(6)]
    assert outputs == ["first", "second", "second", "first", "second", "first"]
    assert sorted(row["attempts"] for row in second["jobs"]) == [1, 1, 1, 2, 2, 2]
    assert command(pool.lab, "resume", env=wiped)["jobs"] == second["jobs"]


@pytest.mark.long
def test_the_dag_example_is_rescued(pool):
    file = example(pool.lab, "dag", "report.dag")
    first = command(pool.lab, "run", file, status=1)
    assert "DAG node publish: PRE" in said(first)
    attempts = {row["dag_node"]: row["attempts"] for row in first["jobs"]}
    assert attempts == {"fetch": 2, "total": 1}

    file.with_name("approved").touch()
    second = command(pool.lab, "resume")
    assert second["jobs"][:2] == first["jobs"]
    assert results(second)["publish.out"] == "The total is 55.\n"


@pytest.mark.long
def test_jobs_that_can_never_run_end_the_run_with_the_cause(pool):
    more = (
        "transfer_input_files = in.$(Process)\ntransfer_output_files = made\n"
        "request_cpus = $(Process) == 2 ? 99 : 1"
    )
    inputs = {"in.0": "zero", "in.1": "", "in.2": "two"}
    file = job(pool.lab, "cat in.*; [ ! -s in.$1 ] || touch made", 3, more, inputs)
    first = command(pool.lab, "run", file, status=1)
    assert [row["state"] for row in first["jobs"]] == ["succeeded", "held", "idle"]
    assert "made" in said(first)
    assert "more CPUs than any slot has" in said(first)

    file.with_name("in.1").write_text("one")
    file.write_text(file.read_text().replace("99", "1"))
    second = command(pool.lab, "resume")
    assert [results(second)[f"out.{number}"] for number in range(3)] == ["zero", "one", "two"]


@pytest.mark.long
def test_a_job_that_crashes_before_its_named_output_shows_its_error(pool):
    file = job(pool.lab, "echo no such column >&2; exit 1", more="transfer_output_files = r.txt")
    report = command(pool.lab, "run", file, status=1)
    assert states(report) == {"held": 1}
    assert report["findings"][0]["evidence"].endswith("no such column")
    assert command(pool.lab, "cancel")["removed"] == 1
    assert states(command(pool.lab, "fetch")) == {"removed": 1}


@pytest.mark.parametrize(
    ("more", "files", "expected"),
    [
        ("this is no line", {}, "job.sub:8: HTCondor cannot read this line"),
        ("request_disk = 3 potatoes", {}, "job.sub:8: HTCondor refuses it"),
        ("initialdir = /Users/me/work", {}, "job.sub:8: /Users/me/work does not exist on the pool"),
        ("transfer_input_files = ../data", {}, "job.sub:8: ../data does not exist"),
        ("input = big", {"big": "", ".kisoignore": "big"}, "job.sub:8: big is left out"),
        ("", {"job.sh": "#!/bin/sh\r\n"}, "job.sh:1: this script has Windows line ends"),
    ],
)
def test_a_mistake_is_placed_and_nothing_is_queued(pool, more, files, expected):
    before = pool.head.run("ls /var/lib/kiso-htcondor/runs/*/run.json", check=False).stdout
    result = pool.lab.cli("run", job(pool.lab, "", more=more, files=files))
    assert (result.returncode, expected in result.stderr) == (2, True), result.stderr
    assert pool.head.run("ls /var/lib/kiso-htcondor/runs/*/run.json", check=False).stdout == before
    assert not pool.head.run("condor_q -allusers -constraint 'JobStatus != 4' -af ProcId").stdout


@pytest.mark.parametrize(
    ("dag", "more", "expected"),
    [
        ("JOB a job.sub\nPARENT a CHILD b\n", "", "my.dag:2: DAGMan refuses it"),
        ("JOB a job.sub\nJOB b jbo.sub\n", "", "my.dag:2: jbo.sub does not exist"),
        ("JOB a job.sub\n", "no such line", "job.sub:8: HTCondor cannot read"),
        ("JOB a job.sub\n", "input = /Users/me/$(JOB)", "job.sub:8: /Users/me does not exist"),
    ],
)
def test_a_mistake_in_a_dag_is_placed(pool, dag, more, expected):
    file = job(pool.lab, "", more=more, files={"my.dag": dag}).with_name("my.dag")
    result = pool.lab.cli("run", file)
    assert (result.returncode, expected in result.stderr) == (2, True), result.stderr


@pytest.mark.long
def test_a_root_login_and_arguments(pool):
    file = pool.write(user="root", name="root.yml")
    more = "arguments = $(word)\nlog_xml = true\nerror = err.$(Cluster)"
    submit = job(pool.lab, 'echo "$1" >&2; exit 1', more=more)
    result = pool.lab.cli("run", submit, file, "--json", "--", "word=hello")
    report = json.loads(result.stdout)
    assert report["findings"][0]["evidence"] == "arguments: hello\nhello", result.stderr
    assert listed(pool.lab, report["run"], file)["user"] == "condor-runs"


@pytest.mark.long
def test_a_factory_is_resumed(pool):
    factory = job(pool.lab, "echo old; [ $1 = 0 ] || [ $1 = 11 ]", 13, "max_materialize = 4")
    assert states(command(pool.lab, "run", factory, status=1)) == {"succeeded": 2, "failed": 11}
    factory.with_name("job.sh").write_text("#!/bin/sh\n")
    again = command(pool.lab, "resume")
    assert sorted(row["attempts"] for row in again["jobs"]) == [1, 1] + [2] * 11
    assert [number for number in range(13) if results(again)[f"out.{number}"]] == [0, 11]


@pytest.mark.long
def test_several_clusters_are_resumed(pool):
    if "CondorVersion: 23." not in pool.head.run("condor_version").stdout:
        pytest.skip("HTCondor 25 refuses a second queue statement")
    files = {"a.sh": "#!/bin/sh\necho ran >>tally\n", "b.sh": "#!/bin/sh\nexit 1\n"}
    here = "universe = local\nshould_transfer_files = no\n"
    several = job(
        pool.lab, "", more=f"{here}executable = a.sh\nqueue\nexecutable = b.sh", files=files
    )
    assert states(command(pool.lab, "run", several, status=1)) == {"succeeded": 1, "failed": 1}
    several.with_name("b.sh").write_text("#!/bin/sh\n")
    again = command(pool.lab, "resume")
    assert [row["attempts"] for row in again["jobs"]] == [1, 2]
    assert results(again)["tally"] == "ran\n"


@pytest.mark.long
def test_a_held_job_is_awaited_only_while_its_policy_can_release_it(pool):
    more = (
        "on_exit_hold = ExitCode != 0\n"
        "periodic_release = NumJobStarts < 2 && time() - EnteredCurrentStatus > 15"
    )
    report = command(pool.lab, "run", job(pool.lab, "exit 1", more=more), status=1)
    assert [(row["state"], row["attempts"]) for row in report["jobs"]] == [("held", 2)]
    assert command(pool.lab, "cancel")["removed"] == 1
    assert states(command(pool.lab, "fetch")) == {"removed": 1}


@pytest.mark.long
def test_a_sub_dag_that_is_stuck_is_mended_and_resumed(pool):
    files = {
        "outer.dag": "JOB a job.sub\nSUBDAG EXTERNAL b inner.dag\nJOB c job.sub\n"
        "SCRIPT PRE c /bin/sleep 25\nPARENT a CHILD b\n",
        "inner.dag": "JOB a needy.sub\n",
        "needy.sub": "executable = job.sh\ntransfer_input_files = data\nqueue\n",
    }
    file = job(pool.lab, "", files=files).with_name("outer.dag")
    first = command(pool.lab, "run", file, status=1)
    assert states(first) == {"succeeded": 2, "running": 1, "held": 1}
    assert "data is missing" in said(first)
    file.with_name("data").touch()
    assert states(command(pool.lab, "resume")) == {"succeeded": 4}


@pytest.mark.long
def test_a_dag_names_the_submit_file_that_it_lacks(pool):
    folder = folder_with(pool.lab, {"my.dag": "JOB a gone.sub\nSCRIPT PRE a /bin/true\n"})
    report = command(pool.lab, "run", folder / "my.dag", status=1)
    assert "DAG node a" in said(report)
    assert "my.dag:1: gone.sub does not exist" in report["stderr"]
    assert Path(report["output"], "report.html").exists()
