"""Where a job is submitted from, what goes along, and what its paths become."""

from pathlib import Path

import pytest

from kiso_htcondor.base.errors import InputError
from kiso_htcondor.runs.project import checks
from kiso_htcondor.runs.project.command import DRIVER_SCRIPT
from kiso_htcondor.runs.project.project import Project
from tests.unit.runs.test_folder import write

TOP = "/pool/kiso-runs/one"
DATA = {f"../data/{name}": "" for name in ("in.0", "in.1", "in.2", "a", "b", "set/x")}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    (folder := tmp_path / "home/my work/job").mkdir(parents=True)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return folder


def read(files, *arguments, root=None, on_node=("/bin/sh", "/var/tmp"), prefixes=()):
    """The first of the files is the job."""
    write(Path.cwd(), files)
    project = Project.of_job(Path(next(iter(files))), arguments, root, ())
    project.complete(set(on_node))
    project.relocate(project.layout.folder_on_node(TOP), prefixes)
    return project


def beyond(project):
    return {
        name.removeprefix("../data/") for name in project.folder.files if name.startswith("../")
    }


@pytest.mark.parametrize(
    ("text", "arguments", "named"),
    [
        ("input = ../data/in.$(Process)\nqueue 2", [], {"in.0", "in.1"}),
        ("d = ../data\ntransfer_input_files = $(d)/a, $(d)/set/\nqueue", [], {"a", "set/x"}),
        ("input = ../data/$(f:a)\nqueue", ["f=b"], {"b"}),
        ("input = ../data/a\nqueue", ["-append", "input = ../data/b"], {"b"}),
        ("input = ../data/$(f)\nqueue n,f from (\n1, a\n2 b\n)", [], {"a", "b"}),
        ("input = $(f)\nqueue f from list", [], {"in.2"}),
        ("input = $(Item)\nqueue matching files ../data/in.[12]", [], {"in.1", "in.2"}),
        ("initialdir = run\ninput = ../../data/a\noutput = ../../data/b\nqueue", [], {"a"}),
        ("include : ../data/a\nqueue", [], {"a"}),
        ("input = a\nqueue\ninput = ../data/in.$(Process)\nqueue $(n:1) * 2", [], {"in.1", "in.2"}),
        (
            "if defined big\ninput = ../data/b\nelse\ninput = ../data/a\nendif\nqueue",
            ["big=1"],
            {"b"},
        ),
        ("i = $(Process) + 1\ninput = ../data/in.$INT(i)\nqueue", [], {"in.1"}),
        ("input = ../data/$Fn(f)\nqueue f in [1:] (x/a.txt, x/b.txt)", [], {"b"}),
        (
            "initialdir = ../data\narguments = ../data/a\ninput = ../data/in.$(Cluster)\nqueue",
            [],
            set(),
        ),
    ],
)
def test_only_what_the_job_names_goes_from_beyond_its_folder(text, arguments, named, here):
    project = read({"j.sub": text, "list": "../data/in.2\n", **DATA}, *arguments)
    assert (beyond(project), project.folder.on_node) == (named, f"{TOP}{here}")


def test_a_plain_job_stays_flat_and_as_it_is():
    text = "executable = /bin/sh\noutput = /var/tmp/a\ninitialdir = run\ninput = ../a\nqueue"
    project = read({"j.sub": text, "a": "", "run/b": ""})
    assert (project.folder.on_node, project.folder.contents, project.is_relocated) == (
        TOP,
        {},
        False,
    )


def test_a_job_is_submitted_from_where_its_paths_exist(here):
    files = {
        "submit/f.dag": "JOB a submit/n.sub",
        "submit/n.sub": "executable = work\nqueue",
        "work": "",
    }
    assert (
        read(files).job.name,
        read({"submit/n.sub": "executable = work\nqueue"}).folder.path,
    ) == ("submit/f.dag", here)
    assert read({"submit/n.sub": "executable = work\nqueue", "submit/work": ""}).job.name == "n.sub"


def test_absolute_paths_point_to_the_copy_unless_the_submit_node_has_them(here, tmp_path):
    (tmp_path / "link").symlink_to(here)
    data = here.with_name("data")
    text = (
        f"executable = {tmp_path}/link/run.sh\ndir = {data}\ninput = $(dir)/a\n"
        f"transfer_input_files = {data}/in.$(Process), {data}/b\n"
        f"arguments = \"--out='{here}/x' {here}2 {tmp_path}\"\nqueue\n"
    )
    files = {"j.sub": text, "run.sh": f"#!/bin/sh\ncd '{here}'\n", **DATA}

    project = read(files, f"where={here}/y", on_node=[f"{data}/b"])

    assert beyond(project) == {"a", "in.0"}
    assert project.folder.text("j.sub") == (
        f"executable = {TOP}{here}/run.sh\ndir = {TOP}{data}\ninput = $(dir)/a\n"
        f"transfer_input_files = {TOP}{data}/in.$(Process), {data}/b\n"
        f"arguments = \"--out='{TOP}{here}/x' {here}2 {tmp_path}\"\nqueue\n"
    )
    assert project.folder.text("run.sh") == f"#!/bin/sh\ncd '{TOP}{here}'\n"
    assert (project.job.arguments, (here / "j.sub").read_text()) == ([f"where={TOP}{here}/y"], text)


