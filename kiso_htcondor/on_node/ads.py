"""On the manager, or on a node that has joined it: what the collector lists."""

from __future__ import annotations

import json
import re
import time
from typing import Any

from kiso_htcondor.on_node.errors import ToolError
from kiso_htcondor.on_node.tools import tool_output

DAEMONS = {
    "DaemonMaster": "master",
    "Collector": "collector",
    "Negotiator": "negotiator",
    "Scheduler": "schedd",
    "Machine": "startd",
    "StartD": "startd itself",
}

# What a START that is false now may rest on, and be true later.
CHANGING = re.compile(
    r"time|random\w*|currenttime|clock\w+|\w*loadavg|\w+idle|cpu\w*busy\w*|state|activity"
    r"|entered\w+|cpus|memory|disk|gpus|numdynamicslots|child\w+"
)


def main(
    attributes: list[str],
    await_daemons: list[list[str]],
    max_age: int,
    seconds: float,
    among: str = "true",
) -> list[dict[str, Any]]:
    """Return the ads, as soon as each awaited [machine, daemon] has a fresh one."""
    deadline = time.monotonic() + seconds
    while True:
        ads = []
        try:
            ads = _query(attributes, among)
            fresh = {(ad["Machine"], ad["Daemon"]) for ad in ads if ad["Age"] <= max_age}
            if fresh.issuperset(map(tuple, await_daemons)) or time.monotonic() > deadline:
                return _with_refusals(ads, among)
        except ToolError:
            if not await_daemons or time.monotonic() > deadline:
                raise
        time.sleep(0.15 + len(ads) / 1000)


def _with_refusals(ads: list[dict[str, Any]], among: str) -> list[dict[str, Any]]:
    """Mark the slots whose START is false whatever the job: "now", or "always"."""
    if all(ad.get("Start", True) is True or ad.get("BackfillSlot") for ad in ads):
        return ads
    refusing = 'Start =?= false || Start =?= 0 || unparse(Start) == "undefined"'
    refusals = {ad["Name"]: refusal(ad) for ad in _status(f"{among} && ({refusing})")}
    return [{**ad, "Refuses": refusals.get(ad["Name"])} for ad in ads]


def refusal(slot: dict[str, Any]) -> str:
    values = {name.lower(): str(value) for name, value in slot.items()}
    names = {"start"}
    while True:
        expressions = " ".join(v for v in map(values.get, names) if v and v.startswith("/Expr("))
        more = set(re.findall(r"\w+", re.sub(r'".*?"', "", expressions.lower()))) - names
        if not more:
            return "now" if any(map(CHANGING.fullmatch, names)) else "always"
        names |= more


def _query(attributes: list[str], among: str) -> list[dict[str, Any]]:
    names = ",".join(["MyType", "Machine", "Name", "LastHeardFrom", *attributes])
    ads = _status(among, "-any", "-attributes", names)
    now = time.time()
    return [
        {**ad, "Daemon": DAEMONS[ad["MyType"]], "Age": now - ad.get("LastHeardFrom", now)}
        for ad in ads
        if ad.get("MyType") in DAEMONS and "Machine" in ad
    ]


def _status(constraint: str, *arguments: str) -> Any:
    query = ["condor_status", "-json", *arguments, "-constraint", constraint]
    return json.loads(tool_output(*query, seconds=20) or "[]")
