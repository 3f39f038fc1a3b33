"""On any node: the evidence of why its daemons might not work."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import time
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.files import tail_of
from kiso_htcondor.on_node.tools import config_value, run_tool

LOGS = {
    "master": "MASTER_LOG",
    "collector": "COLLECTOR_LOG",
    "negotiator": "NEGOTIATOR_LOG",
    "schedd": "SCHEDD_LOG",
    "startd": "STARTD_LOG",
}
FATAL = re.compile(
    r'ERROR "|ERROR:|died due to|exited with status [1-9]|Failed to start|Cannot exec'
)


def main() -> dict[str, Any]:
    clock = time.time()
    status, complaint = _run("condor_config_val", "LOG")
    if status:
        return {"clock": clock, "config_error": complaint}
    unit = _run("systemctl", "show", "-p", "ActiveState,SubState,Result", "condor")[1]
    logs = {
        daemon: tail_of(config_value(knob), 20_000).decode(errors="replace")
        for daemon, knob in LOGS.items()
    }
    return {
        "clock": clock,
        "unit": dict(re.findall(r"(\w+)=(.*)", unit)),
        "journal": _run("journalctl", "-u", "condor", "-n", "4", "-o", "cat", "-q")[1],
        "full": _full_folders(),
        "execute": config_value("EXECUTE"),
        "execute_fault": _execute_fault(Path(config_value("EXECUTE"))),
        "fatal": {daemon: last_words(daemon, logs) for daemon in logs},
    }


def _full_folders() -> dict[str, int]:
    """Return the free kilobytes of each folder that has next to none."""
    full = {}
    for folder in (*map(config_value, ("LOG", "SPOOL", "EXECUTE")), "/tmp"):
        with contextlib.suppress(OSError):
            disk = os.statvfs(folder)
            free = disk.f_bavail * disk.f_frsize // 1024
            if free < 2048 or (disk.f_files and not disk.f_favail):
                full[folder] = free
    return full


def _execute_fault(folder: Path) -> str:
    if not folder.is_dir():
        return "is not a folder"
    status, flags = folder.stat(), os.statvfs(folder).f_flag
    if flags & os.ST_RDONLY:
        return "is on a read-only file system"
    if flags & os.ST_NOEXEC:
        return "is mounted with noexec"
    needed = 0o705 if status.st_uid == pwd.getpwnam("condor").pw_uid else 0o007
    if status.st_mode & needed != needed:
        return f"has owner {status.st_uid} and mode {status.st_mode & 0o7777:o}"
    return ""


def last_words(daemon: str, logs: dict[str, str]) -> str:
    """Return the errors of a daemon's last run alone: an earlier crash may have been mended."""
    own, masters = (logs[name].rpartition("STARTING UP")[2] for name in (daemon, "master"))
    return _recent_errors(own) or _recent_errors(masters.rpartition(f'condor_{daemon}", pid')[2])


def _recent_errors(log: str) -> str:
    """Return the last errors, if they date from the last two minutes."""
    recent = []
    for line in filter(FATAL.search, log.splitlines()):
        with contextlib.suppress(ValueError):
            if time.time() - time.mktime(time.strptime(line[:17], "%m/%d/%y %H:%M:%S")) < 120:
                recent.append(line[18:])
    return "\n".join(list(dict.fromkeys(recent))[-2:])


def _run(*command: str) -> tuple[int, str]:
    answer = run_tool(*command)
    return answer.returncode, (answer.stderr if answer.returncode else answer.stdout).strip()
