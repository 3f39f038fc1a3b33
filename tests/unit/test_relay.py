"""The relay over its real socket, asked as Ansible's plugins ask it."""

import socket
import tempfile
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from kiso_htcondor.apply.relay import Relay
from kiso_htcondor.apply.wire import SOCKET_VARIABLE, ask_engine, decode, encode
from kiso_htcondor.apply.work import Work
from kiso_htcondor.base import laptop
from kiso_htcondor.base.errors import UnreachableError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.model.steps import Step
from kiso_htcondor.remote.channel import Result
from tests.stand_ins.nodes import make_node

STEPS = {
    Step.START: {"htcondor_service_state": "started"},
    Step.DRAIN: {"htcondor_service_state": "drained", "htcondor_service_drain_timeout": 7200},
}


def reverse(command, *, stdin, timeout, on_stderr_line):
    if command == "vanish":
        raise UnreachableError("it is gone", "Find it.")
    assert timeout > 7200
    on_stderr_line("progress: half way")
    on_stderr_line("a secret")
    return Result(3, stdin[::-1], b"\xff")


@pytest.fixture
def outcomes(monkeypatch):
    work = [Work(make_node(name, "ssh", "127.0.0.1"), "/bin/py", STEPS) for name in "ab"]
    connections = SimpleNamespace(host=lambda _: SimpleNamespace(run=reverse))
    relay = Relay(work, connections, Progress())
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir=laptop.SOCKETS_FOLDER))
        server = stack.enter_context(socket.create_server(f"{folder}/relay", family=socket.AF_UNIX))
        stack.enter_context(relay.answering(server))
        monkeypatch.setenv(SOCKET_VARIABLE, f"{folder}/relay")
        yield relay.outcomes


def play(node, step, failed=False, **result):
    ask_engine("started", node=node, step=step)
    ask_engine("ended", node=node, failed=failed, result=result)


def test_steps_of_one_role_each_keep_their_own_state(outcomes):
    variables = ask_engine("inventory")["a"]

    assert (variables["DRAIN"], variables["START"]) == ("drained", "started")
    assert variables["ansible_python_interpreter"] == "/bin/py"


def test_bytes_pass_whole_and_only_progress_is_shown(outcomes, capsys):
    reply = ask_engine("run", node="a", command="c", stdin=encode(b"\0\n\xfe"))

    assert reply["status"] == 3
    assert (decode(reply["stdout"]), decode(reply["stderr"])) == (b"\xfe\n\0", b"\xff")
    assert capsys.readouterr().err.partition("] ")[2] == "a: half way\n"


def test_a_node_is_finished_only_after_its_last_step(outcomes):
    play("a", "DRAIN")
    play("b", "DRAIN")
    play("b", "START")

    assert (outcomes["a"].finished, outcomes["b"].finished) == (False, True)


def test_a_lost_node_keeps_its_first_cause_and_harms_no_other(outcomes):
    assert "it is gone" in ask_engine("run", node="a", command="vanish", stdin="")["error"]
    play("a", "DRAIN", failed=True, msg="Ansible's wording")

    assert (outcomes["a"].error.cause, outcomes["b"].error) == ("it is gone", None)


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (
            {"code": "any", "msg": "a role's cause", "fix": "Its fix.", "evidence": ""},
            "a role's cause",
        ),
        ({"module_stderr": "OSError: No space left on device"}, "the disk is full"),
        ({"msg": "MODULE FAILURE"}, "a task failed while starting HTCondor"),
    ],
)
def test_a_failed_task_is_explained(outcomes, result, cause):
    play("a", "START", failed=True, **result)

    assert outcomes["a"].error.cause == cause
