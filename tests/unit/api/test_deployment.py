import asyncio
import json
import os
import shutil
import subprocess
import sys
from dataclasses import fields
from inspect import signature

import pytest

from kiso_htcondor import Deployment, InputError, PoolError
from kiso_htcondor.cli import main
from tests.manual import CHECKOUT

EXAMPLE = CHECKOUT / "examples/distributed/experiment.yml"


def cli(*arguments):
    command = [sys.executable, "-m", "kiso_htcondor", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("command", main.commands)
def test_every_command_has_a_method_and_every_flag_a_parameter(command):
    method = getattr(Deployment, command.replace("-", "_"))
    flags = {each.opts[0].lstrip("-").replace("-", "_") for each in main.commands[command].params}
    flags = {"purposes" if flag == "for" else flag for flag in flags}  # a word of Python's
    assert flags - {"file", "local", "pool", "json", "watch"} <= set(signature(method).parameters)


@pytest.mark.parametrize("command", ["check", "plan"])
def test_a_result_is_what_the_command_prints(command):
    result = getattr(Deployment(EXAMPLE), command)()
    document = json.loads(cli(command, "--json", EXAMPLE).stdout)
    assert result.to_json() == document
    assert [field.name for field in fields(result) if not field.kw_only] == list(document)
    assert f"{result}\n" == cli(command, EXAMPLE).stdout


def test_help_imports_no_stage(monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    names = {line.rpartition("|")[2].strip() for line in cli("--help").stderr.splitlines()}
    assert "kiso_htcondor.api" in names
    assert names.isdisjoint({"yaml", "jsonschema", "rich", "kiso_htcondor.pool"})


def test_it_works_in_an_event_loop_and_off_the_main_thread(tmp_path):
    async def both():
        deployment = Deployment(tmp_path / "a.yml")
        await asyncio.to_thread(deployment.init, layout="personal")
        return deployment.plan()

    assert [node.kinds for node in asyncio.run(both()).nodes] == [["personal"]]


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda deployment: deployment.up(), "cannot read the file"),
        (lambda deployment: deployment.up(drain_timeout=-1), "drain_timeout"),
        (lambda deployment: deployment.up(bare=True), "Add --local"),
        (lambda deployment: deployment.init(layout="huge"), "multi-testbed"),
        (lambda deployment: deployment.pull("a b"), "not a Docker image"),
        (lambda deployment: deployment.run("a.sub", detach=True, down=True), "--detach"),
        (lambda deployment: deployment.run("a.sub", "x='y"), "quot"),
    ],
)
def test_bad_input_is_raised(tmp_path, call, named):
    with pytest.raises(InputError, match=named):
        call(Deployment(tmp_path / "missing.yml"))
    assert not list(tmp_path.iterdir())


def test_a_folder_that_cannot_be_used_is_a_pool_error(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    with pytest.raises(PoolError, match=r"cannot use .*/file/"):
        Deployment(CHECKOUT / "examples/fabric-chameleon/experiment.yml").down()


def test_the_file_is_kept_when_the_program_changes_its_folder(tmp_path, monkeypatch):
    shutil.copy(EXAMPLE, tmp_path)
    monkeypatch.chdir(tmp_path)
    deployment = Deployment()
    assert str(deployment.check()).startswith("experiment.yml is valid")
    os.chdir("/")
    assert str(deployment.check()).startswith(f"{tmp_path}/experiment.yml is valid")


def test_variables_give_defaults_and_arguments_override_them(monkeypatch):
    monkeypatch.setenv("KISO_HTCONDOR_FILE", str(EXAMPLE))
    monkeypatch.setenv("KISO_HTCONDOR_LOCAL", "True")
    assert (Deployment().file, Deployment().local) == (EXAMPLE, True)
    assert repr(Deployment("a.yml", local=False)) == "Deployment('a.yml', local=False)"
    assert cli("check").stdout.startswith(f"{EXAMPLE} is valid")
    assert "a.yml: cannot read" in cli("check", "a.yml").stderr
    for words, local in ([], None), (["--local"], True), (["--no-local"], False):
        assert main.commands["up"].make_context("up", words).params["local"] is local


def test_a_doubtful_variable_never_means_the_real_pool(monkeypatch):
    monkeypatch.setenv("KISO_HTCONDOR_LOCAL", "ture")
    result = cli("plan", "--json", EXAMPLE)
    assert result.returncode == 2
    assert json.loads(result.stdout)["problems"][0]["file"] == "KISO_HTCONDOR_LOCAL"
