import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from kiso_htcondor import __version__
from tests.terminal import screen_of

EXAMPLES = sorted(Path(__file__).parents[3].glob("examples/*/experiment.yml"))
DISTRIBUTED = Path(__file__).parents[3] / "examples/distributed/experiment.yml"
FABRIC = Path(__file__).parents[3] / "examples/fabric-chameleon/experiment.yml"
COMMAND = [sys.executable, "-m", "kiso_htcondor"]


@pytest.fixture
def run(tmp_path):
    def run(*arguments, **env):
        result = subprocess.run(
            [*COMMAND, *arguments],
            cwd=tmp_path,
            env=os.environ | env,
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in result.stderr
        return result

    return run


def test_version(run):
    assert run("--version").stdout == f"kiso-htcondor {__version__}\n"


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.parent.name)
def test_every_example_passes_check(run, example):
    assert json.loads(run("check", "--json", example).stdout) == {"valid": True}


def test_plan_prints_the_fixed_keys(run):
    nodes = json.loads(run("plan", "--json", DISTRIBUTED).stdout)["nodes"]
    assert [node["kinds"] for node in nodes] == [["central-manager", "submit"], *[["execute"]] * 3]
    assert nodes[1] == {
        "name": "execute-1",
        "site": "vagrant",
        "kinds": ["execute"],
        "needs_public_address": False,
        "pool": "distributed",
    }


def test_check_and_plan_import_nothing_slow(run):
    for command in ("check", "plan"):
        imports = run(command, DISTRIBUTED, PYTHONPROFILEIMPORTTIME="1").stderr
        names = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
        assert "fastjsonschema" in names
        assert names.isdisjoint({"paramiko", "rich", "ansible", "kiso", "cryptography"})


@pytest.mark.parametrize("command", ["check", "plan", "up", "status", "doctor", "down"])
def test_bad_input_exits_2_with_file_line_and_fix(run, tmp_path, command):
    text = DISTRIBUTED.read_text().replace("kind: submit", "kind: sumbit")
    (tmp_path / "experiment.yml").write_text(text)
    line = next(n for n, words in enumerate(text.splitlines(), 1) if "sumbit" in words)
    result = run(command, "--json")
    assert result.returncode == 2
    assert f"error: experiment.yml:{line}: " in result.stderr
    assert json.loads(result.stdout)["problems"][0]["line"] == line


@pytest.mark.parametrize("command", ["up", "status", "doctor"])
def test_a_testbed_without_kiso_up_exits_2(run, command):
    result = run(command, FABRIC)
    assert (result.returncode, f"Run `kiso up {FABRIC}` first" in result.stderr) == (2, True)


def test_init_writes_a_valid_file_and_never_overwrites_one(run, tmp_path):
    assert run("init", "--layout", "personal").returncode == 0
    assert run("check").stdout == "experiment.yml is valid: 1 pool, 1 node.\n"
    before = (tmp_path / "experiment.yml").read_text()
    assert run("init").returncode == 2
    assert (tmp_path / "experiment.yml").read_text() == before


def test_shell_completion(run):
    words = {"COMP_WORDS": "kiso-htcondor do", "COMP_CWORD": "1"}
    assert (
        run(_KISO_HTCONDOR_COMPLETE="bash_complete", **words).stdout == "plain,doctor\nplain,down\n"
    )


def test_a_terminal_gets_a_live_line_for_each_node():
    script = (
        "import contextlib\nfrom kiso_htcondor.api.display import open_progress\n"
        "with contextlib.closing(open_progress()) as progress:\n"
        "    progress.step('[red]-1', 'installing'); progress.step('b-1', 'done'); input()"
    )
    screen = screen_of(script, "[red]-1  installing", "✓")
    assert "[red]-1  installing" in screen
    assert "✓" in screen
