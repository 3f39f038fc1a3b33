"""The checks before a run, against the real condor_submit of the vendor's releases. No pool."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from kiso_htcondor.base.errors import InputError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.on_node import dry_run
from kiso_htcondor.runs.project.job_file import JobFile
from kiso_htcondor.runs.project.scan import read_folder
from kiso_htcondor.runs.store.run import RunRecord
from kiso_htcondor.runs.submit.dry_run import check_dag, dry_run_submit_file
from tests.live import conda

NODE = "executable = work.sh\n{}\nqueue\n"


@pytest.fixture(params=[pytest.param("24.0", marks=pytest.mark.long), "25"])
def problems(request, tmp_path, monkeypatch):
    """What stops the first of the files from being queued. Its folder stands for the upload."""
    monkeypatch.setenv("PATH", str(conda.htcondor_tools(request.param) / "bin"), os.pathsep)
    monkeypatch.setenv("CONDOR_CONFIG", "ONLY_ENV")
    monkeypatch.chdir(tmp_path)

    def call(_, function, **arguments):
        return getattr(dry_run, function)(**arguments)

    def problems(files, *more):
        for name, text in ({"work.sh": "#!/bin/sh\n"} | files).items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(text)
        job = JobFile(Path(next(iter(files))), read_folder(tmp_path, ()))
        record = RunRecord(job.name, job.is_dag, [], str(tmp_path), "", "")
        try:
            check = check_dag if job.is_dag else dry_run_submit_file
            check(SimpleNamespace(record=record, call=call), job, Progress(), *more)
        except InputError as error:
            return [f"{problem.place}: {problem.message}" for problem in error.problems]
        return []

    return problems


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("transfer_input_files = work.sh, in.$(Process)", "j.sub:2: in.0 does not exist"),
        ("executable = gone.sh", "j.sub:2: gone.sh does not exist"),
        (
            r'transfer_output_remaps = "a = /gone/x\;y"',
            "j.sub:2: /gone/x;y does not exist on the pool",
        ),
        ("input = gone", "j.sub:2: gone does not exist"),
        ("container_image = absent.sif", "j.sub:2: absent.sif does not exist"),
        ("error : give sample=NAME", "j.sub:2: its `error` line says: give sample=NAME"),
    ],
)
def test_a_submit_files_true_fault_is_named(problems, line, expected):
    assert problems({"j.sub": NODE.format(line)}) == [expected]


@pytest.mark.parametrize(
    "line",
    [
        "transfer_input_files = d/, d/a b.txt , https://localhost/x, $$(Arch).bin",
        "transfer_input_files = d/é.txt",
        "container_image = docker://debian",
        "container_image = there.sif\ntransfer_container = false",
        "container_image = d/",
        "initialdir = d\ninput = é.txt",
        "universe = local\ntransfer_input_files = unused",
    ],
)
def test_inputs_that_will_be_there_pass(problems, line):
    assert problems({"j.sub": NODE.format(line), "d/a b.txt": "", "d/é.txt": ""}) == []


def test_a_job_that_is_done_needs_its_input_no_more(problems):
    files = {"j.sub": "executable = work.sh\ninput = in.$(Process)\nqueue 3\n", "in.2": ""}
    assert problems(files, {0}) == ["j.sub:2: in.1 does not exist"]


@pytest.mark.parametrize(
    "dag",
    [
        "SPLICE s in.dag",
        "JOB a n.sub\nSCRIPT PRE a work.sh",
        "JOB a n.sub\nPROVISIONER p n.sub",
        "JOB a n.sub DONE",
        'JOB a n.sub\nVARS a input="work.sh"\nCONFIG own',
    ],
)
def test_a_dag_that_may_work_is_let_through(problems, dag):
    files = {"f.dag": dag, "in.dag": "JOB a n.sub", "n.sub": NODE.format("input = $(JOB).txt")}
    assert problems(files | {"s+a.txt": "", "own": "DAGMAN_DEFAULT_APPEND_VARS = true"}) == []


def test_the_inputs_of_a_dags_first_nodes_are_looked_for(problems):
    nodes = "".join(f'JOB {name} node.sub\nVARS {name} data="{name}.csv"\n' for name in "abc")
    inline = "JOB d {\nexecutable = work.sh\ninput = $(JOB).txt\n}\n"
    files = {
        "f.dag": f"{nodes}PARENT a CHILD c\n{inline}SUBDAG EXTERNAL e in.dag DIR sub\n",
        "node.sub": NODE.format("transfer_input_files = $(data)"),
        "a.csv": "",
        "sub/in.dag": 'JOB f ../node.sub\nVARS f APPEND executable="gone.sh"\n',
    }
    assert sorted(problems(files)) == [
        "f.dag:10: DAG node d: d.txt does not exist",
        "f.dag:4: DAG node b: b.csv does not exist",
        "sub/in.dag:2: DAG node f: gone.sh does not exist",
    ]
