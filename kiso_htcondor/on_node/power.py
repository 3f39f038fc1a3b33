"""On the manager: which nodes sleep, and which controller may wake them.

Every function takes one lock, so that a change is made whole, and only by the lease's holder.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from kiso_htcondor.on_node.files import atomic_write
from kiso_htcondor.on_node.tools import tool_output

STATE = Path("/var/lib/kiso-htcondor")
LEASE = Path("/run/kiso-htcondor-autoscale")
LEASE_SECONDS = 15


def main(
    token: str | None = None,
    lease: str | None = None,
    changes: dict[str, list[Any]] | None = None,
    file: str | None = None,
    format: int = 1,
) -> dict[str, Any]:
    """`lease` is "take", "renew" or "release". A change is [the old entry or None, the new].

    With a token, nothing is changed unless it holds the lease, which is then renewed.
    """
    with _locked():
        holder = _holder()
        if token and (holder == token or (lease == "take" and not holder)):
            holder = "" if lease == "release" else token
            _write(LEASE, f"{holder} {time.monotonic() + LEASE_SECONDS}")
        if lease == "renew":
            return {}
        text, done, roster = _read(STATE / "power.json"), [], STATE / "pool.json"
        # Without pool.json, `down` has been here.
        if (changes or file is not None) and token in (None, holder) and roster.exists():
            record = json.loads(text or json.dumps({"format": format, "file": "", "nodes": {}}))
            done = _change(record["nodes"], changes or {})
            record["file"] = record["file"] if file is None else file
            text = json.dumps(record, indent=1, sort_keys=True)
            _write(STATE / "power.json", text)
        return {
            "record": text,
            "done": done,
            "roster_version": roster.stat().st_mtime_ns if roster.exists() else 0,
            "now": time.time(),
            "controlled": bool(holder),
            "ours": holder == token,
        }


def keep_slots(machines: dict[str, str], unless: str) -> list[str]:
    """Store the collector's ads of these nodes' slots. Return the ids of those that had any."""
    query = f'SlotType =!= "Dynamic" && !({unless})'
    ads: dict[str, list[str]] = {}
    for ad in tool_output("condor_status", "-long", "-constraint", query).split("\n\n"):
        machine = f"\n{ad}\n".partition('\nMachine = "')[2].partition('"\n')[0]
        ads.setdefault(machine, []).append(ad)
    listed = {node: "\n\n".join(ads[name]) for node, name in machines.items() if name in ads}
    keep("slots", listed)
    return list(listed)


def keep(kind: str, texts: dict[str, str]) -> None:
    with _locked():
        for node, text in texts.items():
            _write(_kept(kind, node), text)


def kept(kind: str, nodes: list[str]) -> dict[str, str]:
    return {node: text for node in nodes for text in [_read(_kept(kind, node))] if text}


def history() -> list[Any]:
    """Each time that a machine was turned on or off: [time, node id, whether on]."""
    switches = []
    for line in _read(STATE / "autoscale/history").splitlines():
        with contextlib.suppress(ValueError):  # a full disk may have cut a line short
            switches.append(json.loads(line))
    return switches


def _change(nodes: dict[str, Any], changes: dict[str, list[Any]]) -> list[str]:
    done, lines = [], []
    for node, (expected, new) in changes.items():
        old = nodes.get(node)
        if expected and any((old or {}).get(key) != expected[key] for key in ("state", "since")):
            continue
        was_on, is_on = (bool(each and each["state"] != "asleep") for each in (old, new))
        if was_on != is_on:
            lines.append(json.dumps([round(time.time(), 1), node, is_on]) + "\n")
        if new:
            nodes[node] = new
        elif nodes.pop(node, None):
            for kind in ("slots", "setup"):
                with contextlib.suppress(FileNotFoundError):
                    _kept(kind, node).unlink()
        done.append(node)
    if lines:
        (STATE / "autoscale").mkdir(mode=0o700, exist_ok=True)
        with (STATE / "autoscale/history").open("a", encoding="utf-8") as switches:
            switches.writelines(lines)
    return done


def _kept(kind: str, node: str) -> Path:
    return STATE / "autoscale" / kind / quote(node, safe="")


def _holder() -> str:
    """/run is emptied at boot, when the monotonic clock starts again."""
    token, _, until = _read(LEASE).partition(" ")
    return token if until and float(until) > time.monotonic() else ""


@contextlib.contextmanager
def _locked() -> Iterator[None]:
    with LEASE.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    atomic_write(path, text)
