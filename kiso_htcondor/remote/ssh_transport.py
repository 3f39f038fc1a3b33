"""Opening an SSH connection: directly, through jump hosts, or through a proxy command."""

from __future__ import annotations

import ctypes
import logging
import os
import socket
import subprocess
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import paramiko

from kiso_htcondor.errors import StepError, UnreachableError
from kiso_htcondor.login import SshLogin
from kiso_htcondor.remote import host_keys
from kiso_htcondor.remote.ssh_config import Route, resolve
from kiso_htcondor.remote.ssh_keys import log_in

_HANDSHAKE_SECONDS = 30
_SILENCE_SECONDS = 90
_CLONE_NEWNET = 0x40000000
# Each proxy command is one more login at a bastion, whose MaxStartups is 10 by default.
_proxy_logins = threading.Semaphore(8)

# paramiko logs a traceback for each failure that we go on to explain.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class Dialer:
    """Opens connections. All that go through one jump host share one login there."""

    def __init__(self, connect_seconds: float) -> None:
        self._connect_seconds = connect_seconds
        self._jumps: dict[SshLogin, paramiko.Transport | StepError] = {}
        self._jump_locks: defaultdict[SshLogin, threading.Lock] = defaultdict(threading.Lock)

    def open(self, login: SshLogin) -> paramiko.Transport:
        route = resolve(login)
        try:
            if route.jump:
                stream = self._jump(route.jump).open_channel(
                    "direct-tcpip", (route.host, route.port), ("", 0), timeout=self._connect_seconds
                )
                return _handshake(stream, route, login)
            if route.proxy_command:
                with _proxy_logins:
                    return _handshake(_proxy(route.proxy_command), route, login)
            return _handshake(self._socket(route, login.network_namespace), route, login)
        except (OSError, EOFError, paramiko.SSHException) as error:
            raise UnreachableError(
                f"SSH to {route.host} port {route.port} does not answer",
                "Check that the machine is running, that its lease has not ended, and that its "
                "`address` and `gateway` are right.",
                str(error) or type(error).__name__,
            ) from error

    def close(self) -> None:
        for jump in self._jumps.values():
            if isinstance(jump, paramiko.Transport):
                jump.close()

    def _jump(self, login: SshLogin) -> paramiko.Transport:
        with self._jump_locks[login]:
            jump = self._jumps.get(login)
            if jump is None or (isinstance(jump, paramiko.Transport) and not jump.is_active()):
                try:
                    jump = self.open(login)
                except StepError as error:
                    # Not UnreachableError: the nodes behind a dead jump host may be alive.
                    jump = StepError(f"at its jump host, {error.cause}", error.fix, error.evidence)
                self._jumps[login] = jump
        if isinstance(jump, StepError):
            raise jump
        return jump

    def _socket(self, route: Route, namespace: str | None) -> socket.socket:
        def connect() -> socket.socket:
            if namespace:
                _enter_network_namespace(namespace)
            return socket.create_connection((route.host, route.port), self._connect_seconds)

        # A thread of its own, because entering a namespace lasts as long as the thread.
        with ThreadPoolExecutor(1) as thread:
            connection = thread.submit(connect).result()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            connection.setsockopt(
                socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _SILENCE_SECONDS * 1000
            )
        return connection


def _enter_network_namespace(path: str) -> None:
    with Path(path).open("rb") as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _proxy(command: str) -> socket.socket:
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            ["/bin/sh", "-c", f"exec {command}"],
            stdin=theirs.fileno(),
            stdout=theirs.fileno(),
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # so that it cannot prompt on the terminal
        )
    threading.Thread(target=process.wait, daemon=True).start()
    return ours


def _handshake(
    stream: socket.socket | paramiko.Channel, route: Route, login: SshLogin
) -> paramiko.Transport:
    transport = paramiko.Transport(stream)
    transport.banner_timeout = transport.handshake_timeout = _HANDSHAKE_SECONDS
    try:
        known = host_keys.known_keys(route)
        host_keys.prefer_known_types(transport, known)
        transport.start_client(timeout=_HANDSHAKE_SECONDS)
        host_keys.check_or_record(route, known, transport.get_remote_server_key())
        log_in(transport, route, login.also_offer)
    except BaseException:
        transport.close()
        raise
    transport.set_keepalive(15)
    return transport
