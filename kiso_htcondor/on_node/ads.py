"""On the manager: what the collector lists."""

from __future__ import annotations

import json
import subprocess
import time
from typing import Any

DAEMONS = {
    "DaemonMaster": "master",
    "Collector": "collector",
    "Negotiator": "negotiator",
    "Scheduler": "schedd",
    "Machine": "startd",
    "StartD": "startd itself",
}


def main(
    attributes: list[str], await_daemons: list[list[str]], max_age: int, seconds: float
) -> dict[str, Any]:
    """Return the ads, as soon as each awaited [machine, daemon] has a fresh one."""
    deadline = time.monotonic() + seconds
    while True:
        ads, error = _query(attributes)
        fresh = {(ad["Machine"], ad["Daemon"]) for ad in ads if ad["Age"] <= max_age}
        if all(tuple(pair) in fresh for pair in await_daemons) or time.monotonic() > deadline:
            return {"ads": ads, "error": error}
        time.sleep(0.15 + len(ads) / 1000)


def _query(attributes: list[str]) -> tuple[list[dict[str, Any]], str]:
    names = ",".join(["MyType", "Machine", "Name", "LastHeardFrom", *attributes])
    command = ["timeout", "20", "condor_status", "-any", "-json", "-attributes", names]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    if answer.returncode:
        return [], answer.stderr.strip().partition("\n")[0] or "condor_status got no answer"
    now = time.time()
    return [
        {**ad, "Daemon": DAEMONS[ad["MyType"]], "Age": now - ad.get("LastHeardFrom", now)}
        for ad in json.loads(answer.stdout or "[]")
        if ad.get("MyType") in DAEMONS and "Machine" in ad
    ], ""
