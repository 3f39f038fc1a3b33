"""On any node: can it reach the nodes that it must call, and does the manager accept it?"""

from __future__ import annotations

import socket
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from kiso_htcondor.on_node.tools import run_tool


def main(calls: list[list[Any]]) -> dict[str, Any]:
    """Each call is [address, port], the manager first. An empty string means that all is well."""
    with ThreadPoolExecutor(64) as threads:
        errors = list(threads.map(dial_error, calls))
    return {"calls": errors, "login": "" if errors[0] else _log_in()}


def dial_error(call: list[Any]) -> str:
    try:
        socket.create_connection((call[0], call[1]), timeout=4).close()
    except OSError as error:
        return error.strerror or "no answer"
    return ""


def _log_in() -> str:
    answer = run_tool("condor_status", "-collector", "-af", "Name", seconds=20)
    return (answer.stderr.strip() or "no answer") if answer.returncode else ""
