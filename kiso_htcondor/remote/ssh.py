"""Running commands as root, each as a session of the node's one SSH connection."""

from __future__ import annotations

import contextlib
import re
import selectors
import shlex
import socket
import threading
import time
from collections.abc import Callable, Iterator

from kiso_htcondor.base import laptop
from kiso_htcondor.base.errors import StepError, UnreachableError
from kiso_htcondor.model.login import SshLogin
from kiso_htcondor.remote.channel import Result, tell_lines
from kiso_htcondor.remote.ssh_config import login_failed
from kiso_htcondor.remote.ssh_master import Dialer, Master

# Printed once root's shell runs: what comes before it is a login script's chatter.
_STARTED = "--kiso-htcondor--"
# Printed with the status, as ssh's own 255 may be the command's or mean that there was none.
_ENDED = "--kiso-htcondor-ended-"
_ENDING = re.compile(_ENDED.encode() + rb"(\d+)\n")
_ENDING_BYTES = 64
_PIECE_BYTES = 1 << 18
STALL_SECONDS = 120
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# The command is the first line of input, so that no login shell (csh, fish) has to parse it.
_RUN_AS_ROOT = (
    'sh -c \'IFS= read -r c; set -- env SSH_CONNECTION="$SSH_CONNECTION" '
    'sh -c "$(printf %b "$c")"; [ "$(id -u)" = 0 ] || set -- sudo -n "$@"; exec "$@"\''
)
_SESSIONS_AT_ONCE = 8  # sshd's MaxSessions is 10 by default, and it frees a session a moment late
_FAILURE_AHEAD_SECONDS = 5  # a command that comes later, as after a wait for a lock, tries anew


class SshChannel:
    def __init__(self, login: SshLogin, dialer: Dialer) -> None:
        self._login = login
        self._dialer = dialer
        self._master: Master | None = None
        self._connecting = threading.Lock()
        self._failure_ahead: tuple[StepError, float] | None = None
        self._sessions = threading.Semaphore(_SESSIONS_AT_ONCE)

    def run(
        self,
        command: str,
        *,
        stdin: bytes = b"",
        timeout: float = 60,
        on_stderr_line: Callable[[str], None] | None = None,
    ) -> Result:
        with self.session(command, on_stderr_line) as session:
            session.send(stdin)
            return session.finish(timeout)

    @contextlib.contextmanager
    def session(
        self, command: str, on_stderr_line: Callable[[str], None] | None = None
    ) -> Iterator[Session]:
        """Start a command, and leave its input and output to the caller."""
        script = (
            f"echo {_STARTED}; export PATH={_PATH} LC_ALL=C; cd /\n"
            f"sh -c {shlex.quote(command)}; echo {_ENDED}$?"
        )
        line = script.replace("\\", "\\\\").replace("\n", "\\n") + "\n"
        master, answer_seconds = self._connected(), 4 * self._dialer.connect_seconds
        with (
            self._sessions,
            contextlib.closing(Session(master, answer_seconds, on_stderr_line)) as session,
        ):
            session.send(line.encode())
            yield session

    def log_in_ahead(self) -> None:
        """Return at once. The first command waits for this login, and gets its failure."""

        def log_in() -> None:
            try:
                self._master = self._dialer.open(self._login)
            except StepError as error:
                self._failure_ahead = error, time.monotonic()
            finally:
                self._connecting.release()

        if self._master is None and self._connecting.acquire(blocking=False):
            threading.Thread(target=log_in, daemon=True).start()

    def close(self) -> None:
        if self._master:
            self._master.close()

    def _connected(self) -> Master:
        with self._connecting:
            failure, self._failure_ahead = self._failure_ahead, None
            if failure and time.monotonic() < failure[1] + _FAILURE_AHEAD_SECONDS:
                raise failure[0]
            if self._master is None or not self._master.logged_in:
                self.close()
                self._master = self._dialer.open(self._login)
            return self._master


