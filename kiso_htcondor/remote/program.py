"""Calling one of the programs in `on_node` on a node."""

from __future__ import annotations

from typing import Any

from kiso_htcondor.model import Node
from kiso_htcondor.remote.connect import Connections


def call(
    connections: Connections,
    node: Node,
    python: str,
    program: str,
    arguments: dict[str, Any],
    timeout: float = 120,
) -> Any:
    return connections.host(node).call(program, arguments, python=python, timeout=timeout)
