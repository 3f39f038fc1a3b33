"""A job's own parameters: its submit file's `queue` variables, or its DAG node's `VARS`."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from kiso_htcondor.runs.project.job_file import JobFile

_QUEUE = re.compile(
    r"(?i)queue\s+(?:(?:\d\S*|\$\S+)\s+)?([\w.]+(?:[\s,]+[\w.]+)*?)??\s*\b(?:in|from|matching)\b"
)


def queue_variables(job: JobFile) -> list[str]:
    """HTCondor tells their values, in a dry run."""
    lists = (found[1] or "Item" for line in job.lines() if (found := _QUEUE.match(line.text)))
    return list(dict.fromkeys(name for each in lists for name in re.findall(r"[\w.]+", each)))


def dag_parameters(job: JobFile, ours: Collection[str]) -> dict[str, Any]:
    """An event names a node without its sub-DAG, so a name that has two meanings has none."""
    nodes: dict[str, dict[str, str]] = {}
    for node in job.nodes:
        own = {
            name: re.sub(r"(?i)\$\((JOB|NODE_NAME)\)", node.name.replace("\\", r"\\"), value)
            for name, value, _ in node.variables
            if name not in ours
        }
        nodes[node.name] = own if nodes.get(node.name, own) == own else {}
    return {"nodes": {name: own for name, own in nodes.items() if own}}