class Session:
    """`answer_seconds` is for what a node does at once: starting a command, and closing it."""

    def __init__(
        self, master: Master, answer_seconds: float, on_stderr_line: Callable[[str], None] | None
    ) -> None:
        self._master, self._answer_seconds = master, answer_seconds
        self._on_stderr_line = on_stderr_line
        self._unsent = memoryview(b"")
        self._stdout, self._stderr = bytearray(), bytearray()
        self._told = 0  # bytes of standard error
        self._started = self._no_more_input = self.hung_up = False
        self._stream, their_stream = socket.socketpair()
        self._errors, their_errors = socket.socketpair()
        with their_stream, their_errors:
            self._process = laptop.start(
                *(*master.client(), _RUN_AS_ROOT),
                stdin=their_stream,
                stdout=their_stream,
                stderr=their_errors,
            )
        self._stream.setblocking(False)
        self._open = {self._stream: self._stdout, self._errors: self._stderr}

    def send(self, data: bytes) -> None:
        """Queue input, which goes out while we wait for output."""
        self._unsent = memoryview(bytes(self._unsent) + data if self._unsent else data)

    def write(self, data: bytes) -> None:
        """Return once the data has gone out."""
        self.send(data)
        self._transfer(until=lambda: not self._unsent)
        if self._stream not in self._open:
            self.finish(STALL_SECONDS)  # raises, unless the command itself has ended

    def read(self, size: int) -> bytes:
        self._no_more_input = True
        self._await_start(STALL_SECONDS)
        # The last bytes may be the start of the status, so they wait for more, or for the end.
        self._transfer(until=lambda: len(self._stdout) > _ENDING_BYTES)
        end = len(self._stdout) - _ENDING_BYTES
        if self._stream not in self._open:
            if not (ending := _ENDING.search(self._stdout, max(end, 0))):
                raise self._cut_short()
            end = ending.start()
        data = bytes(memoryview(self._stdout)[: min(size, end)])
        del self._stdout[: len(data)]
        return data

    def read_line(self, timeout: float) -> str:
        """Return the next line of output; an empty one if the command has ended."""
        self._await_start(timeout)
        if not self._wait(lambda: b"\n" in self._stdout, timeout):
            raise _overdue(f"a command gave no answer within {timeout:.0f} s")
        line, ended, self._stdout[:] = self._stdout.partition(b"\n")
        if not ended:
            raise self._cut_short()
        return "" if _ENDED.encode() in line else line.decode(errors="replace")

    def stays_silent(self, seconds: float) -> bool:
        """Return True after that time, or False as soon as the command speaks or ends."""
        return not self._wait(lambda: bool(self._stdout) or self._stream not in self._open, seconds)

    def ignore_stderr(self) -> None:
        """Spare an open file, in a session that lasts."""
        self._open.pop(self._errors, None)
        self._errors.close()

    def hang_up(self) -> None:
        """End the command's input, and wake the thread that waits for it. Any thread may."""
        self.hung_up = True
        with contextlib.suppress(OSError):
            self._stream.shutdown(socket.SHUT_RDWR)

    def finish(self, timeout: float) -> Result:
        self._no_more_input = True
        self._await_start(timeout)
        if not self._wait(lambda: bool(_ENDING.search(self._stdout[-_ENDING_BYTES:])), timeout):
            raise _overdue(f"a command did not finish within {timeout:.0f} s")
        if not self._wait(lambda: False, min(timeout, self._answer_seconds)):
            raise _overdue("a command ended, but SSH did not close its session")
        output, marker, rest = self._stdout.rpartition(_ENDED.encode())
        if not (ending := _ENDING.match(marker + rest)):
            raise self._cut_short()
        return Result(int(ending[1]), bytes(output), bytes(self._stderr))

    @property
    def complaint(self) -> str:
        return self._stderr[-2000:].decode(errors="replace")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._stream.close()
        self._errors.close()

    def _await_start(self, timeout: float) -> None:
        if self._started:
            return
        marker, seconds = f"{_STARTED}\n".encode(), min(timeout, self._answer_seconds)
        if not self._wait(lambda: marker in self._stdout, seconds):
            raise StepError(
                f"SSH logs in, but no command starts within {seconds:.0f} s",
                "Check the node's load and disk, and that no login script waits for input.",
                self.complaint,
                code="command_failed",
            )
        if marker not in self._stdout:
            raise self._cut_short()
        del self._stdout[: self._stdout.index(marker) + len(marker)]
        self._started = True

    def _transfer(self, until: Callable[[], bool]) -> None:
        if not self._wait(until, STALL_SECONDS):
            cause = f"a transfer made no progress for {STALL_SECONDS} s"
            fix = "Check the network, and the node's load and disk."
            raise StepError(cause, fix, code="command_failed")

    def _wait(self, done: Callable[[], bool], seconds: float) -> bool:
        """Move data until `done` or the session's end. Return False if time ran out first."""
        deadline = time.monotonic() + seconds
        while self._open and not done():
            if (left := deadline - time.monotonic()) <= 0:
                return False
            with selectors.PollSelector() as selector:
                for stream in self._open:
                    writing = stream is self._stream and self._write()
                    events = selectors.EVENT_WRITE if writing else 0
                    selector.register(stream, selectors.EVENT_READ | events, stream)
                for key, events in selector.select(0 if done() else left):
                    if events & selectors.EVENT_READ:
                        self._read(key.data)
        return True

    def _write(self) -> bool:
        """Send what fits, and return whether more is left."""
        try:
            if self._unsent:
                self._unsent = self._unsent[self._stream.send(self._unsent[:_PIECE_BYTES]) :]
            if self._no_more_input and not self._unsent:
                self._stream.shutdown(socket.SHUT_WR)
        except BlockingIOError:
            pass
        except OSError:  # it ended without reading; its status and output say why
            self._unsent = memoryview(b"")
        return bool(self._unsent)

    def _read(self, stream: socket.socket) -> None:
        try:
            data = stream.recv(_PIECE_BYTES)
        except BlockingIOError:
            return
        except ConnectionError:
            data = b""
        self._open[stream] += data
        if not data:
            del self._open[stream]
        if stream is self._errors and self._on_stderr_line:
            self._told = tell_lines(self._on_stderr_line, self._stderr, self._told, ended=not data)

    def _cut_short(self) -> StepError:
        # A master that is going down closes its sessions first, but answers no further request.
        *ssh, _, host = self._master.client()
        if laptop.run(*ssh, "-O", "check", host, timeout=10, check=False).returncode:
            return UnreachableError(
                "the SSH connection was lost",
                "Check that the machine is still running, then try again.",
                "\n".join(self._master.said.splitlines()[-1:]),
            )
        if "Session open refused" in self.complaint:
            fix = "Raise `MaxSessions` in the node's sshd_config to 10, its default."
            return StepError("sshd refused one more session", fix, code="command_failed")
        if not self._started and "sudo" in self.complaint:
            return login_failed(
                "the login cannot run commands as root",
                "Log in as root, or give the user sudo without a password: "
                "`USER ALL=(ALL) NOPASSWD: ALL` in a file in /etc/sudoers.d.",
                self.complaint,
            )
        if not self._started:
            return login_failed(
                "the login's shell ended before it ran a command",
                "Check the site's `user`, and that `ssh` to the node gives that user a shell.",
                self.complaint + self._stdout[-500:].decode(errors="replace"),
            )
        return StepError(
            "the node's shell ended in the middle of a command",
            "Check the node's memory and system log, then try again.",
            self.complaint,
            code="command_failed",
        )


def _overdue(cause: str) -> StepError:
    fix = "Check the node's load and disk, then try again."
    return StepError(cause, fix, code="command_failed")
