"""On a submit node: the slots that its jobs hold, and its idle jobs, grouped by the schedd."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from typing import Any

from kiso_htcondor.on_node.errors import ToolError
from kiso_htcondor.on_node.job_queue import CUT_SHORT, NEEDS_SLOT, query_lines, queue_query
from kiso_htcondor.on_node.tools import evaluate_ads

_ALWAYS = ["Requirements", "Owner", "User", "JobUniverse"]
_ALWAYS += ["RequestCpus", "RequestMemory", "RequestDisk", "RequestGPUs"]
_NOT_MATCHED = ["ShouldTransferFiles", "FlockTo", "Scheduler", "MinHosts"]
_BOOKKEEPING = re.compile(r"(?m)^(?:Id|JobIds|JobCount) = .*\n?")
_IDS = re.compile(r'(?m)^JobIds = "(\d+)\.(\d+)(?:.* \d+\.(\d+))?"$')
_CLUSTER = re.compile(r"(?mi)^ClusterId = .*\n?")
_NEEDS = re.compile(
    r"(?mi)^(?:Request\w+|\w+Usage|ImageSize|ResidentSetSize|JobUniverse) = .{1,500}\n"
)


def main(among: str, read: list[str], overdue_seconds: int, most: int) -> dict[str, Any]:
    """`read` has the attributes that slots read in a job. The schedd adds those that they rest on.

    The questions come in this order so that a job which moves on meanwhile is not counted twice.
    """
    holding = queue_query(f"{among} && RemoteHost =!= undefined && JobStatus != 1")
    in_slots = " ".join(query_lines(*holding, "-af", "RemoteHost")).split()
    groups = _idle_groups(among, read, overdue_seconds, "-limit", str(most), seconds=30)
    shapes = [{"ad": ad, "count": span[-1], "overdue": overdue} for ad, span, overdue in groups]
    return {"in_slots": in_slots, "shapes": shapes[:most]}


def shapes(
    among: str, read: list[str], columns: list[str], overdue_seconds: int, most: int
) -> list[Any]:
    """For each shape of idle job: its `columns`, its jobs, whether they are overdue, and its ad.

    Past the `most` shapes, jobs are told apart only by their requests, and have no ad.
    """
    matched: set[str] = set()
    spans: dict[tuple[str, bool], list[list[int]]] = {}
    attributes = ["ClusterId", *_NOT_MATCHED, *read]
    for ad, span, overdue in _idle_groups(among, attributes, overdue_seconds, seconds=120):
        if "clusterid" not in read and ad.lower().count("clusterid") == 1:
            ad = _CLUSTER.sub("", ad)
        if len(matched) < most:
            matched.add(ad)
        elif ad not in matched:
            ad = "".join(_NEEDS.findall(ad))
        spans.setdefault((ad, overdue), []).append(span)
    rows = evaluate_ads([ad for ad, _ in spans], columns) if spans else []
    return [
        [row, sorted(own), overdue, ad if ad in matched else ""]
        for row, ((ad, overdue), own) in zip(rows, spans.items())
    ]


def _idle_groups(
    among: str, attributes: list[str], overdue_seconds: int, *options: str, seconds: int
) -> Iterator[tuple[str, list[int], bool]]:
    """Yield each one's ad; its cluster, first and last process and size; and whether overdue."""
    # The groups must pass the constraint too, and only they have JobIds.
    idle = f"JobIds =!= undefined || {among} && JobStatus == 1 && {NEEDS_SLOT}"
    is_overdue = f"(EnteredCurrentStatus < {int(time.time()) - overdue_seconds})"
    grouped = ["-group-by", "-long", "-attributes", ",".join([*_ALWAYS, *attributes]), *options]
    for overdue in (True, False):
        only, ad = ["-constraint", f"{idle} && {is_overdue} == {overdue}"], ""
        for line in query_lines("condor_q", "-allusers", *grouped, *only, seconds=seconds):
            if line:
                ad += f"{line}\n"
                continue
            ids, count = _IDS.search(ad), re.search(r"(?m)^JobCount = (\d+)$", ad)
            if ids and count:
                span = ids[1], ids[2], ids[3] or ids[2], count[1]
                yield _BOOKKEEPING.sub("", ad), list(map(int, span)), overdue
            ad = ""
        if ad:
            raise ToolError("condor_q", CUT_SHORT)
