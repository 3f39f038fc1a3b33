"""Logging in: one OpenSSH master per host, which sessions and further hops then share."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import tempfile
import threading
import time
import weakref
from collections import defaultdict
from pathlib import Path

from kiso_htcondor.base import laptop
from kiso_htcondor.base.errors import StepError, UnreachableError
from kiso_htcondor.model.login import SshLogin
from kiso_htcondor.remote import ssh_failures
from kiso_htcondor.remote.ssh_config import Route, as_options, resolve
from kiso_htcondor.remote.ssh_failures import JumpHostError

# Nothing is written to this pipe. It ends when we do, even by kill -9, and each guard then
# removes its master's folder and kills its group, proxy commands included.
_LIFELINE, _ = os.pipe()
_GUARDED = 'exec 3<&0; { read -r _ <&3; rm -rf "$0"; kill -s KILL 0; } & exec "$@" 3<&- </dev/null'
_OPTIONS = as_options(
    BatchMode="yes",
    ClearAllForwardings="yes",
    ControlMaster="yes",
    ControlPersist="no",
    LogLevel="VERBOSE",  # newer releases say only there that no greeting came
    PermitLocalCommand="no",
    ServerAliveCountMax=6,
    ServerAliveInterval=15,
)
_NO_DIALOGS = {"SSH_ASKPASS": "false", "SSH_ASKPASS_REQUIRE": "never"}
_TUNNELS_PER_JUMP = 64  # each costs the jump host's master three of its 256 open files
_FAILURE_SECONDS = 1.0

# Each proxy command is one more login at a bastion, whose MaxStartups is 10 by default.
_proxy_logins = threading.Semaphore(8)


class Master:
    def __init__(self, route: Route, options: list[str]) -> None:
        self.route = route
        self.tunnels: weakref.WeakSet[Master] = weakref.WeakSet()
        folder = Path(tempfile.mkdtemp(prefix="kiso-ssh-", dir=laptop.SOCKETS_FOLDER))
        self._socket, self._log = folder / "socket", folder / "log"
        command = route.command("-N", "-S", str(self._socket), *_OPTIONS, *options)
        if route.login.known_hosts:
            Path(route.login.known_hosts).parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with self._log.open("wb") as log:
            self._process = laptop.start(
                *("/bin/sh", "-c", _GUARDED, str(folder), *command),
                stdin=_LIFELINE,
                stdout=log,
                stderr=log,
                env=os.environ | _NO_DIALOGS,
            )
        self.close = weakref.finalize(self, _end, self._process, folder, os.getpid())

    @property
    def running(self) -> bool:
        return self.close.alive and self._process.poll() is None

    @property
    def logged_in(self) -> bool:
        return self.running and self._socket.exists()

    @property
    def said(self) -> str:
        try:
            return self._log.read_text(errors="replace").replace("\r", "")
        except FileNotFoundError:
            return ""

    def client(self) -> list[str]:
        """Return `ssh` for this connection. With the master gone it fails, and dials nobody."""
        options = ["-F", os.devnull, "-S", str(self._socket), *as_options(ProxyCommand="false")]
        return ["ssh", *options, "--", "master"]


def _end(process: subprocess.Popen[bytes], folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # not in a fork, such as Kiso's Ansible makes
        laptop.end(process)
        shutil.rmtree(folder, ignore_errors=True)


class Dialer:
    """Opens connections. Those that go through one jump host share a login there."""

    def __init__(self, connect_seconds: float) -> None:
        self.connect_seconds = connect_seconds
        self._masters: weakref.WeakSet[Master] = weakref.WeakSet()
        self._jumps: defaultdict[SshLogin, list[Master]] = defaultdict(list)
        self._jump_locks: defaultdict[SshLogin, threading.RLock] = defaultdict(threading.RLock)
        self._jump_failures: dict[SshLogin, tuple[StepError, float]] = {}
        self._starting = threading.Lock()
        self._closed = False

    def open(self, login: SshLogin, depth: int = 0) -> Master:
        route = resolve(login, depth)
        # A proxy command has a login of its own to make first.
        seconds = self.connect_seconds * (2 if route.has_proxy_command else 1)
        options = as_options(ConnectTimeout=max(1, round(seconds)))
        if route.jump:
            with self._jump_locks[route.jump]:
                jump = self._jump(route.jump, depth + 1)
                master = self._start(route, [*options, *route.through(jump.client())])
                jump.tunnels.add(master)
            return _await_login(master, seconds)
        with _proxy_logins if route.has_proxy_command else contextlib.nullcontext():
            return _await_login(self._start(route, options), seconds)

    def close(self) -> None:
        with self._starting:
            self._closed = True
        for master in list(self._masters):
            master.close()

    def _start(self, route: Route, options: list[str]) -> Master:
        with self._starting:
            if self._closed:
                raise UnreachableError("the command was interrupted", "Run it again.")
            master = Master(route, options)
            self._masters.add(master)
        return master

    def _jump(self, login: SshLogin, depth: int) -> Master:
        jumps = self._jumps[login]
        jumps[:] = [jump for jump in jumps if jump.logged_in]
        for jump in jumps:
            if sum(tunnel.running for tunnel in jump.tunnels) < _TUNNELS_PER_JUMP:
                return jump
        # One burst of nodes shares a failure, as bastions ban those who keep failing.
        failure, last_asked = self._jump_failures.get(login, (None, 0))
        if not failure or time.monotonic() > last_asked + _FAILURE_SECONDS:
            try:
                jumps.append(self.open(login, depth))
                return jumps[-1]
            except JumpHostError as error:  # one that comes before it
                failure = error
            except StepError as error:
                failure = JumpHostError(error.cause, error.fix, error.evidence, code=error.code)
        self._jump_failures[login] = failure, time.monotonic()
        raise failure


def _await_login(master: Master, connect_seconds: float) -> Master:
    """ssh's own timeout covers only the greeting."""
    seconds = 3 * connect_seconds
    deadline = time.monotonic() + seconds
    while master.running and time.monotonic() < deadline:
        if master.logged_in:
            return master
        time.sleep(0.01)
    stalled, said = master.running, master.said
    master.close()
    if stalled:
        raise ssh_failures.no_answer(master.route, f"{said}the login stalled for {seconds:g} s")
    raise ssh_failures.explain(master.route, said)
