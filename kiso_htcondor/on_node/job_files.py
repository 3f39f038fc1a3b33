"""On a submit node: what the files of jobs say about them."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.dagman_out import DagmanOut
from kiso_htcondor.on_node.event_log import EventType, events_in, read_events
from kiso_htcondor.on_node.files import tail_of

_TAIL_BYTES = 100_000
_START_ERRORS = EventType.SHADOW_EXCEPTION, EventType.REMOTE_ERROR


def main(folders: list[str], logs: dict[str, str], dag_logs: dict[str, str]) -> dict[str, Any]:
    """The logs, and the errors found in them, are by cluster."""
    start_errors = {log: _start_errors(log) for log in set(logs.values())}
    return {
        "missing_folders": [folder for folder in folders if _is_missing(Path(folder))],
        "errors": {
            **{cluster: start_errors[log].get(cluster, "") for cluster, log in logs.items()},
            **{cluster: _dag_errors(cluster, log) for cluster, log in dag_logs.items()},
        },
    }


def commands(folder: str, name: str) -> list[tuple[str, str]]:
    """For each command of a submit file: its last line, with the place."""
    found = {}
    with contextlib.suppress(OSError), Path(folder, name).open(errors="replace") as file:
        for number, line in enumerate(file, 1):
            command = re.match(r"\s*([+\w.]+)\s*=", line)
            if command:
                shown = re.sub(r"://[^\s,]*[@?][^\s,]*", "://...", line.strip())  # may be secret
                found[command[1].lower()] = f"{name}:{number}: {shown[:200]}"
    return list(found.items())[:1000]


def post_scripts(logs: list[str]) -> list[tuple[int, tuple[int | None, int | None]]]:
    """How each ended, with its node's cluster, as far as these logs of DAGs can still be read."""
    endings = {}
    for log in logs:
        with contextlib.suppress(OSError):
            for event in read_events(log):
                if event.type == EventType.POST_SCRIPT_TERMINATED:
                    endings[event.cluster] = event.ending()
    return [(cluster, ending) for cluster, ending in endings.items() if ending]


def _is_missing(folder: Path) -> bool:
    with contextlib.suppress(PermissionError):
        return not folder.exists()
    return False


def _start_errors(log: str) -> dict[str, str]:
    """Only the job's log keeps them."""
    events = events_in(tail_of(log, _TAIL_BYTES))
    return {str(event.cluster): event.line(1) for event in events if event.type in _START_ERRORS}


def _dag_errors(cluster: str, log: str) -> str:
    text = tail_of(log, _TAIL_BYTES).decode(errors="replace")
    return "\n".join(DagmanOut.parse(text, cluster).lines)
