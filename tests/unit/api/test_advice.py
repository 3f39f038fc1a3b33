"""Printed commands work as printed."""

import ast
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from kiso_htcondor.api.advice import Advice
from kiso_htcondor.base.errors import Finding, PoolError
from kiso_htcondor.cli import main
from tests.manual import CHECKOUT

DEFAULT = Path("experiment.yml")


@pytest.fixture(autouse=True)
def _installed(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def printed_commands():
    """Every whole command in a string of the product, with `x` for what an f-string fills in."""
    found = set()
    for file in [*CHECKOUT.glob("kiso_htcondor/**/*.py"), *CHECKOUT.glob("plugins/**/*.py")]:
        for node in ast.walk(ast.parse(file.read_text())):
            parts = node.values if isinstance(node, ast.JoinedStr) else [node]
            if isinstance(node, (ast.JoinedStr, ast.Constant)):
                text = "".join(str(p.value) if isinstance(p, ast.Constant) else "x" for p in parts)
                found.update(re.findall(r"`kiso-htcondor [a-z][^`]*`", text))
    # Two messages fill in the command itself.
    found = {c.replace("htcondor x --force", "htcondor down --force") for c in found}
    found = {c.replace("htcondor x --run", "htcondor fetch --run") for c in found}
    return sorted(found - {"`kiso-htcondor run`"})  # a mention


@pytest.mark.parametrize("file", ["my pools/it's.yml", "-dashed.yml"])
def test_every_command_in_a_message_parses_to_the_same_pool(file):
    commands = printed_commands()
    assert {"`kiso-htcondor doctor`", "`kiso-htcondor pull x`"} < set(commands)
    for command in commands:
        program, name, *words = shlex.split(Advice(Path(file), True).complete(command).strip("`"))
        given = main.commands[name].make_context(name, words).params
        assert (program, given.get("file", Path(file))) == ("kiso-htcondor", Path(file)), command
        assert given.get("local", True), command


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ("then run `kiso-htcondor up` again.", "then run `kiso-htcondor up --local a.yml` again."),
        ("Run `kiso-htcondor down --local`", "Run `kiso-htcondor down --local a.yml`"),
        ("`kiso-htcondor init` writes", "`kiso-htcondor init a.yml` writes"),
        ("`kiso-htcondor ssh a -- b -- c`", "`kiso-htcondor ssh a --local a.yml -- b -- c`"),
        ("run `kiso down` and `kiso up`,", "run `kiso down a.yml` and `kiso up a.yml`,"),
        ("as `up` does; run `uptime`, like `kiso-htcondor run`", None),
    ],
)
def test_commands_are_completed_and_mentions_are_not(written, printed):
    assert Advice(Path("a.yml"), True).complete(written) == (printed or written)


def test_the_defaults_are_left_out_unless_a_variable_overrides_them(monkeypatch):
    command = "`kiso-htcondor up`"
    assert Advice(DEFAULT).complete(command) == Advice(DEFAULT.absolute()).complete(command)
    assert Advice(DEFAULT).complete(command) == command
    monkeypatch.setenv("KISO_HTCONDOR_FILE", "other.yml")
    monkeypatch.setenv("KISO_HTCONDOR_LOCAL", "1")
    assert Advice(DEFAULT).complete(command) == "`kiso-htcondor up --no-local experiment.yml`"
    assert "other.yml" in Advice(Path("other.yml")).complete(command)


def test_sudo_gets_the_programs_path(monkeypatch):
    monkeypatch.setenv("SUDO_UID", "1000")
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    program = Path(sys.executable).with_name("kiso-htcondor")
    assert Advice(DEFAULT, True).complete("`kiso-htcondor up`") == f"`sudo {program} up --local`"


def test_what_a_node_wrote_is_left_alone():
    up = "`kiso-htcondor up`"
    error = PoolError([Finding("it broke", up, up, code="task_failed")])
    Advice(DEFAULT, True).amend(error)
    assert str(error) == f"it broke\n  evidence: {up}\n  fix: `kiso-htcondor up --local`"


def test_advice_runs_in_a_shell_that_lacks_the_program(tmp_path):
    def shell(line):
        env = os.environ | {"PATH": "/usr/bin:/bin"}
        return subprocess.run(line, shell=True, cwd=tmp_path, env=env, capture_output=True)

    check = shlex.join([sys.executable, "-m", "kiso_htcondor", "check", "--json", "a $b.yml"])
    [problem] = json.loads(shell(check).stdout)["problems"]
    assert shell(problem["fix"].split("`")[1]).returncode == 0
    assert json.loads(shell(check).stdout) == {"valid": True}
