"""Running a tool on a node."""

from __future__ import annotations

import subprocess
import tempfile

from kiso_htcondor.on_node.errors import ToolError

_TIMED_OUT = 124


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


def tool_output(*command: str, seconds: int = 60) -> str:
    """As `run_tool`, but a failure raises ToolError."""
    answer = run_tool(*command, seconds=seconds)
    check_status(command[0], answer.returncode, answer.stderr, seconds)
    return answer.stdout


def check_status(tool: str, status: int, complaint: str, seconds: int) -> None:
    if status == _TIMED_OUT:
        raise ToolError(tool, f"no answer within {seconds} s")
    if status:
        raise ToolError(tool, complaint.strip() or f"exit status {status}")


def config_value(knob: str) -> str:
    """Empty if it is not set."""
    return run_tool("condor_config_val", knob).stdout.strip()


def evaluate_ads(ads: list[str], columns: list[str]) -> list[list[str]]:
    """Return each job ad's value for each expression. An ad's text ends with a line break."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.writelines(f"{ad}KisoNumber = {number}\n\n" for number, ad in enumerate(ads))
        file.flush()
        listing = tool_output(
            "condor_status", "-ads:long", file.name, "-af:t", "KisoNumber", *columns
        )
    rows = [line.split("\t") for line in listing.split("\n")[:-1]]
    if len(rows) != len(ads):
        raise ToolError("condor_status", "its jobs' requests cannot be worked out")
    return [row[1:] for row in sorted(rows, key=lambda row: int(row[0]))]
