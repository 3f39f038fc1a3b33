"""Mappings and lists that remember each item's line, and how it was typed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from kiso_htcondor.base.errors import Place


class _Located:
    def __init__(self, file: str, line: int = 0) -> None:
        self.file = file
        self.line = line
        self.lines: dict[Any, int] = {}
        self.typed: dict[Any, str] = {}  # the text of items that YAML reads as something else

    def place(self, key: Any = None) -> Place:
        return Place(self.file, self.lines.get(key, self.line))


class Map(_Located, dict[str, Any]):
    def put(self, key: str, source: Map | Seq, source_key: Any) -> None:
        """Copy an item of `source`, with its line and its text."""
        self[key] = source[source_key]
        self.lines[key] = source.place(source_key).line
        if source_key in source.typed:
            self.typed[key] = source.typed[source_key]

    def child(self, key: str) -> Map:
        """Return the mapping under `key`, or an empty one if something else is there."""
        value = self.get(key)
        return value if isinstance(value, Map) else Map(self.file, self.place(key).line)

    def listed(self, key: str) -> list[tuple[Any, Place]]:
        """Return the items of the list under `key`, without those that the schema has refused."""
        items = self.get(key)
        if not isinstance(items, Seq):
            return []
        return [(item, items.place(index)) for index, item in enumerate(items) if item is not None]

    def children(self, key: str) -> Iterator[tuple[Map, Place]]:
        """Yield the mappings that are listed under `key`, and skip whatever else is there."""
        return ((item, place) for item, place in self.listed(key) if isinstance(item, Map))


class Seq(_Located, list[Any]):
    def add(self, value: Any, line: int) -> None:
        self.lines[len(self)] = line
        self.append(value)


def located(value: Any, file: str) -> Any:
    """Convert what another parser has read. It has no lines."""
    if isinstance(value, Mapping):
        mapping = Map(file)
        mapping.update((str(key), located(item, file)) for key, item in value.items())
        mapping.typed = _texts(mapping.items())
        return mapping
    if isinstance(value, list | tuple):
        items = Seq(file)
        items.extend(located(item, file) for item in value)
        items.typed = _texts(enumerate(items))
        return items
    return value


def _texts(items: Any) -> dict[Any, str]:
    return {key: str(item) for key, item in items if isinstance(item, int | float)}


def plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value
