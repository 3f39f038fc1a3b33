"""A child of a node's master, which installs environments for jobs that may not write there.

It runs nothing that a package holds, and unpacks as an account that has nothing else.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from kiso_htcondor.on_node.environments import environment_id, make_environment
from kiso_htcondor.on_node.installed import ENVIRONMENTS, INSTALLER_SOCKET, remove_environments

_ACCOUNT = "daemon"
_ON_DISK = ".synced"
_UNUSED_SECONDS = 30 * 86400
_SILENCE_SECONDS = 300  # of a job that is to send a file, while others wait for it
_MOST_MANIFEST_BYTES = 1 << 24


def main() -> None:
    """Until the master ends. It starts anew when `up` has replaced its file."""
    master, program = os.getppid(), Path(sys.argv[0])
    version, tidied = program.stat().st_mtime_ns, time.monotonic()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGQUIT):
        signal.signal(number, lambda *_: os._exit(0))
    listener = _listen()
    _tidy_environments()
    while os.getppid() == master:
        with contextlib.suppress(socket.timeout), listener.accept()[0] as connection:
            if not os.fork():
                _serve_and_exit(connection)
        if program.exists() and program.stat().st_mtime_ns != version:
            os.execv("/bin/sh", ["/bin/sh", str(program)])
        if time.monotonic() > tidied + 86400:
            tidied = time.monotonic()
            _tidy_environments()


def _listen() -> socket.socket:
    account, folder = pwd.getpwnam(_ACCOUNT), Path(ENVIRONMENTS)
    os.umask(0o022)
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o711)
    os.chown(folder, account.pw_uid, account.pw_gid)
    with contextlib.suppress(FileNotFoundError):
        (folder / INSTALLER_SOCKET).unlink()
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(folder / INSTALLER_SOCKET))
    (folder / INSTALLER_SOCKET).chmod(0o666)
    listener.listen(1024)
    listener.settimeout(5)
    return listener


def _tidy_environments() -> None:
    """Whatever goes is installed again by the next job that needs it."""
    _remove_drafts()
    unwanted = []
    for folder in Path(ENVIRONMENTS).glob("[0-9a-f]*"):
        # Each job reads this file. After a power cut, one that was not synced may be hollow.
        last_use = (folder / "bin/activate").stat().st_atime if (folder / _ON_DISK).exists() else 0
        if last_use < time.time() - _UNUSED_SECONDS:
            unwanted.append(folder.name)
    remove_environments(unwanted)


def _remove_drafts() -> None:
    """Those of installs that were killed."""
    for draft in Path(ENVIRONMENTS).glob(".draft-*"):
        with contextlib.suppress(OSError), _lock_of(draft.name.partition("-")[2]) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(draft, ignore_errors=True)


def _lock_of(environment: str) -> IO[bytes]:
    flags = os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW
    return os.fdopen(os.open(f"{ENVIRONMENTS}/.lock-{environment}", flags, 0o644), "rb")


def _serve_and_exit(connection: socket.socket) -> None:
    try:
        account = pwd.getpwnam(_ACCOUNT)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.setgroups([])
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)
        serve_install(connection)
    finally:
        os._exit(0)


def serve_install(connection: socket.socket) -> None:
    connection.settimeout(_SILENCE_SECONDS)
    requests = connection.makefile("rb")

    def say(**answer: object) -> None:
        connection.sendall(json.dumps(answer).encode() + b"\n")

    def read(file: dict[str, Any]) -> Iterator[bytes]:
        say(send=file)
        for start in range(0, file["size"], 1 << 20):
            yield requests.read(min(file["size"] - start, 1 << 20))

    try:
        manifest = json.loads(requests.readline(_MOST_MANIFEST_BYTES))
        final = Path(ENVIRONMENTS, environment_id(manifest))
        _remove_drafts()
        with _lock_of(final.name) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not final.exists():
                make_environment(manifest, final.with_name(f".draft-{final.name}"), final, read)
    except Exception as error:  # noqa: BLE001 (the job must hear of it)
        say(failure=getattr(error, "strerror", 0) or str(error), errno=getattr(error, "errno", 0))
        return
    with contextlib.suppress(OSError):
        say(done=True)
    if not (final / _ON_DISK).exists():
        subprocess.run(["sync", "--file-system", str(final)], check=True)
        (final / _ON_DISK).touch()


if __name__ == "__main__":
    main()
