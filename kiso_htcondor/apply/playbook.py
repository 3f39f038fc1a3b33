"""Running the roles: one ansible-playbook process, every node at its own pace."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from kiso_htcondor import bundled
from kiso_htcondor.apply.relay import Outcome, Relay
from kiso_htcondor.apply.wire import SOCKET_VARIABLE
from kiso_htcondor.apply.work import Work, ordered
from kiso_htcondor.base import laptop
from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.model.steps import Step
from kiso_htcondor.remote.connect import Connections

_PLUGINS = Path(__file__).with_name("plugins")


def apply(
    work: Sequence[Work], connections: Connections, progress: Progress, log: Path
) -> dict[str, Outcome]:
    """Return each node's outcome. A node that fails stops no other."""
    work = [each for each in work if each.steps]
    if not work:
        return {}
    relay = Relay(work, connections, progress)
    log.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with (
        tempfile.TemporaryDirectory(
            prefix="kiso-htcondor-", dir=laptop.SOCKETS_FOLDER
        ) as temporary,
        log.open("ab") as output,
    ):
        folder = Path(temporary)
        steps = ordered({step for each in work for step in each.steps})
        (folder / "pool.yml").write_text(json.dumps([_play(steps)]))
        (folder / "ansible.cfg").write_text(_config_file(len(work)))
        with relay.listening(folder / "relay"):
            _run_playbook(folder, relay.workers, output)
    for outcome in relay.outcomes.values():
        if not outcome.finished and not outcome.error:
            outcome.error = StepError(
                "Ansible stopped before it had finished",
                "Run `kiso-htcondor up` again, and report the log if it fails again.",
                "\n".join(log.read_text(errors="replace").strip().splitlines()[-3:]),
                code="task_failed",
            )
        if error := outcome.error:
            fix = f"{error.fix} Log: {log}"
            outcome.error = StepError(error.cause, fix, error.evidence, code=error.code)
    return relay.outcomes


def _play(steps: list[Step]) -> dict[str, Any]:
    tasks = [
        {
            # As a whole role, it would cost each node three more tasks: the check of its
            # arguments, its end, and that of its dependency. The inventory has its defaults.
            "ansible.builtin.import_tasks": str(bundled.ROLES / step.role / "tasks/main.yml"),
            "when": f"{step.name} is defined",
            "vars": {"step": step.name, "htcondor_service_state": f"{{{{ {step.name} }}}}"},
        }
        for step in steps
    ]
    return {
        "name": "kiso-htcondor",
        "hosts": "all",
        "connection": "kiso_relay",
        "gather_facts": False,
        "strategy": "free",
        "tasks": tasks,
    }


def _run_playbook(folder: Path, forks: int, output: IO[bytes]) -> None:
    # Through our own interpreter, so that PATH plays no part.
    command = [sys.executable, "-m", "ansible.cli.playbook", "-v", f"--forks={forks}"]
    with laptop.start(
        *(*command, "--inventory=plan,", "pool.yml"),
        cwd=folder,
        env=_environment(folder),
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.STDOUT,
    ) as process:
        try:
            process.wait()
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            raise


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
