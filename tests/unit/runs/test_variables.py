import pytest

from kiso_htcondor.base.errors import InputError
from kiso_htcondor.runs.project import variables
from kiso_htcondor.runs.project.arguments import for_submit
from kiso_htcondor.runs.project.job_file import JobFile
from kiso_htcondor.runs.project.scan import read_folder

LAPTOP = ["SEED", "HOME", "OS_PASSWORD", "FABRIC_TOKEN", "PYTHONPATH", "LD_PRELOAD", "true"]


@pytest.fixture
def values(tmp_path, monkeypatch):
    for name in LAPTOP:
        monkeypatch.setenv(name, "laptop")

    def values(text, *arguments, given=None, earlier=None):
        (tmp_path / "job.sub").write_text(f"{text}\nqueue\n")
        job = JobFile(tmp_path / "job.sub", read_folder(tmp_path, ()))
        used = list(variables.uses(job, arguments))
        return variables.values(used, given or {}, {"HOME": "node"}, earlier or {})

    return values


@pytest.mark.parametrize("line", ["getenv = true", "getenv = SE*, !X", "# $ENV(SEED)"])
def test_only_a_name_sends_a_value(values, line):
    assert values(line) == ({}, [])


def test_what_belongs_to_the_laptop_stays_there(values):
    assert values(f"GetEnv = {', '.join(LAPTOP)}") == ({"SEED": "laptop", "HOME": "node"}, ["SEED"])


def test_a_value_may_come_from_the_flag_or_from_the_earlier_submission(values):
    found = values("a = $ENV(A) $ENV(C:1)", "b=$ENV(B)", given={"A": "1"}, earlier={"B": "2"})
    assert found == ({"A": "1", "B": "2"}, [])


@pytest.mark.parametrize("name", ["KISO_SET_NOWHERE", "OS_PASSWORD"])
def test_a_macro_without_a_value_is_refused_at_its_line(values, name):
    with pytest.raises(InputError, match=rf"job.sub:2: \$ENV\({name}\)"):
        values(f"a = 1\narguments = $ENV({name})")


@pytest.mark.parametrize("word", ["=1", "A B=1", "KISO_SET_NOWHERE", "OS_PASSWORD", "A=1\n2"])
def test_a_bad_env_flag(values, word):
    with pytest.raises(InputError, match="--env"):
        variables.given_variables([word])


def test_spool_is_dropped_and_another_queue_is_refused():
    words = ["-spool", "--sp", "s=1", "-single-cluster", "-append", "a=1"]
    assert for_submit(words, is_dag=False) == words[2:]
    for word in ("-remote", "-n", "-dry-run:cluster=1"):
        with pytest.raises(InputError, match=word):
            for_submit([word], is_dag=False)
