"""On an execute node: end the starters of slots whose jobs have left them."""

from __future__ import annotations

import contextlib
import os
import signal
from pathlib import Path


def main(slots: dict[str, float]) -> None:
    """Each slot comes with the seconds since its job left. A younger starter has another job."""
    uptime = float(Path("/proc/uptime").read_text().split()[0])
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            words = (process / "cmdline").read_text(errors="replace").split("\0")
            if Path(words[0]).name != "condor_starter" or "-a" not in words:
                continue
            started = int((process / "stat").read_text().rpartition(")")[2].split()[19])
            age = uptime - started / os.sysconf("SC_CLK_TCK")
            if age >= slots.get(words[words.index("-a") + 1], float("inf")):
                os.kill(int(process.name), signal.SIGKILL)  # the startd clears what it leaves
