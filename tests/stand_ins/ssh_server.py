"""An SSH server on loopback that can misbehave. It runs commands here, and is a jump host too.

`fault` is one of: silent, stalls in login, drops in login, refuses key, ignores command,
ends output, no exit status, loses shell. Like sshd, it allows ten sessions and ten unfinished
logins.
"""

import contextlib
import logging
import os
import signal
import socket
import subprocess
import threading

import paramiko

from kiso_htcondor.model.login import SshLogin
from tests.stand_ins.nodes import make_node

logging.getLogger("paramiko").addHandler(logging.NullHandler())


def new_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path


def _in_background(work, *arguments):
    def quietly():
        with contextlib.suppress(OSError, EOFError, paramiko.SSHException):
            work(*arguments)

    threading.Thread(target=quietly, daemon=True).start()


def _copy(read, write, finish=lambda: None):
    with contextlib.suppress(OSError, EOFError, ValueError):  # the last is for a closed file
        while data := read(1 << 16):
            write(data)
    finish()


class _CertifiedKey(paramiko.Ed25519Key):
    """paramiko's server cannot show a certificate by itself."""

    def asbytes(self):
        return self.public_blob.key_blob


class SshServer:
    def __init__(self, folder, fault=None):
        folder.mkdir()
        self.folder, self.fault = folder, fault
        self.key_file = new_key(folder / "host_key")
        self.key = paramiko.Ed25519Key(filename=str(self.key_file))
        self.requests = []
        self.certificate, self.closed = None, threading.Event()
        # So that the tests need no root.
        (folder / "sudo").write_text('#!/bin/sh\nshift; exec "$@"\n')
        (folder / "sudo").chmod(0o755)
        self.users, self.connections, self.processes, self.logging_in = [], [], [], set()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        self.port = self._listener.getsockname()[1]
        _in_background(self._accept)

    def drop_all(self):
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def kill_shells(self):
        for process in self.processes:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def close(self):
        if self.closed.is_set():
            return
        self.closed.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.drop_all()
        self.kill_shells()

    def _accept(self):
        while True:
            connection, _ = self._listener.accept()
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.connections.append(connection)
            if len(self.logging_in) >= 10:
                connection.close()
            elif self.fault != "silent":
                self.logging_in.add(connection)
                _in_background(_Connection(self, connection).serve)


class _Connection(paramiko.ServerInterface):
    def __init__(self, server, connection):
        self.server, self.connection = server, connection
        self.forwards, self.channels = {}, []
        self.transport = paramiko.Transport(connection)

    def serve(self):
        self.transport.add_server_key(self.server.key)
        if self.server.certificate:
            certified = _CertifiedKey(filename=str(self.server.key_file))
            certified.load_certificate(self.server.certificate)
            self.transport.server_key_dict = {certified.public_blob.key_type: certified}
        self.transport.start_server(server=self)
        while self.transport.is_active():
            if channel := self.transport.accept(1):
                self.channels.append(channel)
                if far := self.forwards.pop(channel.get_id(), None):
                    _in_background(_copy, far.recv, channel.sendall, channel.close)
                    _in_background(_copy, channel.recv, far.sendall, far.close)

    def get_allowed_auths(self, username):
        return "publickey"

    def check_auth_publickey(self, username, key):
        self.server.logging_in.discard(self.connection)
        if self.server.fault == "drops in login":
            self.connection.shutdown(socket.SHUT_RDWR)
        if self.server.fault == "stalls in login":
            self.server.closed.wait()
        if self.server.fault == "refuses key":
            return paramiko.AUTH_FAILED
        self.server.users.append(username)
        return paramiko.AUTH_SUCCESSFUL

    def check_channel_request(self, kind, chanid):
        if sum(not channel.closed for channel in self.channels) >= 10:
            return paramiko.OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED
        return paramiko.OPEN_SUCCEEDED

    def check_channel_direct_tcpip_request(self, chanid, origin, destination):
        assert destination[0] == "127.0.0.1"
        try:
            self.forwards[chanid] = socket.create_connection(destination)
        except ConnectionRefusedError:
            return paramiko.OPEN_FAILED_CONNECT_FAILED
        return paramiko.OPEN_SUCCEEDED

    def check_channel_exec_request(self, channel, command):
        self.server.requests.append(command)
        if self.server.fault == "loses shell":
            command = "kill -9 $$"
        if self.server.fault == "ends output":
            channel.shutdown_write()
        elif self.server.fault != "ignores command":
            _in_background(self._run, channel, command)
        return True

    def _run(self, channel, command):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        env = {"HOME": str(self.server.folder), "PATH": f"{self.server.folder}:/usr/bin:/bin"}
        with subprocess.Popen(
            ["sh", "-c", command], bufsize=0, env=env, start_new_session=True, **pipes
        ) as process:
            self.server.processes.append(process)
            _in_background(_copy, channel.recv, process.stdin.write, process.stdin.close)
            errors = threading.Thread(
                target=_copy, args=(process.stderr.read, channel.sendall_stderr), daemon=True
            )
            errors.start()
            _copy(process.stdout.read, channel.sendall)
            errors.join()
        # Status first: after the end of output the client closes, and may reuse the channel's id.
        has_status = self.server.fault != "no exit status"
        if has_status and process.returncode >= 0 and not channel.closed:
            channel.send_exit_status(process.returncode)
        channel.shutdown_write()
        if has_status:
            channel.close()


def node_at(server, name="node", **login):
    login = SshLogin(**{"host": "127.0.0.1", "port": server.port, **login})
    return make_node(name, "ssh", login.host, login)
