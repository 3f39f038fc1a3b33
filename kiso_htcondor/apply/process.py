"""The ansible-playbook process. It loads for half a second, and then asks us for its inventory."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kiso_htcondor import bundled
from kiso_htcondor.apply.wire import SOCKET_VARIABLE
from kiso_htcondor.base import laptop
from kiso_htcondor.remote.connect import NODES_AT_ONCE

_PLUGINS = Path(__file__).with_name("plugins")
_PLAYBOOK = "pool.yml"
_TIDYING = 'trap : TERM; "$@"; rm -rf "$0"'  # which also works if we have been killed


@dataclass(frozen=True)
class Process:
    """It reads its playbook only once `server` has answered."""

    server: socket.socket
    shell: subprocess.Popen[bytes]
    folder: Path

    def give(self, play: dict[str, Any]) -> None:
        (self.folder / _PLAYBOOK).write_text(json.dumps([play]))


class Ansible:
    def __init__(self, log: Path) -> None:
        self.log = log
        self._stack = contextlib.ExitStack()
        self._ahead: Process | None = None

    def load_ahead(self, nodes: int) -> None:
        """For a play that is sure to come, of at most so many nodes."""
        self._ahead = self._stack.enter_context(_started(nodes, self.log))

    @contextlib.contextmanager
    def process(self, nodes: int) -> Iterator[Process]:
        ahead, self._ahead = self._ahead, None
        with self._stack as stack:
            yield ahead or stack.enter_context(_started(nodes, self.log))

    def close(self) -> None:
        self._stack.close()


@contextlib.contextmanager
def _started(nodes: int, log: Path) -> Iterator[Process]:
    # Through our own interpreter, so that PATH plays no part.
    command = [sys.executable, "-m", "ansible.cli.playbook", "-v", "--inventory=plan,"]
    log.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with (
        tempfile.TemporaryDirectory(prefix="kiso-htcondor-", dir=laptop.SOCKETS_FOLDER) as made,
        socket.socket(socket.AF_UNIX) as server,
        log.open("ab") as output,
    ):
        folder = Path(made)
        (folder / _PLAYBOOK).touch()
        (folder / "ansible.cfg").write_text(_config_file(nodes))
        server.bind(str(folder / "relay"))
        server.listen(128)
        with laptop.start(
            *("/bin/sh", "-c", _TIDYING, folder),
            *(*command, f"--forks={min(nodes, NODES_AT_ONCE)}", _PLAYBOOK),
            cwd=folder,
            env=_environment(folder),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
        ) as process:
            try:
                yield Process(server, process, folder)
            finally:
                server.close()  # or one that is too young for the signal would wait here for ever
                if process.poll() is None:
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGTERM)


def _config_file(nodes: int) -> str:
    """By default Ansible goes through every node each millisecond. No variable sets this."""
    return f"[defaults]\ninternal_poll_interval = {min(0.005 * (nodes + 1), 0.2):.3f}\n"


def _environment(folder: Path) -> dict[str, str]:
    """The user's own Ansible settings are left out: some would log secrets, or break the run."""
    settings = {
        "CONFIG": folder / "ansible.cfg",
        "HOME": folder,
        "LOCAL_TEMP": folder / "tmp",
        "REMOTE_TEMP": "/tmp",
        "LIBRARY": bundled.MODULES,
        "MODULE_UTILS": bundled.MODULE_UTILS,
        "CONNECTION_PLUGINS": _PLUGINS / "connection",
        "INVENTORY_PLUGINS": _PLUGINS / "inventory",
        "CALLBACK_PLUGINS": _PLUGINS / "callback",
        "INVENTORY_ENABLED": "kiso_plan",
        "COLLECTIONS_SCAN_SYS_PATH": False,
        "PIPELINING": True,
        "DISPLAY_SKIPPED_HOSTS": False,
        "DEPRECATION_WARNINGS": False,
        "NO_TARGET_SYSLOG": True,
        "NOCOLOR": True,
    }
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")},
        **{f"ANSIBLE_{name}": str(value) for name, value in settings.items()},
        SOCKET_VARIABLE: str(folder / "relay"),
        "TMPDIR": str(folder),  # Ansible makes sockets too
        # Ansible forks. On macOS, a fork that touches a system library would abort.
        "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",
        "LC_ALL": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
    }
