"""How many cores and how much memory a rehearsal's nodes offer, and how much its engine needs."""

from __future__ import annotations

from typing import Any

from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.model.experiment import Node
from kiso_htcondor.model.rehearsal import MORE_MEMORY
from kiso_htcondor.sites.local.engine import Engine
from kiso_htcondor.sites.vagrant.layout import FLAVOURS

_NODE_MB, _SPARE_MB = 100, 500  # for an idle node, and for the engine and a first job
# Those of Kiso's FABRIC provider differ from Vagrant's in this one.
_FABRIC_FLAVOURS = FLAVOURS | {"big": {"core": 2, "mem": 3072}}


def size_in_file(node: Node) -> dict[str, int]:
    """Its `cpus` and `memory_mb`, as far as the file tells."""
    described, flavour = node.settings.get("flavour_desc"), node.settings.get("flavour")
    size: dict[str, Any] = {}
    if node.testbed == "vagrant":
        size = described or FLAVOURS[flavour or "tiny"]
    elif node.testbed == "fabric" and isinstance(described, dict):
        size = {"core": described.get("core"), "mem": 1024 * _number(described.get("mem"))}
    elif node.testbed == "fabric":
        size = _FABRIC_FLAVOURS.get(str(flavour), {})
    given = {"cpus": int(_number(size.get("core"))), "memory_mb": int(_number(size.get("mem")))}
    return {name: amount for name, amount in given.items() if amount > 0}


def _number(value: Any) -> float:
    return float(value) if isinstance(value, int | float) and value < 1e9 else 0


def memory_for_a_node(engine: Engine) -> int:
    """In MB. The rest is the engine's own, so that a greedy job cannot take that down."""
    total = engine.facts.memory_mb
    return total - max(total // 10, 300)


def check_engine(engine: Engine, nodes: int) -> None:
    if engine.facts.lack:
        raise InputError([engine.facts.lack])
    if (has := engine.facts.memory_mb) < (needed := _SPARE_MB + nodes * _NODE_MB):
        message = f"{nodes} node(s) need {needed:,} MB of memory, and {engine.name} has {has:,} MB"
        raise InputError([Problem(Place("--local"), message, f"{MORE_MEMORY}, or rehearse fewer.")])
