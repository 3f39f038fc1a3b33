"""In a large pool, nodes install while they wait for their turn with Ansible.

Installing takes a node minutes and the laptop nothing, but it would hold one of Ansible's few
workers. So the command that Ansible makes for one node is also started, detached, on those whose
variables are the same. When such a node's own task comes, it collects the outcome.
"""

from __future__ import annotations

import contextlib
import json
import secrets
import shlex
import threading
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait

from kiso_htcondor.apply.work import Work, ordered
from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.model.login import SshLogin
from kiso_htcondor.model.steps import Step
from kiso_htcondor.remote.connect import Connections

FOLDER = "/run/kiso-htcondor-install"
_STARTS_AT_ONCE = 16  # beside Ansible's workers, within 256 open files
_START = """folder={folder}
mkdir -m 700 "$folder" && cat >"$folder/input" || exit
[ "$(wc -c <"$folder/input")" -eq {size} ] && exec 9>"$folder/lock" && flock 9 || exit
setsid sh -c '
  sh -c "$2" <"$1/input" >"$1/output" 2>"$1/errors" 9>&-
  echo $? >"$1/status"; rm "$1/input"' sh "$folder" {command} </dev/null >/dev/null 2>&1 &
"""
# Without a status it never began, or was killed, as by a restart. Then the task runs as usual.
_COLLECT = """folder={folder}
[ ! -e "$folder/lock" ] || flock "$folder/lock" true
status=$(cat "$folder/status" 2>/dev/null)
[ -z "$status" ] || {{ cat "$folder/output"; grep -v '^progress: ' "$folder/errors" >&2; }}
rm -rf "$folder"
[ -z "$status" ] || exit "$status"
{command}
"""


class AsyncInstalls:
    def __init__(
        self, work: Sequence[Work], workers: int, connections: Connections, progress: Progress
    ) -> None:
        self._connections, self._progress = connections, progress
        self._folder = shlex.quote(f"{FOLDER}.{secrets.token_hex(8)}")
        self._lock = threading.Lock()
        self._threads = ThreadPoolExecutor(_STARTS_AT_ONCE)
        self._tasks: dict[str, tuple[str, bytes]] = {}  # command and input, by signature
        self._ready: defaultdict[str, list[Work]] = defaultdict(list)  # by signature
        self._started: dict[str, Future[None]] = {}

        # One of each signature goes first, since the others wait for its command.
        firsts = {
            _signature(each): each.node.name for each in reversed(work) if _may_start_early(each)
        }
        leading = set(firsts.values()) if len(work) > workers else set()
        self.order = sorted(work, key=lambda each: each.node.name not in leading)
        self._waiting = {
            each.node.name: each for each in self.order[workers:] if _may_start_early(each)
        }
        for each in list(self._waiting.values()):
            self.note_done(each, set())

    def note_done(self, work: Work, done: set[Step]) -> None:
        with self._lock:
            left = ordered(work.steps.keys() - done)
            if work.node.name in self._waiting and left[:1] == [Step.INSTALL]:
                self._ready[_signature(work)].append(work)
                self._start_ready(_signature(work))

    def command_for(self, work: Work, command: str, stdin: bytes) -> str:
        """Take a node's task of installing, and return what to run in its place."""
        with self._lock:
            self._waiting.pop(work.node.name, None)
            start = self._started.pop(work.node.name, None)
            self._tasks.setdefault(_signature(work), (command, stdin))
            self._start_ready(_signature(work))
        if start is None or start.cancel():
            return command
        wait([start])
        return _COLLECT.format(folder=self._folder, command=command)

    def close(self) -> None:
        with self._lock:
            self._waiting.clear()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _start_ready(self, signature: str) -> None:
        if task := self._tasks.get(signature):
            for work in self._ready.pop(signature, ()):
                if self._waiting.pop(work.node.name, None):
                    self._started[work.node.name] = self._threads.submit(self._start, work, *task)

    def _start(self, work: Work, command: str, stdin: bytes) -> None:
        script = _START.format(folder=self._folder, size=len(stdin), command=shlex.quote(command))
        with contextlib.suppress(StepError):  # the node's own task meets it again, and tells
            if self._connections.host(work.node).run(script, stdin=stdin).status == 0:
                self._progress.step(work.node.name, Step.INSTALL.doing)


def _may_start_early(work: Work) -> bool:
    """Not a node that is emptied or stopped first: its daemons are not to wait long to return."""
    first = ordered(work.steps.keys() - {Step.HOST_NAME})[:1]
    return first == [Step.INSTALL] and isinstance(work.node.login, SshLogin)


def _signature(work: Work) -> str:
    return json.dumps([work.python, work.steps[Step.INSTALL]], sort_keys=True)
