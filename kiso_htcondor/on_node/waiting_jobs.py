"""On a submit node: the slots that its jobs hold, and its idle jobs, grouped by the schedd."""

from __future__ import annotations

import re
import time
from typing import Any

from kiso_htcondor.on_node.tools import run_tool

_ALWAYS = ["Requirements", "Owner", "User", "JobUniverse"]
_ALWAYS += ["RequestCpus", "RequestMemory", "RequestDisk", "RequestGPUs"]
_NEEDS_SLOT = "JobUniverse != 7 && JobUniverse != 12"
_BOOKKEEPING = re.compile(r"(?m)^(?:Id|JobIds|JobCount) = .*\n?")


def main(among: str, read: list[str], overdue_seconds: int, most: int) -> dict[str, Any]:
    """`read` has the attributes that slots read in a job. The schedd adds those that they rest on.

    The questions come in this order so that a job which moves on meanwhile is not counted twice.
    """
    in_slots = _ask(
        "-constraint", f"{among} && RemoteHost =!= undefined && JobStatus != 1", "-af", "RemoteHost"
    )
    # The groups must pass the constraint too, and only they have JobIds.
    idle = f"JobIds =!= undefined || {among} && JobStatus == 1 && {_NEEDS_SLOT}"
    is_overdue = f"(EnteredCurrentStatus < {int(time.time()) - overdue_seconds})"
    grouped = ["-group-by", "-long", "-attributes", ",".join([*_ALWAYS, *read])]
    shapes = [
        {"ad": _BOOKKEEPING.sub("", ad), "count": int(count[1]), "overdue": overdue}
        for overdue in (True, False)
        for ad in _ask(
            *(*grouped, "-limit", str(most)), "-constraint", f"{idle} && {is_overdue} == {overdue}"
        ).split("\n\n")
        for count in re.finditer(r"(?m)^JobCount = (\d+)$", ad)
    ]
    return {"in_slots": in_slots.split(), "shapes": shapes[:most]}


def _ask(*arguments: str) -> str:
    answer = run_tool("condor_q", "-allusers", *arguments, seconds=30)
    if answer.returncode:
        complaint = answer.stderr.strip().partition("\n")[0] or "no answer in time"
        raise SystemExit(f"condor_q: {complaint}")
    return answer.stdout
