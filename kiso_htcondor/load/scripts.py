"""Reads `software: shell`, and tells which nodes each script is for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from kiso_htcondor.load.document import Map
from kiso_htcondor.model.experiment import Node, Script

_DEFAULT_EXECUTABLE = "/bin/bash"  # Kiso's


def read_scripts(software: Map) -> Iterator[Script]:
    """The schema has reported what is left out."""
    for item, place in software.children("shell"):
        if "labels" in item and "script" in item:
            labels = tuple(label for label, _ in item.listed("labels"))
            yield Script(labels, item.get("executable", _DEFAULT_EXECUTABLE), item["script"], place)


def scripts_for(node: Node, scripts: Sequence[Script]) -> tuple[Script, ...]:
    return tuple(script for script in scripts if not set(script.labels).isdisjoint(node.labels))
