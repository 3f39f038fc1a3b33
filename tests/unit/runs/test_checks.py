"""What is found in a job's files, and in its submit node's answers, before it is queued."""

import unicodedata

import pytest

from kiso_htcondor.runs.project import checks
from kiso_htcondor.runs.project.job_file import JobFile
from kiso_htcondor.runs.project.scan import read_folder
from kiso_htcondor.runs.submit import submit_errors
from kiso_htcondor.runs.submit.missing_paths import judge_paths
from tests.unit.runs.test_folder import write

NODE = "executable = work.sh\nlog = nodes.log\nqueue\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    """The first of the files is the job."""
    (folder := tmp_path / "job").mkdir()
    monkeypatch.chdir(folder)

    def read(files, *arguments):
        write(folder, files)
        name = (folder / next(iter(files))).relative_to(folder)
        return JobFile(name, read_folder(folder, ()), arguments)

    return read


def test_only_nodes_that_nothing_precedes_are_first(read):
    dag = """
        JOB a n.sub DIR d
        JOB b n.sub
        JOB skipped n.sub NOOP
        JOB prepared n.sub
        JOB inline {
            executable = x
            PARENT a CHILD inline
        } DIR e
        SUBDAG EXTERNAL early in.dag DIR d
        SPLICE late late.dag
        FINAL end n.sub
        INCLUDE more.txt
    """
    more = 'PARENT a CHILD b \\\n late\nSCRIPT DEFER 1 2 PRE prepared p\nVARS a APPEND x="\\"1 2"'
    files = {"f.dag": dag, "more.txt": more, "d/in.dag": "JOB c n.sub", "late.dag": "JOB z n.sub"}
    first = {node.name: node for node in read(files).nodes if node.submits_at_once}

    assert list(first) == ["a", "inline", "early", "c"]
    assert (first["a"].variables, first["c"].path) == ([("x", '"1 2', True)], "d/n.sub")
    assert (first["inline"].folder, first["inline"].description[:15]) == ("e", "executable = x\n")


def test_a_dag_that_holds_itself_is_left_to_dagman(read):
    assert len(read({"f.dag": "INCLUDE f.dag\nSPLICE s f.dag\n"}).nodes) == 1


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [((), set()), (("-DoRescueFrom", "1"), {"flow.rescue001", "d/in.rescue001"})],
)
def test_dagmans_old_files_stay_behind(read, arguments, wanted):
    own = {"flow": "SUBDAG EXTERNAL s in DIR d\n", "d/in": "", "d/in.condor.sub": "", "a.lock": ""}
    old = ["flow.rescue001", "flow.rescue002", "flow.rescue001.old", "flow.condor.sub", "flow.lock"]
    old += ["flow.dagman.out", "flow.lib.err", "d/in.rescue001", "made-later.dag.rescue007"]
    folder = read(own | dict.fromkeys(old, ""), *arguments).folder

    assert folder.inputs.keys() == {"d", *own, *wanted}
    assert folder.left_out.keys() == {*old} - wanted


def test_a_script_needs_its_execute_bit(read, tmp_path):
    dag = "JOB a n.sub DIR d\nJOB b n.sub DIR d\nSCRIPT POST ALL_NODES check.sh $JOB\n"
    [problem] = checks.before_upload(read({"f.dag": dag, "d/check.sh": ""}))
    assert str(problem).startswith("f.dag:3: the POST script d/check.sh lacks the execute bit")

    (tmp_path / "job/d/check.sh").chmod(0o755)
    assert not list(checks.before_upload(read({"f.dag": dag})))


def test_only_a_first_script_must_be_there_from_the_start(read):
    dag = "JOB a n\nJOB b n\nPARENT a CHILD b\nSCRIPT PRE a gone\nSCRIPT PRE b made\n"
    [problem] = checks.missing_scripts(read({"f.dag": dag}))
    assert (problem.place.line, problem.message) == (4, "gone does not exist")


def test_a_refusal_of_the_dag_is_not_laid_on_a_node(read):
    job = read({"f.dag": "JOB a n.sub\n", "n.sub": NODE})
    problem = submit_errors.dag_refusal(job, 'ERROR: "f.dag.dagman.log" already exists.', "/run")
    assert str(problem.place) == "f.dag"


def test_a_command_of_a_later_release_is_not_called_a_typo(read):
    job = read({"j.sub": "retry_request_memory = 2GB\ntransfer_common_input = a\nqueue\n"})
    lines = ["retry_request_memory = 2GB", "transfer_common_input = a", "ouput = x"]
    said = "".join(f"WARNING: the line '{x}' was unused by condor_submit.\n" for x in lines)
    [error], [later, typo] = submit_errors.unused_lines(job, said)

    assert later.startswith("j.sub:1: this pool's HTCondor does not know `retry_request_memory`")
    assert (error.place.line, "ouput" in typo) == (2, True)


def judged(job, written, inside=None, *, from_dry_run=True):
    path = {"use": "reads", "written": written, "inside": inside, "exists": False}
    return [str(problem) for problem in judge_paths(job, [path], from_dry_run=from_dry_run)[0]]


def test_a_missing_input_is_an_error_unless_a_node_may_make_it(read):
    job = read({"j.sub": "executable = x\ninput = $(name).csv\nqueue\n", "Data.csv": ""})
    [said] = judged(job, "data.csv", "data.csv")

    assert said.startswith("j.sub:2: data.csv does not exist")
    assert said.endswith("did you mean Data.csv?")
    assert not judged(job, "data.csv", "data.csv", from_dry_run=False)


def test_a_link_to_what_is_left_out_is_left_out(read, tmp_path):
    for name, target in {"alias": "big/file", "broken": "gone"}.items():
        (tmp_path / "job" / name).symlink_to(target)
    job = read({"j.sub": "input = alias\n", "big/file": "", ".kisoignore": "big"})

    assert "alias is left out of the upload (.kisoignore)" in judged(job, "alias", "alias")[0]
    assert "Mend the link" in judged(job, "broken", "broken")[0]


@pytest.mark.parametrize(
    ("path", "fix"),
    [
        ("job/linked/set", "which is uploaded: linked/set"),
        ("job/../data/set", "or give --root"),
        ("job/ignored", "Take it out of .kisoignore"),
    ],
)
def test_the_path_that_is_offered_instead_is_uploaded(read, tmp_path, path, fix):
    write(tmp_path, {"data/set": ""})
    (tmp_path / "job/linked").symlink_to("../data")
    job = read({"j.sub": "", "ignored": "", ".kisoignore": "ignored"})
    assert fix in judged(job, f"{tmp_path}/{path}")[0]


@pytest.mark.parametrize(("on_disk", "written"), [("NFD", "NFC"), ("NFC", "NFD"), ("NFD", "NFD")])
def test_a_file_goes_under_the_unicode_form_that_the_job_writes(read, tmp_path, on_disk, written):
    def form(which, *texts):
        return [unicodedata.normalize(which, text) for text in texts]

    names = ["données_1.csv", "été/한글.txt", "clé.txt"]
    dag, submit, script = form(written, "JOB a nœud-é.sub", "input = données_$(n).csv", "été/한글")
    [node, target, unnamed] = form(on_disk, "nœud-é.sub", names[1], "à part")
    (tmp_path / "job/link").symlink_to(target)
    files = {"f.dag": dag, node: submit, "work.py": script, unnamed: ""}
    job = read(files | {name: name for name in form(on_disk, *names)}, *form(written, "k=clé.txt"))

    for name, there in zip(form(written, *names), form(on_disk, *names), strict=True):
        assert name in job.folder.inputs
        assert job.folder.source(name).read_text() == there
    assert [job.folder.inputs["link"].target] == form(written, names[1])
    assert (unnamed in job.folder.inputs, checks.missing_node_files(job)) == (True, ([], []))


def test_files_that_differ_only_in_their_unicode_form_both_go(read):
    names = {unicodedata.normalize(form, "é") for form in ("NFC", "NFD")}
    job = read({"j.sub": "input = é\n"} | {name: name for name in names})
    assert {job.folder.source(name).read_text() for name in names} == names


@pytest.mark.parametrize(
    ("dag", "errors", "warnings"),
    [
        ("JOB a n.sub\nJOB b gone.sub DIR d", ["f.dag:2: d/gone.sub does not exist"], 0),
        ("JOB a n.sub\nJOB b gone.sub\nPARENT a CHILD b", [], 1),
        ("JOB a n.sub\nJOB b gone.sub\nSCRIPT PRE a /bin/true", [], 1),
        ("JOB a n.sub\nFINAL b gone.sub", [], 1),
        ("SUBDAG EXTERNAL a in.dag", [], 1),
        ("JOB a gone.sub NOOP\nJOB b /pool/x.sub\nJOB c {\nexecutable = x\n}", [], 0),
        ("SUBMIT-DESCRIPTION own {\nexecutable = x\n}\nJOB a own", [], 0),
    ],
)
def test_a_nodes_missing_file_is_an_error_only_if_nothing_could_make_it(
    read, dag, errors, warnings
):
    job = read({"f.dag": dag, "n.sub": NODE, "in.dag": "JOB z gone.sub"})
    certain, possible = checks.missing_node_files(job)
    assert ([f"{p.place}: {p.message}" for p in certain], len(possible)) == (errors, warnings)
