"""What the front end adds to the engine's runs: --up, --down, exit statuses and the views."""

import json
import shutil
import signal
from dataclasses import fields, replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import create_autospec

import pytest

from kiso_htcondor import Deployment
from kiso_htcondor.accounting import Job
from kiso_htcondor.base.errors import Finding, PoolError, StepError
from kiso_htcondor.cli import main
from kiso_htcondor.commands import down, fetch, resume, run, up
from kiso_htcondor.reconcile.result import UpReport
from kiso_htcondor.runs.request import Wanted
from kiso_htcondor.runs.results import RunResult
from tests.manual import CHECKOUT

GOOD = RunResult("r1", "pool", True, Path("/out"), [Job("7.0", "succeeded").row()], True, True)
FAILED = replace(
    GOOD, succeeded=False, jobs=[*GOOD.jobs * 99, Job("7.1", "failed", cause="<i>").row()]
)
UNFINISHED = replace(GOOD, succeeded=False, finished=False, fetched=False)


@pytest.fixture
def engine(tmp_path, monkeypatch):
    """The real checks of the job, with stand-ins for what needs nodes."""
    shutil.copytree(CHECKOUT / "examples/sweep", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    made = SimpleNamespace()
    for module, name, result in [
        (up, "up", UpReport([], [], [])),
        (down, "down", down.DownReport([], [], [])),
        (run, "run", GOOD),
        (fetch, "fetch", GOOD),
        (resume, "resume", GOOD),
    ]:
        setattr(made, name, create_autospec(getattr(module, name), return_value=result))
        monkeypatch.setattr(module, name, getattr(made, name))
    return made


@pytest.fixture
def cli(capsys):
    def cli(line):
        with pytest.raises(SystemExit) as ending:
            main(line.split())
        return ending.value.code, *capsys.readouterr()

    return cli


@pytest.mark.parametrize(
    ("line", "result", "status"),
    [
        ("run sweep.sub", GOOD, 0),
        ("run sweep.sub", FAILED, 1),
        ("run sweep.sub --detach", UNFINISHED, 0),
        ("fetch", FAILED, 0),
        ("fetch --wait", FAILED, 1),
        ("resume", UNFINISHED, 1),
        ("resume --detach", UNFINISHED, 0),
    ],
)
def test_exit_statuses(engine, cli, line, result, status):
    getattr(engine, line.split()[0]).return_value = result
    code, printed, _ = cli(f"{line} --json")
    document = json.loads(printed)
    assert (code, document["succeeded"], document["output"]) == (status, result.succeeded, "/out")
    assert {"id", "state", "exit_code", "node", "seconds", "cause"} < document["jobs"][0].keys()
    assert not engine.up.called
    assert not engine.down.called


def test_what_follows_the_dashes_is_passed_on(engine, cli):
    cli("run sweep.sub --on submit -- n=3 --json")
    options = run.RunOptions(Wanted(Path("sweep.sub"), ["n=3", "--json"], env=[]), on="submit")
    assert engine.run.call_args.args[3] == options


def test_no_machine_is_made_for_a_job_that_cannot_run(engine, cli):
    assert cli("run swep.sub --up --down")[0] == 2
    assert not engine.up.called


@pytest.mark.parametrize(
    ("result", "status", "is_down"), [(GOOD, 0, True), (FAILED, 1, True), (UNFINISHED, 1, False)]
)
def test_the_pool_goes_only_once_every_result_is_here(engine, cli, result, status, is_down):
    engine.run.return_value = result
    code, printed, said = cli("run sweep.sub --up --down --json")
    assert (code, json.loads(printed)["down"], engine.down.called) == (status, is_down, is_down)
    assert engine.up.called
    assert ("has not been taken down" in said) != is_down


def test_a_refused_down_still_gives_the_run(engine, cli):
    engine.down.side_effect = PoolError(
        [Finding("others' jobs are queued", "Wait.", code="queue_not_empty")]
    )
    code, printed, _ = cli("run sweep.sub --down --json")
    document = json.loads(printed)
    assert (code, document["succeeded"], document["down"]) == (1, True, False)
    assert document["findings"][0]["cause"] == "others' jobs are queued"
    assert document["findings"][0]["code"] == "queue_not_empty"
    assert engine.down.call_args.kwargs["force"] is False


def test_ctrl_c_keeps_the_pool_and_does_not_advise_a_second_run(engine, cli):
    engine.run.side_effect = KeyboardInterrupt
    code, _, said = cli("run sweep.sub --down")
    assert (code, engine.down.called, "same command" in said) == (130, False, False)


def test_a_notebook_shows_failed_jobs_first_and_pandas_gets_every_row(engine):
    engine.run.return_value = FAILED
    result = Deployment().run("sweep.sub")
    html = result._repr_mimebundle_()["text/html"]
    assert html.index("&lt;i&gt;") < html.index("7.0")
    assert "The first 60 of 100 rows" in html
    frame = pytest.importorskip("pandas").DataFrame(result.jobs)
    assert (len(frame), list(frame)) == (100, [field.name for field in fields(result.jobs[0])])


def test_a_failure_has_its_code_in_json_and_in_python(engine, cli):
    engine.up.side_effect = StepError("the disk is full", "Free some.", code="disk_full")
    status, printed, _ = cli("up --json")
    assert (status, json.loads(printed)["findings"][0]["code"]) == (1, "disk_full")
    with pytest.raises(PoolError) as raised:
        Deployment().up()
    assert [finding.code for finding in raised.value.findings] == ["disk_full"]


def test_results_have_the_keys_of_the_manual_and_none_that_only_words_them(engine):
    deployment = Deployment()
    assert deployment.down().to_json().keys() == {"cleaned", "destroyed", "released"}
    assert deployment.up().to_json().keys() == {
        *("ready", "changed", "nodes", "removed", "allocated", "links", "pools")
    }
    assert deployment.fetch().to_json().keys() == {
        *("run", "succeeded", "output", "jobs", "finished", "fetched", "down", "findings"),
        *("pool", "notes"),
    }
