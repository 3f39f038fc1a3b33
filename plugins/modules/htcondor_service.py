#!/usr/bin/python
"""Bring HTCondor's daemons to a state."""

from __future__ import annotations

DOCUMENTATION = """
module: htcondor_service
short_description: Start, reconfigure, drain or stop HTCondor's daemons
extends_documentation_fragment: kiso_htcondor.pool.role.htcondor_service
options:
  predicted:
    description: In check mode, the C(takes) that htcondor_configure has returned but not noted.
    type: str
    choices: [nothing, reconfig, restart-collector, restart]
    default: nothing
"""
EXAMPLES = """
- name: Let the running jobs finish
  kiso_htcondor.pool.htcondor_service:
    state: drained
"""

import contextlib
import os
import signal
import time
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.htcondor import files, pending
from ..module_utils.htcondor.changes import Changes, converge
from ..module_utils.htcondor.commands import run, say
from ..module_utils.htcondor.errors import ModuleError
from ..module_utils.htcondor.master import master, processes

NO_NEW_JOBS = "START = false\nSTARTD.START = false\n" + "".join(
    f"if ! defined SLOT_TYPE_{number}_KisoProbeSlot\n  SLOT_TYPE_{number}_START = false\nendif\n"
    for number in range(1, 33)
)
CLOSED = "KisoClosed = true\nSTARTD_ATTRS = $(STARTD_ATTRS) KisoClosed\n"
CLOSING_SECONDS = 30


def jobs_run(cause: str) -> ModuleError:
    return ModuleError(
        "jobs_running",
        f"{cause}, so the node was left as it was",
        "Try again later, raise the drain's timeout, or evict the jobs with the state stopped.",
    )


def reconfig() -> None:
    pid = master().pid()
    if pid:
        os.kill(pid, signal.SIGHUP)


def start(changes: Changes, owed: str) -> None:
    service = master()
    service.enable(changes)
    if owed == "restart" or not service.pid():
        if changes.announce("start the daemons anew"):
            service.stop()
            service.start()
    else:
        if owed != "nothing" and changes.announce("have the daemons read their configuration"):
            reconfig()
        if owed == "restart-collector" and changes.announce("restart the collector"):
            for pid in processes("condor_collector"):
                os.kill(pid, signal.SIGTERM)  # the master starts it again
        wake_missing_daemons(changes)
    changes.remove(pending.PENDING)


def wake_missing_daemons(changes: Changes) -> None:
    """Undo a `condor_off`, without touching the daemons that run."""
    names = run("condor_config_val", "DAEMON_LIST").lower().replace(",", " ").split()
    usual = {"collector", "negotiator", "schedd", "startd"}.intersection(names)
    if processes("condor_master") and not all(processes(f"condor_{name}") for name in usual):
        with contextlib.suppress(OSError):  # the health check names a master that does not listen
            changes.run("condor_on")


def stop(changes: Changes) -> None:
    service = master()
    if service.pid():
        changes.announce("stop the daemons")
    if not changes.check_mode:
        service.stop()  # also one that systemd is about to start again
    service.disable(changes)


def running_jobs() -> int:
    """A starter forks to transfer files, and a reconfig runs one with -classad."""
    commands = set()
    for pid in processes("condor_starter"):
        with contextlib.suppress(OSError):
            commands.add(Path(f"/proc/{pid}/cmdline").read_bytes())
    return sum(1 for command in commands if command and b"-classad" not in command)


def close() -> Path:
    """Return the file that keeps new jobs out."""
    last_folder = run("condor_config_val", "LOCAL_CONFIG_DIR").split(",")[-1].strip()
    marker = Path(last_folder, "zz-draining")
    files.write(marker, (NO_NEW_JOBS + CLOSED).encode())
    reconfig()
    return marker


def stop_if_idle(changes: Changes) -> None:
    jobs = running_jobs()
    if jobs:
        raise jobs_run(f"{jobs} job(s) run on it")
    stop(changes)


def park(changes: Changes) -> None:
    """Jobs are counted only once the startd itself says that it takes no more."""
    if not processes("condor_startd"):
        stop(changes)
        return
    if changes.check_mode:
        stop_if_idle(changes)
        return
    marker = close()
    try:
        deadline = time.monotonic() + CLOSING_SECONDS
        while run("condor_config_val", "-startd", "KisoClosed").strip().lower() != "true":
            if time.monotonic() > deadline:
                raise OSError(f"the startd still takes jobs after {CLOSING_SECONDS} s")
            time.sleep(0.1)
        stop_if_idle(changes)
    finally:
        marker.unlink()
        reconfig()


def drain(changes: Changes, timeout: int) -> None:
    """Use START rather than condor_drain: it needs no working pool, and evicts nothing."""
    if not processes("condor_startd") or not changes.announce("let the running jobs finish"):
        return
    marker = None
    # A reconfig would kill the daemons if their files cannot be read; then only wait.
    with contextlib.suppress(OSError):
        marker = close()
    deadline = time.monotonic() + timeout
    said = 0
    while True:
        time.sleep(1)  # also lets the startd read the marker before jobs are counted
        jobs = running_jobs()
        if not jobs:
            pending.owe("restart")
            return
        if time.monotonic() > deadline:
            if marker and marker.exists():
                marker.unlink()
                reconfig()
            raise jobs_run(f"{jobs} job(s) still run after {timeout} s")
        if jobs != said:
            say(f"waiting for {jobs} running job(s)")
            said = jobs


def set_state(changes: Changes, state: str, drain_timeout: int, predicted: str) -> None:
    if state == "drained":
        drain(changes, drain_timeout)
    elif state == "parked":
        park(changes)
    elif state == "stopped":
        stop(changes)
    elif state == "restarted":
        start(changes, "restart")
    else:
        owed = [pending.owed(), predicted] if changes.check_mode else [pending.owed()]
        start(changes, max(owed, key=pending.ACTIONS.index))


def main() -> None:
    states = ["started", "restarted", "drained", "parked", "stopped"]
    module = AnsibleModule(
        {
            "state": {"choices": states, "default": "started"},
            "drain_timeout": {"type": "int", "default": 600},
            "predicted": {"choices": pending.ACTIONS, "default": "nothing"},
        },
        supports_check_mode=True,
    )
    cause = f"HTCondor could not be {module.params['state']}"
    fix = "See `journalctl -u condor` on the node."
    converge(module, set_state, ModuleError("daemons_failed", cause, fix))


if __name__ == "__main__":
    main()
