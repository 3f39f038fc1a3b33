"""What condor_submit 24.0.10 and 25.7.2 really said of some files, placed in those files."""

import json
from pathlib import Path

import pytest

from kiso_htcondor.runs.project.job_file import JobFile
from kiso_htcondor.runs.project.scan import read_folder
from kiso_htcondor.runs.submit import submit_errors

SAID = json.loads((Path(__file__).parent / "captured/condor_submit.json").read_text())
ON_NODE = "/home/user/kiso-runs/one"
BOTH = pytest.mark.parametrize("version", ["24.0", "25"])


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def job(case, name="job.sub"):
        Path("job.sub").write_text(SAID[case]["job.sub"])
        Path("my.dag").write_text("JOB a job.sub\n")
        return JobFile(Path(name), read_folder(tmp_path, ()))

    return job


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("no such line", "job.sub:2: HTCondor cannot read this line\n"),
        ("error line", "job.sub:2: its `error` line says: give sample=NAME\n"),
        ("bad value", "job.sub:2: HTCondor refuses it: I don't know about the 'moon' universe.\n"),
        ("no executable", "job.sub:2: gone.sh does not exist\n"),
        ("no folder", "job.sub:2: gone does not exist\n"),
        ("crlf", "crlf.sh:1: this script has Windows line ends"),
        ("option", "job.sub: HTCondor does not take the arguments after `--`\n"),
    ],
)
@BOTH
def test_a_refusal_is_placed(job, version, case, expected):
    assert str(submit_errors.refusal(job(case), SAID[case][version], ON_NODE)).startswith(expected)


@BOTH
def test_an_unused_line_is_an_error_only_if_jobs_would_lack_their_input(job, version):
    [error], warnings = submit_errors.unused_lines(job("unused"), SAID["unused"][version])
    assert str(error).startswith("job.sub:3: this pool's HTCondor does not know")
    assert "outpt" in warnings[-1]
    assert any(w.startswith("job.sub:4: this pool's") for w in warnings) is (version == "24.0")


@pytest.mark.parametrize(
    ("case", "of_any_node", "of_a_first_node"),
    [("no such line", 1, 0), ("error line", 0, 1), ("no executable", 0, 1), ("bad value", 0, 0)],
)
@BOTH
def test_a_dags_file_is_refused_only_for_what_dagman_could_not_mend(
    job, version, case, of_any_node, of_a_first_node
):
    dag, said = job(case, "my.dag"), SAID[case][version]
    anywhere = list(submit_errors.node_file_refusals(dag, {"job.sub": said}, ON_NODE))
    first = list(submit_errors.first_node_refusals(dag, {"a": ["job.sub", said]}, ON_NODE))
    assert (len(anywhere), len(first)) == (of_any_node, of_a_first_node)
    assert all(str(problem.place) == "job.sub:2" for problem in anywhere + first)


def test_shell_is_called_too_new_where_it_is_refused(job):
    refused = {"job.sub": SAID["shell"]["24.0"]}
    [problem] = submit_errors.node_file_refusals(job("shell", "my.dag"), refused, ON_NODE)
    assert str(problem).startswith("job.sub:2: this pool's HTCondor does not know `shell`")
