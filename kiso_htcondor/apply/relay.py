"""The engine's end of the socket: serves Ansible its inventory and connections, and listens.

So every node needs one login, whatever its testbed, under one rule for host keys.
"""

from __future__ import annotations

import contextlib
import json
import socket
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import yaml

from kiso_htcondor import bundled
from kiso_htcondor.apply.async_install import AsyncInstalls
from kiso_htcondor.apply.failures import explain
from kiso_htcondor.apply.wire import decode, encode
from kiso_htcondor.apply.work import Work, ordered
from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.progress import DONE, FAILED, Progress
from kiso_htcondor.model.steps import Step
from kiso_htcondor.remote.connect import NODES_AT_ONCE, Connections

_TASK_SECONDS = 3600  # a task may wait for a package lock, then for a slow mirror


@dataclass
class Outcome:
    step: Step | None = None  # the last that began
    done: set[Step] = field(default_factory=set)
    finished: bool = False
    error: StepError | None = None
    rejected: tuple[str, int] | None = None  # a configuration file and line


class Relay:
    def __init__(self, work: Sequence[Work], connections: Connections, progress: Progress) -> None:
        self._installs = AsyncInstalls(work, min(len(work), NODES_AT_ONCE), connections, progress)
        self._work = {each.node.name: each for each in self._installs.order}
        self._connections, self._progress = connections, progress
        self.outcomes = {name: Outcome() for name in self._work}

    @contextlib.contextmanager
    def answering(self, server: socket.socket) -> Iterator[None]:
        threading.Thread(target=self._accept, args=[server], daemon=True).start()
        try:
            yield
        finally:
            self._installs.close()
            with contextlib.suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)

    def _accept(self, server: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(
                    target=self._answer, args=[server.accept()[0]], daemon=True
                ).start()

    def _answer(self, connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as stream, contextlib.suppress(ConnectionError):
            if line := stream.readline():
                details = json.loads(line)
                handler = getattr(self, "_on_" + details.pop("request"))
                connection.sendall(json.dumps(handler(**details)).encode())

    def _on_inventory(self) -> dict[str, dict[str, Any]]:
        return {name: _host_variables(work) for name, work in self._work.items()}

    def _on_run(self, node: str, command: str, stdin: str) -> dict[str, Any]:
        def show(line: str) -> None:
            if line.startswith("progress: "):
                self._progress.step(node, line.removeprefix("progress: "))

        work = self._work[node]
        drain = work.steps.get(Step.DRAIN, {}).get("htcondor_service_drain_timeout", 0)
        module = decode(stdin)
        if module and self.outcomes[node].step is Step.INSTALL:
            command = self._installs.command_for(work, command, module)
        try:
            result = self._connections.host(work.node).run(
                command, stdin=module, timeout=_TASK_SECONDS + drain, on_stderr_line=show
            )
        except StepError as error:
            self.outcomes[node].error = error
            return {"error": str(error)}
        return {
            "status": result.status,
            "stdout": encode(result.stdout),
            "stderr": encode(result.stderr),
        }

    def _on_started(self, node: str, step: str) -> None:
        if Step[step] in self._work[node].steps:
            self.outcomes[node].step = Step[step]
            self._progress.step(node, Step[step].doing)

    def _on_ended(self, node: str, failed: bool, result: Mapping[str, Any]) -> None:
        outcome = self.outcomes[node]
        if outcome.step and not failed:
            outcome.done.add(outcome.step)
            self._installs.note_done(self._work[node], outcome.done)
        outcome.finished = outcome.step is ordered(self._work[node].steps)[-1]
        for note in result.get("notes", ()):
            self._progress.warn(f"{node}: {note}")
        if failed:
            outcome.error = outcome.error or explain(outcome.step, result)
            if result.get("code") == "config_rejected":
                outcome.rejected = result["data"]["file"], result["data"]["line"]
            self._progress.step(node, FAILED)
        elif outcome.finished:
            self._progress.step(node, DONE)


def _host_variables(work: Work) -> dict[str, Any]:
    variables: dict[str, Any] = {"ansible_python_interpreter": work.python}
    for step in work.steps:
        variables.update(_defaults(step.role))
    for step, role_variables in work.steps.items():
        variables.update(role_variables)
        # One role serves several steps, each with a state of its own.
        variables[step.name] = role_variables.get("htcondor_service_state", True)
    return variables


@cache
def _defaults(role: str) -> dict[str, Any]:
    return dict(yaml.safe_load((bundled.ROLES / role / "defaults/main.yml").read_bytes()))
