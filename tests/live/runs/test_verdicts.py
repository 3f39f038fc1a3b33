"""What counts as success, for every command, and the causes that DAGMan and HTCondor give."""

import unicodedata

import pytest

from tests.live.pool import command
from tests.live.runs.folders import folder_with, job, results, said, states

NODE = """executable = work.sh
arguments = $(JOB)
output = $(JOB).out
error = $(JOB).err
request_memory = 32MB
{more}
queue
"""
WORK = """#!/bin/sh
case $1 in
  exits*) echo "checksum differs" >&2; exit "${1#exits}";;
  long) sleep 300;;
  *) echo ran;;
esac
"""


def dag(pool, text, more="", files=None):
    own = {"flow.dag": text, "node.sub": NODE.format(more=more), "work.sh": WORK}
    return folder_with(pool.lab, own | (files or {})) / "flow.dag"


def by_node(report):
    return {row["dag_node"]: row["state"] for row in report["jobs"]}


def reported(pool, run):
    """The states that `report` gives the run's jobs."""
    report = command(pool.lab, "report", "--output", pool.lab.home / "verdicts")
    assert "has a gap" not in report["stderr"]
    everyone = {row["id"]: row["state"] for row in report["jobs"]}
    return [everyone[row["id"]] for row in run["jobs"]]


@pytest.mark.long
def test_a_dag_runs_whole_and_succeeds_if_dagman_says_so(pool):
    text = (
        "JOB a node.sub\nJOB exits3 node.sub\nSCRIPT POST exits3 /bin/true\nSERVICE long node.sub"
    )
    old = {"flow.dag.rescue001": "DONE a\n", "flow.dag.condor.sub": "", "flow.dag.lib.out": ""}
    run = command(pool.lab, "run", dag(pool, text, files=old))

    assert by_node(run) == dict.fromkeys(["a", "exits3", "long"], "succeeded")
    assert results(run)["a.out"] == "ran\n"
    assert [name for name in old if name not in run["stderr"]] == []
    assert reported(pool, run) == ["succeeded"] * 3


@pytest.mark.long
def test_a_success_exit_code_an_accented_input_and_a_job_with_no_error(pool):
    written, on_disk = (unicodedata.normalize(form, "données.csv") for form in ("NFC", "NFD"))
    more = f"success_exit_code = 3\nmax_retries = 0\ntransfer_input_files = {written}"
    file = job(pool.lab, f"cat {written}; exit $((3 - 3 * $1))", 2, more, {on_disk: "a row"})
    run = command(pool.lab, "run", file, status=1)

    assert [row["state"] for row in run["jobs"]] == ["succeeded", "failed"] == reported(pool, run)
    [finding] = run["findings"]
    assert "exit code 0 (its `success_exit_code` is 3)" in finding["cause"]
    assert finding["evidence"].endswith("its `output` file ends:\na row")


@pytest.mark.long
@pytest.mark.parametrize(("code", "inner"), [(9, False), (3, True)])
def test_an_aborted_dag_ends_and_names_the_node(pool, code, inner):
    text = f"JOB exits{code} node.sub\nJOB long node.sub\nABORT-DAG-ON exits{code} {code}\n"
    outer = "SUBDAG EXTERNAL inner in.dag\n" if inner else text
    run = command(pool.lab, "run", dag(pool, outer, files={"in.dag": text}), status=1)

    assert f"DAG node exits{code} stopped the DAG by `ABORT-DAG-ON`" in said(run)
    assert "checksum differs" in said(run)
    assert run["finished"]
    assert max(row["attempts"] for row in run["jobs"]) == 1


@pytest.mark.long
@pytest.mark.parametrize("as_dag", [False, pytest.param(True, marks=pytest.mark.long)])
def test_jobs_that_are_submitted_on_hold_are_held(pool, as_dag):
    file = dag(pool, "JOB a node.sub\nJOB b node.sub\n", "hold = true")
    run = command(
        pool.lab, "run", file if as_dag else job(pool.lab, "", 2, "hold = true"), status=1
    )
    command(pool.lab, "cancel")
    assert states(run) == {"held": 2}


@pytest.mark.long
def test_shell_runs_or_is_called_too_new(pool):
    file = folder_with(pool.lab, {"j.sub": "shell = echo hello\nrequest_memory = 32\nqueue\n"})
    result = pool.lab.cli("run", file / "j.sub")
    if "CondorVersion: 23." in pool.head.run("condor_version").stdout:
        assert "j.sub:1: this pool's HTCondor does not know `shell`" in result.stderr
    else:
        assert result.returncode == 0, result.stderr


def test_what_the_pool_would_lack_is_named_with_nothing_queued(pool):
    text = 'JOB a node.sub\nVARS a image="absent.sif"\nJOB b stops.sub\n'
    file = dag(pool, text, "container_image = $(image)", {"stops.sub": "error : give a sample\n"})
    result = pool.lab.cli("run", file)

    assert result.returncode == 2
    assert "flow.dag:2: DAG node a: absent.sif does not exist" in result.stderr
    assert "stops.sub:1: DAG node b: its `error` line says: give a sample" in result.stderr


@pytest.mark.long
def test_a_script_that_cannot_start_shows_dagmans_reason(pool):
    files = {"check.sh": "#!/no/such/shell\n"}
    file = dag(pool, "JOB a node.sub\nSCRIPT POST a check.sh\n", files=files)
    assert "No such file or directory" in said(command(pool.lab, "run", file, status=1))


@pytest.mark.long
def test_a_dag_starts_from_the_rescue_file_that_is_asked_for_and_resumes_from_its_own(pool):
    text = "JOB a node.sub\nJOB b node.sub\nJOB c node.sub\nPARENT b CHILD c\n"
    old = {"flow.dag.rescue001": "DONE a\n", "flow.dag.rescue002": "DONE a\nDONE b\nDONE c\n"}
    file = dag(pool, f"{text}SCRIPT PRE c /usr/bin/test -e approved\n", files=old)
    assert pool.lab.cli("run", file, "--", "-dorescuefrom", "1").returncode == 1

    file.with_name("approved").touch()
    run = command(pool.lab, "resume")
    assert {row["dag_node"]: row["attempts"] for row in run["jobs"]} == {"b": 1, "c": 1}
