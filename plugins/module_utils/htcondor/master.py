"""Starting, signalling and stopping condor_master, with systemd or without."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

from .changes import Changes
from .commands import ask, has_systemd, run

STARTER = Path("/usr/local/libexec/kiso-htcondor-start")
# On cgroup v1, HTCondor before 25.10 limits a job's memory but not its swap. Each job's cgroup
# inherits its parent's swappiness, and with 0 the kernel ends a job at its limit, which holds it.
NO_SWAP = """memory=/sys/fs/cgroup/memory
if [ -f $memory/memory.swappiness ] && [ -w $memory ] && base=$(condor_config_val BASE_CGROUP); then
    swappiness=$(cat $memory/memory.swappiness)
    condor_config_val DISABLE_SWAP_FOR_JOB | grep -qix true && swappiness=0
    [ -n "$base" ] && mkdir -p "$memory/$base" &&
        echo "$swappiness" >"$memory/$base/memory.swappiness"
fi 2>/dev/null
"""
STARTER_TEXT = f"""#!/bin/sh
# Starts HTCondor once the central manager answers. A daemon that starts earlier is missing from
# the pool until its next update; behind NAT it even advertises an address that nobody can call.
trap : HUP
if ! condor_config_val DAEMON_LIST | grep -qi collector; then
    behind_nat=$(condor_config_val CCB_ADDRESS 2>/dev/null)
    since=$(date +%s)
    until timeout 5 condor_status -collector -af Name >/dev/null 2>&1; do
        if [ $(($(date +%s) - since)) -lt 30 ]; then
            sleep 0.4
        elif [ -n "$behind_nat" ]; then
            sleep 3
        else
            break
        fi
    done
fi
{NO_SWAP}exec /usr/sbin/condor_master -f
"""
DROP_IN = Path("/etc/systemd/system/condor.service.d/kiso-htcondor.conf")
# Daemons that cannot reach the manager would spend minutes trying to say goodbye to it.
STOP_SECONDS = 20
DROP_IN_TEXT = f"""[Service]
ExecStart=
ExecStart={STARTER}
RestartSec=5
TimeoutStopSec={STOP_SECONDS}
"""
NEEDRESTART = Path("/etc/needrestart/conf.d/kiso-htcondor.conf")
NEEDRESTART_TEXT = r"""# A restart would kill the running jobs. Written by kiso-htcondor.
$nrconf{override_rc}{qr(^condor\.service$)} = 0;
"""


def processes(program: str) -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            pid, name, state = stat.read_text(errors="replace").split()[:3]
        except OSError:
            continue  # it has just ended
        if name == f"({program[:15]})" and state != "Z":
            found.append(int(pid))
    return found


def _kill(pids: list[int]) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


class Unsupervised:
    """In a container with no init system."""

    def pid(self) -> int:
        running = processes("condor_master") + processes(STARTER.name)
        return min(running, default=0)

    def enable(self, changes: Changes) -> None:
        if not changes.check_mode:
            ask("sh", "-c", NO_SWAP)  # for daemons that run already
        changes.write(STARTER, STARTER_TEXT, 0o755)

    def disable(self, changes: Changes) -> None:
        """Nothing starts it at boot."""

    def start(self) -> None:
        nowhere = subprocess.DEVNULL
        subprocess.Popen(
            [str(STARTER)],
            stdin=nowhere,
            stdout=nowhere,
            stderr=nowhere,
            cwd="/",
            env={"PATH": os.environ["PATH"]},
            start_new_session=True,
        )

    def stop(self) -> None:
        pid = self.pid()
        deadline = time.monotonic() + STOP_SECONDS
        if pid:
            os.kill(pid, signal.SIGQUIT)
        while pid and pid == self.pid():
            if time.monotonic() > deadline:
                for name in ("startd", "schedd", "negotiator", "collector", "shared_port"):
                    _kill(processes(f"condor_{name}"))
                _kill([pid])
            time.sleep(0.1)


class Systemd(Unsupervised):
    def pid(self) -> int:
        return int(self._show("MainPID"))

    def enable(self, changes: Changes) -> None:
        super().enable(changes)
        changes.write(DROP_IN, DROP_IN_TEXT)
        if Path("/etc/debian_version").exists() or NEEDRESTART.parent.parent.is_dir():
            changes.write(NEEDRESTART, NEEDRESTART_TEXT)
        unit = self._show("UnitFileState", "ExecStart")
        if "enabled" not in unit.split():
            changes.run("systemctl", "enable", "condor")
        elif str(STARTER) not in unit:
            changes.run("systemctl", "daemon-reload")

    def disable(self, changes: Changes) -> None:
        if self._show("UnitFileState") == "enabled":
            changes.run("systemctl", "disable", "condor")

    def start(self) -> None:
        run("systemctl", "restart", "condor")  # unlike `start`, it cuts RestartSec short

    def stop(self) -> None:
        if self._show("LoadState") == "loaded":
            run("systemctl", "stop", "condor")

    def _show(self, *names: str) -> str:
        return run("systemctl", "show", "--value", "-p", ",".join(names), "condor").strip()


def master() -> Unsupervised:
    return Systemd() if has_systemd() else Unsupervised()
