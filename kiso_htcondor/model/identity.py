"""What is stored about a machine, so that `sites.identity` finds it again in an edited file."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Identity:
    id: str
    name: str | None
    family: str  # only a node of the same family can be this machine
    traits: list[str]  # what tells it from the rest of its family
    site: str | None = None
    testbed: str | None = None
    partial: bool = False  # from a record that was written without the file's description


def stem(name: str) -> str:
    return name.rpartition("-")[0] or name
