"""Running a tool on a node. It is sent along with each program that imports `run_tool`."""

from __future__ import annotations

import subprocess


def run_tool(*command: str, seconds: int = 60) -> subprocess.CompletedProcess[str]:
    """A tool that is missing, or takes longer, has failed."""
    return subprocess.run(
        ["timeout", str(seconds), *command],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
