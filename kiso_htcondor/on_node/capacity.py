"""On the manager: note which machines offer how many cores, for reports on the past."""

from __future__ import annotations

import json
import time
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.files import atomic_write
from kiso_htcondor.on_node.tools import tool_output

_COLUMNS = (
    "Machine",
    "int(TotalSlotCpus)",
    "OpSysLongName",
    "Arch",
    "CondorVersion",
    "int(DaemonStartTime) ?: 0",
)


def main(path: str, members: list[dict[str, Any]], asleep: list[str], slots: str) -> None:
    """`members` each have an id and a machine. Those `asleep` offer what they last did."""
    offers = _offers(tool_output("condor_status", "-constraint", slots, "-af:t", *_COLUMNS))
    now = {m["id"]: {**m, **offers[m["machine"]]} for m in members if m["machine"] in offers}
    file, moment = Path(path), int(time.time())
    before = file.read_text(encoding="utf-8") if file.exists() else ""
    record: Any = json.loads(before) if before else {"format": 1, "stints": []}
    latest = {stint["id"]: stint["until"] or stint["since"] for stint in record["stints"]}
    # A machine takes jobs as its daemons start. The first entries may have long been there.
    since = {
        node: min(max(machine.pop("started"), latest.get(node, 0)), moment) * bool(before)
        for node, machine in now.items()
    }
    for stint in (stint for stint in record["stints"] if stint["until"] is None):
        if now.get(stint["id"], {}).get("cores") == stint["cores"]:
            stint.update(now.pop(stint["id"]))
        elif stint["id"] not in asleep or stint["id"] in now:
            stint["until"] = since.get(stint["id"], moment)
    record["stints"] += [{**now[node], "since": since[node], "until": None} for node in now]
    text = json.dumps(record, indent=1)
    if text != before:
        atomic_write(file, text)


def _offers(listing: str) -> dict[str, dict[str, Any]]:
    offers: dict[str, dict[str, Any]] = {}
    for row in (line.split("\t") for line in listing.splitlines()):
        if len(row) == len(_COLUMNS) and row[1].isdecimal():
            machine, cores, system, architecture, version, started = row
            offers[machine] = {
                "cores": offers.get(machine, {}).get("cores", 0) + int(cores),
                "system": system,
                "architecture": architecture.lower(),
                "htcondor": "".join(version.split()[1:2]),
                "started": int(started),
            }
    return offers