def test_a_dags_absolute_files_are_read_and_moved(tmp_path, monkeypatch):
    (here := tmp_path / "job").mkdir()  # a DAG takes no space in a path
    monkeypatch.chdir(here)
    dag = f"JOB a {here}/n.sub\n"
    project = read(
        {"f.dag": f'{dag}VARS a f="a"\n', "n.sub": "input = ../data/$(f)\nqueue", **DATA}
    )
    assert ([node.path for node in project.job.nodes], beyond(project)) == (["n.sub"], {"a"})


def test_the_laptops_virtual_environment_becomes_the_pools(here):
    files = {
        "f.dag": "JOB a a.sub\nJOB b b.sub\nSCRIPT PRE a tool x\n",
        "../v/pyvenv.cfg": "",
        "../v/bin/tool": "",
    }
    files |= {
        "a.sub": f"executable = {here.with_name('v')}/bin/tool\nqueue",
        ".venv/pyvenv.cfg": "",
    }
    files |= {
        "b.sub": "executable = b.sh\nqueue",
        "b.sh": "#!/bin/sh\n. .venv/bin/activate; a.venv/bin/x",
    }

    folder = read(files, prefixes=[("/env", ["python", "tool", "b.sh"])]).folder

    assert [folder.text(name) for name in ("a.sub", "b.sub", "b.sh")] == [
        "executable = /env/bin/tool\nqueue",
        files["b.sub"],
        "#!/bin/sh\n. /env/bin/activate; a.venv/bin/x",
    ]
    assert folder.text("f.dag").endswith("SCRIPT PRE a /env/bin/tool x\n")
    assert not any("v/" in name for name in folder.inputs)


def test_a_home_and_credentials_stay(here, monkeypatch):
    home = here.parents[1]
    write(
        home, {".aws/config": "", "key": "-----BEGIN PRIVATE KEY-----\nMIIE", "a": "", "diary": ""}
    )
    (here / "link").symlink_to(home / ".aws/config")
    folder = read(
        {"j.sub": f"transfer_input_files = ../.., {home}/.aws/config, ../../key\nqueue"}
    ).folder
    assert folder.files == ["j.sub"]
    assert folder.why_left_out("../..") == "a whole home folder"
    with pytest.raises(InputError, match="a whole home folder"):
        read({"j.sub": "queue"}, root=home)

    monkeypatch.chdir(home)
    assert sorted(read({"j.sub": "input = a\nqueue"}).folder.inputs) == ["a", "j.sub"]
    with pytest.raises(InputError, match="a whole home folder"):
        Project.of_driver(["ls"], home, None, ())


def test_root_brings_all_that_it_does_not_ignore(here):
    files = {"j.sub": "queue", "../.kisoignore": "in.*\njob/big\n", "big": "", **DATA}
    project = read(files, root=Path(".."))
    assert (beyond(project), "big" in project.folder.inputs) == (
        {"a", "b", "set/x", "../.kisoignore"},
        False,
    )
    with pytest.raises(InputError, match="the current folder is not in it"):
        read(files, root=Path("../data"))


@pytest.mark.parametrize(
    ("text", "arguments", "warns"),
    [
        ("Request_Cpus = 8", ["request_cpus=1"], True),
        ("request_cpus = 8", ["-append", "request_cpus=1"], False),
        ("request_cpus = $(request_cpus:8)", ["request_cpus=1"], False),
        ("if ! defined n\nn = 8\nendif", ["n=1"], False),
    ],
)
def test_an_argument_that_the_file_overrides_is_told(text, arguments, warns):
    told = [
        str(each) for each in checks.overridden_arguments(read({"j.sub": text}, *arguments).job)
    ]
    assert [("j.sub:1" in each, "`-- -append request_cpus=1`" in each) for each in told] == [
        (True, True)
    ] * warns


@pytest.mark.parametrize(
    ("typed", "run"),
    [
        (
            "snakemake -e htcondor -- a",
            "snakemake -e htcondor --shared-fs-usage none --jobs unlimited -- a",
        ),
        (
            "snakemake -j3 -e htcondor --shared-fs-usage all",
            "snakemake -j3 -e htcondor --shared-fs-usage all",
        ),
        ("snakemake -c1", "snakemake -c1"),
        ("a.py", "python a.py"),
    ],
)
def test_a_driver_gets_the_settings_that_it_would_need(here, typed, run):
    write(here, {"a.py": ""})
    assert f"set -- {run}\n" in Project.of_driver(typed.split(), here, None, ()).folder.text(
        DRIVER_SCRIPT
    )
