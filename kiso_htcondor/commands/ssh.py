"""`ssh`: a shell or a command on a node, or a command on many."""

from __future__ import annotations

import contextlib
import shlex
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from kiso_htcondor.base import laptop
from kiso_htcondor.base.errors import InputError, Place, PoolError, Problem, StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.base.result import Result
from kiso_htcondor.inventory.existing import awake_nodes_called, existing
from kiso_htcondor.model.experiment import Experiment, Node
from kiso_htcondor.model.login import SshLogin
from kiso_htcondor.remote.connect import Connections, for_each, without_login
from kiso_htcondor.remote.ssh_config import interactive_command
from kiso_htcondor.sites.sites import Sites

_DAY = 86400
_NOT_REACHED = 255  # as `ssh` exits

OnLine = Callable[[str, bool, bytes], None]  # the node's name, whether it is standard error


@dataclass(frozen=True)
class NodeOutput:
    name: str
    exit_code: int
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Outputs(Result):
    nodes: list[NodeOutput]

    @property
    def text(self) -> str:
        return "\n".join(
            f"{node.name}: {line}"
            for node in self.nodes
            for line in [
                *node.stdout.splitlines(),
                *node.stderr.splitlines(),
                *([f"exit status {node.exit_code}"] if node.exit_code else []),
            ]
        )


def find_nodes(experiment: Experiment, sites: Sites, progress: Progress, label: str) -> list[Node]:
    return awake_nodes_called(label, existing(experiment, sites), progress)


def capture(nodes: Sequence[Node], words: Sequence[str], stdin: bytes) -> Outputs:
    written = {node.name: (bytearray(), bytearray()) for node in nodes}
    statuses = run_everywhere(
        nodes, words, stdin, lambda name, is_error, line: written[name][is_error].extend(line)
    )
    return Outputs(
        [
            NodeOutput(name, status, *(each.decode(errors="replace") for each in written[name]))
            for name, status in statuses.items()
        ]
    )


def shell_command(node: Node, words: Sequence[str]) -> list[str]:
    if not isinstance(node.login, SshLogin):
        raise PoolError([without_login(node).about(node)])
    command = interactive_command(node.login, may_prompt=sys.stdin.isatty())
    return [*command, _as_line(words)] if words else command


def run_on_container(node: Node, words: Sequence[str]) -> int:
    if not words:
        message = f"{node.name} is a Chameleon Edge container, which has no interactive shell"
        raise InputError([Problem(node.place, message, "Give a command after `--`.")])
    with contextlib.closing(Connections()) as connections:
        result = connections.host(node).run(_as_line(words), timeout=_DAY)
    sys.stdout.buffer.write(result.stdout)
    sys.stderr.buffer.write(result.stderr)
    return result.status


def run_everywhere(
    nodes: Sequence[Node], words: Sequence[str], stdin: bytes, on_line: OnLine
) -> dict[str, int]:
    """Return each node's exit status. `on_line` hears one line at a time, as they come."""
    if not any(words):
        raise InputError([Problem(Place("command"), "it is empty", "Give a command to run.")])
    line, speaking = _as_line(words), threading.Lock()

    def relay(node: Node, is_error: bool, lines: Iterable[bytes]) -> None:
        for each in lines:
            with speaking:
                on_line(node.name, is_error, each)

    def run(node: Node) -> int:
        if not isinstance(node.login, SshLogin):
            result = connections.host(node).run(line, stdin=stdin, timeout=_DAY)
            relay(node, False, result.stdout.splitlines(keepends=True))
            relay(node, True, result.stderr.splitlines(keepends=True))
            return result.status
        command = [*interactive_command(node.login, may_prompt=False), line]
        pipe = subprocess.PIPE
        process = laptop.start(*command, stdin=pipe, stdout=pipe, stderr=pipe)
        cleanup.callback(_end_if_running, process)
        assert process.stdout and process.stderr  # noqa: PT018
        errors = threading.Thread(target=relay, args=(node, True, process.stderr), daemon=True)
        errors.start()
        threading.Thread(target=_feed, args=(process, stdin), daemon=True).start()
        with process.stdout, process.stderr:
            relay(node, False, process.stdout)
            errors.join()
        return process.wait()

    with contextlib.closing(Connections()) as connections, contextlib.ExitStack() as cleanup:
        outcomes = for_each(nodes, run)
    for node, outcome in outcomes:
        if isinstance(outcome, StepError):
            relay(node, True, [f"{outcome.cause}\n".encode()])
    return {n.name: _NOT_REACHED if isinstance(o, StepError) else o for n, o in outcomes}


def _end_if_running(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        laptop.end(process)


def _feed(process: subprocess.Popen[bytes], stdin: bytes) -> None:
    assert process.stdin
    with contextlib.suppress(BrokenPipeError), process.stdin:
        process.stdin.write(stdin)


def _as_line(words: Sequence[str]) -> str:
    """One word is a line for the node's shell; several keep their boundaries."""
    return words[0] if len(words) == 1 else shlex.join(words)
