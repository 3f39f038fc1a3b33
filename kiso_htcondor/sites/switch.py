"""Running a program that turns a machine on or off."""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from kiso_htcondor.base import laptop
from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.redaction import redact


def switch(
    *command: str, name: str, fix: str, seconds: float, cwd: Path, env: Mapping[str, str]
) -> str:
    """Return its output. When the time is over it is killed, with all that it started."""
    # Not a pipe, which a machine that the program leaves running might hold open.
    with tempfile.TemporaryFile() as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        process = laptop.start(*command, shielded=True, cwd=cwd, env=env, **streams)
        try:
            status = process.wait(seconds)
            fault = status and f"{name} failed with exit status {status}"
        except subprocess.TimeoutExpired:
            laptop.end(process)
            fault = f"{name} did not finish within {seconds:.0f} s"
            fix += " If it needs longer, raise `timeout_seconds` under `autoscale`."
        output.seek(0)
        said = output.read().decode(errors="replace")
    if fault:
        raise StepError(
            fault,
            fix,
            redact("\n".join(said.strip().splitlines()[-5:]))[-1000:],
            code="power_failed",
        )
    return said
