"""Running commands as root over one SSH connection."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

import paramiko

from kiso_htcondor.errors import StepError, UnreachableError
from kiso_htcondor.login import SshLogin
from kiso_htcondor.remote.channel import Result
from kiso_htcondor.remote.ssh_transport import Dialer

# Printed once root's shell runs: what comes before it is a login script's chatter.
_STARTED = b"--kiso-htcondor--\n"
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# The command is the first line of input, so that no login shell (csh, fish) has to parse it.
_RUN_AS_ROOT = (
    'sh -c \'IFS= read -r c; set -- env SSH_CONNECTION="$SSH_CONNECTION" '
    'sh -c "$(printf %b "$c")"; [ "$(id -u)" = 0 ] || set -- sudo -n "$@"; exec "$@"\''
)
_LOST = (OSError, EOFError, paramiko.SSHException)


class SshChannel:
    def __init__(self, login: SshLogin, dialer: Dialer) -> None:
        self._login = login
        self._dialer = dialer
        self._transport: paramiko.Transport | None = None
        self._connecting = threading.Lock()

    def run(
        self,
        command: str,
        *,
        stdin: bytes = b"",
        timeout: float = 60,
        on_stderr_line: Callable[[str], None] | None = None,
    ) -> Result:
        with self.session(command, timeout) as session:
            try:
                session.sendall(stdin)
                session.shutdown_write()
            except OSError:
                pass  # it ended without reading; its status and output say why
            stdout, stderr = _collect(session, time.monotonic() + timeout, on_stderr_line)
            status = session.recv_exit_status()
            if status == -1 and not session.get_transport().is_active():
                raise EOFError
        _, started, stdout = stdout.partition(_STARTED)
        if not started:
            raise StepError(
                "the login cannot run commands as root",
                "Log in as root, or give the user sudo without a password: "
                "`USER ALL=(ALL) NOPASSWD: ALL` in a file in /etc/sudoers.d.",
                stderr.decode(errors="replace"),
            )
        return Result(status, stdout, stderr)

    @contextlib.contextmanager
    def session(self, command: str, timeout: float) -> Iterator[paramiko.Channel]:
        """Start a command, and leave its input and output to the caller."""
        script = f"printf '%s' '{_STARTED.decode()}'; export PATH={_PATH} LC_ALL=C; cd /\n{command}"
        line = script.replace("\\", "\\\\").replace("\n", "\\n") + "\n"
        try:
            with self._connected().open_session(timeout=30) as session:
                session.settimeout(timeout)
                session.exec_command(_RUN_AS_ROOT)
                session.sendall(line.encode())
                yield session
        except TimeoutError as error:
            raise StepError(
                f"a command did not finish within {timeout:.0f} s",
                "Check the node's load and disk, then run `up` again.",
            ) from error
        except _LOST as error:
            self.close()
            raise UnreachableError(
                "the SSH connection was lost",
                "Check that the machine is still running, then run `up` again.",
                str(error),
            ) from error

    def close(self) -> None:
        if self._transport:
            self._transport.close()

    def _connected(self) -> paramiko.Transport:
        with self._connecting:
            if self._transport is None or not self._transport.is_active():
                self._transport = self._dialer.open(self._login)
            return self._transport


def _collect(
    session: paramiko.Channel, deadline: float, on_stderr_line: Callable[[str], None] | None
) -> tuple[bytes, bytes]:
    errors: list[bytes] = []

    def read_errors() -> None:
        with contextlib.suppress(TimeoutError):
            for line in session.makefile_stderr("rb"):
                errors.append(line)
                if on_stderr_line:
                    on_stderr_line(errors[-1].decode(errors="replace").rstrip())

    reader = threading.Thread(target=read_errors, daemon=True)
    reader.start()
    output = bytearray()
    while chunk := session.recv(1 << 16):
        output += chunk
        if time.monotonic() > deadline:
            raise TimeoutError
    reader.join()
    return bytes(output), b"".join(errors)
