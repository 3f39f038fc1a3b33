"""An item of `experiments` with `kind: htcondor`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kiso_htcondor.base.errors import Place
from kiso_htcondor.model.sweep import Sweep

NODES, SETTING = "nodes", "config."  # the names under `vary` that are no variables


@dataclass(frozen=True)
class Study:
    name: str
    place: Place
    main: Path | None  # or else it has a `command` and a `sweep`
    command: tuple[str, ...]
    sweep: Sweep | None = field(hash=False)
    count: int
    vary: Mapping[str, tuple[str, ...]] = field(hash=False)
    variables: Mapping[str, str] = field(hash=False)  # with the file's, and without those varied
    submit_node_labels: tuple[str, ...]
    timeout: float | None
    places: Mapping[str, Place] = field(hash=False)  # of its keys, and of each `vary.NAME`


def is_variable(name: str) -> bool:
    return name != NODES and not name.startswith(SETTING)
