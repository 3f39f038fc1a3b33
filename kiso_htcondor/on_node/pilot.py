"""A sweep's job. It asks the dispatcher for tasks, runs them in turn, and sends what they make."""

from __future__ import annotations

import contextlib
import json
import os
import re
import select
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import time
from collections import deque
from pathlib import Path
from typing import IO, Any

from kiso_htcondor.on_node.job_ad import parse_ad
from kiso_htcondor.on_node.mailbox import MESSAGE_BYTES, Mailbox
from kiso_htcondor.on_node.task_sandbox import TaskSandbox

PLAN_FILE = "plan.json"
STREAMS = ("stdout", "stderr")
_KEEP_SECONDS = 3  # after which the tasks that it has yet to start go to other slots


class Pilot:
    def __init__(self, plan: dict[str, Any], sandbox: TaskSandbox, mailbox: Mailbox) -> None:
        self._plan, self._sandbox, self._mailbox = plan, sandbox, mailbox
        self._start = os.path.normpath(f"{sandbox.top}/{plan['start']}")
        self._within = f"{plan['start']}/" if plan["start"] != "." else ""
        self._batch: deque[tuple[int, list[str]]] = deque()
        self._batch_began = self._clock_offset = 0.0
        self._is_stopped, self._has_python = False, bool(shutil.which("python"))
        self._signals, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, self._stop)
        os.environ["PWD"] = self._start

    def work(self) -> None:
        while not self._is_stopped:
            answer = self._mailbox.ask(lambda: self._is_stopped)
            if not answer or not answer["tasks"]:
                break
            self._batch, self._batch_began = deque(answer["tasks"]), time.monotonic()
            self._clock_offset = self._clock_offset or answer["time"] - self._batch_began
            while self._batch and not self._is_stopped:
                self._run(*self._batch.popleft())
                self._keep_up()
        self._mailbox.send()

    def _stop(self, *_: object) -> None:
        self._is_stopped = True

    def _now(self) -> float:
        """By the submit node's clock."""
        return round(time.monotonic() + self._clock_offset, 4)

    def _keep_up(self) -> float:
        if self._batch and time.monotonic() - self._batch_began > _KEEP_SECONDS:
            self._mailbox.post("return", [task for task, _ in self._batch])
            self._batch.clear()
        return self._mailbox.send_if_due()

    def _run(self, task: int, words: list[str]) -> None:
        self._mailbox.post("start", task, self._now())
        words = [word.replace(self._plan["top"], self._sandbox.top) for word in words]
        if words[0] == "python" and not self._has_python:
            words[0] = "python3"
        scratch = Path(self._sandbox.top).parent
        with tempfile.TemporaryFile(buffering=0, dir=scratch) as out:  # noqa: SIM117 (Python 3.7)
            with tempfile.TemporaryFile(buffering=0, dir=scratch) as error:
                streams, sent = (out, error), [0, 0]
                ending = self._execute(task, words, streams, sent)
                ending["ended"] = self._now()
                self._post_streams(task, streams, sent)
        if not self._is_stopped or ending.get("exit_code") == 0:
            ending["links"] = self._post_files(task)
            self._mailbox.post("end", task, ending)
            self._sandbox.restore()

    def _execute(
        self, task: int, words: list[str], streams: tuple[IO[bytes], IO[bytes]], sent: list[int]
    ) -> dict[str, Any]:
        try:
            process = subprocess.Popen(
                words,
                0,
                None,
                subprocess.DEVNULL,
                *streams,
                cwd=self._start,
                start_new_session=True,
            )
        except OSError as error:
            streams[1].write(os.fsencode(f"{words[0]}: {error.strerror}\n"))
            return {"exit_code": 127 if isinstance(error, FileNotFoundError) else 126}
        began = shown = time.monotonic()
        deadline, is_late = began + (self._plan["timeout"] or float("inf")), False
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            now = time.monotonic()
            is_late = now >= deadline
            if is_late or self._is_stopped:
                break
            if now - shown >= 1:
                shown = now
                self._post_streams(task, streams, sent)
            if select.select([self._signals], [], [], min(self._keep_up(), deadline - now))[0]:
                os.read(self._signals, 4096)
        # What it has left running would write among the next task's files.
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        return {
            "exit_code": os.WEXITSTATUS(status) if os.WIFEXITED(status) else None,
            "signal": os.WTERMSIG(status) if os.WIFSIGNALED(status) else None,
            "timeout": self._plan["timeout"] if is_late else None,
            "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 4),
            "memory_mb": -(-usage.ru_maxrss // 1024),
        }

    def _post_streams(self, task: int, streams: tuple[IO[bytes], ...], sent: list[int]) -> None:
        """No more than they hold now, or a task that prints without end would never be stopped."""
        for number, stream in enumerate(streams):
            for start in range(sent[number], os.fstat(stream.fileno()).st_size, MESSAGE_BYTES):
                block = os.pread(stream.fileno(), MESSAGE_BYTES, start)
                self._mailbox.post("file", task, STREAMS[number], 0o644, data=block)
                sent[number] = start + len(block)

    def _post_files(self, task: int) -> dict[str, str]:
        """Return the links to folders. A link to a file stands for the file."""
        links = {}
        for inner, status in self._sandbox.changes():
            path, name = Path(self._sandbox.top, inner), self._result_name(inner)
            if stat.S_ISDIR(status.st_mode):
                self._mailbox.post("folder", task, name)
            elif path.is_file():
                if stat.S_ISREG(status.st_mode) and not status.st_mode & 0o400:
                    path.chmod(0o600)
                self._post_file(task, name, path)
            elif path.is_dir():
                links[name] = os.path.relpath(path.resolve(), path.parent)
        return links

    def _post_file(self, task: int, name: str, path: Path) -> None:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            for _ in range(0, status.st_size or 1, MESSAGE_BYTES):
                self._mailbox.post(
                    "file", task, name, status.st_mode, data=file.read(MESSAGE_BYTES)
                )

    def _result_name(self, inner: str) -> str:
        if not inner.startswith(self._within):
            return f"outside/{inner}"
        first, slash, rest = inner[len(self._within) :].partition("/")
        return first + ".written" * (first in STREAMS) + slash + rest


def main() -> None:
    plan, scratch = json.loads(Path(PLAN_FILE).read_text()), Path.cwd()
    text = os.fsdecode(Path(os.environ["_CONDOR_JOB_AD"]).read_bytes())
    ad = parse_ad(text, re.compile(r"(?m)^(ClusterId|ProcId) = (.*)"))
    os.environ.setdefault("PYTHONUNBUFFERED", "1")
    os.environ.setdefault("LANG", "C.UTF-8")
    os.environ.setdefault("PATH", "/usr/local/bin:/usr/bin:/bin")
    if not os.access(os.environ.get("HOME", ""), os.W_OK):
        os.environ["HOME"] = tempfile.mkdtemp(dir=scratch)
    sandbox = TaskSandbox(f"{scratch}/project", plan["top"], plan["scripts"])
    try:
        mailbox = Mailbox(f"{plan['mailboxes']}/{ad['ClusterId']}.{ad['ProcId']}")
    except FileExistsError:  # it was evicted, and other jobs have its tasks
        return
    Pilot(plan, sandbox, mailbox).work()


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as failure:
        sys.exit(f"the files of its tasks cannot be unpacked or sent back: {failure}")
