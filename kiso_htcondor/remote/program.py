"""Calling one of the programs in `on_node` on a node."""

from __future__ import annotations

import json
import shlex
from pathlib import Path
from typing import Any

from kiso_htcondor.errors import StepError
from kiso_htcondor.model import Node
from kiso_htcondor.remote.connect import Connections

_PROGRAMS = Path(__file__).parent.with_name("on_node")


def call(
    connections: Connections,
    node: Node,
    python: str,
    program: str,
    arguments: dict[str, Any],
    timeout: float = 120,
) -> Any:
    source = (_PROGRAMS / f"{program}.py").read_text(encoding="utf-8")
    source += f"\nimport json\nprint(json.dumps(main(**json.loads({json.dumps(arguments)!r}))))\n"
    result = connections.run(
        node, f"{shlex.quote(python)} -I -S -", stdin=source.encode(), timeout=timeout
    )
    if result.status:
        last_line = result.complaint.rpartition("\n")[2]
        if "No space left" in last_line:
            raise StepError("the disk is full", "Free some space on the node, then run `up` again.")
        raise StepError(
            "a check could not run on the node", "Run `kiso-htcondor up` again.", last_line
        )
    return json.loads(result.stdout)
