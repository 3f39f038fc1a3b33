"""`ssh --all`, with the real `ssh` and servers on loopback."""

import contextlib
import json
import os
import signal
import subprocess
import sys

import pytest

from kiso_htcondor import Deployment, InputError
from tests.stand_ins.ssh_server import SshServer, new_key

COMMAND = [sys.executable, "-m", "kiso_htcondor", "ssh", "all", "--all"]


@pytest.fixture
def servers(tmp_path, monkeypatch):
    (tmp_path / ".ssh").mkdir()
    new_key(tmp_path / ".ssh/id_ed25519")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    monkeypatch.chdir(tmp_path)
    with contextlib.ExitStack() as stack:
        made = [stack.enter_context(contextlib.closing(SshServer(tmp_path / n))) for n in "ab"]
        hosts = [f"Host {s.folder.name}\nHostName 127.0.0.1\nPort {s.port}\n" for s in made]
        (tmp_path / ".ssh/config").write_text("".join(hosts))
        machines = [{"labels": [name, "all"], "address": name} for name in "ab"]
        kinds = {"central-manager": "a", "submit": "a", "execute": "b"}
        document = {
            "sites": [{"kind": "ssh", "resources": {"machines": machines}}],
            "deployment": {"htcondor": [{"kind": k, "labels": [v]} for k, v in kinds.items()]},
        }
        (tmp_path / "experiment.yml").write_text(json.dumps(document))
        yield made


def everywhere(*words, stdin=""):
    done = subprocess.run([*COMMAND, *words], input=stdin, capture_output=True, text=True)
    return done.returncode, sorted(done.stdout.splitlines()), done.stderr


def test_every_node_gets_the_input_and_each_line_names_its_node(servers):
    script = 'printf "%s" "${HOME##*/}"; echo oops >&2; [ "${HOME##*/}" = a ] || exit 7'
    status, lines, errors = everywhere("--", "sh", stdin=script)
    assert (status, lines) == (7, ["a-1: a", "b-1: b"])
    assert {"a-1: oops", "b-1: oops", "b-1: exit status 7"} <= set(errors.splitlines())


def test_a_node_that_is_gone_stops_no_other(servers):
    servers[0].close()
    status, lines, errors = everywhere("--", "echo", "two  spaces")
    assert (status, lines) == (255, ["b-1: two  spaces"])
    assert "a-1: exit status 255" in errors


def test_a_command_is_needed(servers):
    assert everywhere()[0] == 2
    with pytest.raises(InputError, match="empty"):
        Deployment().ssh("all", "")


def test_lines_come_as_they_are_written_and_ctrl_c_ends_it(servers):
    command = [*COMMAND, "--", "echo started; sleep 600"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        assert all(process.stdout.readline().endswith("started\n") for _ in servers)
        os.kill(process.pid, signal.SIGTERM)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130


def test_python_gets_each_nodes_output(servers):
    big = "x" * 300_000
    result = Deployment().ssh("all", ["sh", "-c", "cat; exit 3"], all=True, stdin=big)
    assert [(n.name, n.exit_code, n.stdout) for n in result.nodes] == [
        ("a-1", 3, big),
        ("b-1", 3, big),
    ]
    assert [node.name for node in Deployment().ssh("all", "true", stdin=big).nodes] == ["a-1"]


def test_calls_leave_nothing_open_in_a_program_that_goes_on(servers):
    script = """
import os
from kiso_htcondor import Deployment
for _ in range(3):
    Deployment().status(), Deployment().ssh("all", "true", all=True)
    print(len(os.listdir("/dev/fd")))
"""
    first, *later = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert later == [first, first]
