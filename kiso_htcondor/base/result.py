"""What the commands' results share: JSON, the printed text, and a notebook's view."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, TextIO

from kiso_htcondor.base.table import Table

_ROWS_SHOWN = 60


def for_text(default: Any) -> Any:
    """Declare a field that serves only the wording. Keyword-only fields stay out of the JSON."""
    return field(default=default, kw_only=True, repr=False, compare=False)


@dataclass(frozen=True)
class Result:
    """Its fields are the keys of the command's JSON, and `str` gives what the command prints."""

    prints_table: ClassVar[bool] = True  # False leaves the table to notebooks
    # By the API, so that its commands work. Spelled out, since mypy does not see into `for_text`.
    completed_summary: str | None = field(default=None, kw_only=True, repr=False, compare=False)

    @property
    def table(self) -> Table | None:
        return None

    @property
    def summary(self) -> str:
        """Our own words, below the table."""
        return ""

    @property
    def text(self) -> str:
        """All that stands below the table. A subclass adds what nodes and jobs have said."""
        return self.completed_summary or self.summary

    def to_json(self) -> dict[str, Any]:
        return {key: _plain(value) for key, value in self._items()}

    def write_json(self, stream: TextIO) -> None:
        """A list goes an item at a time, since a sweep's million rows would not fit in memory."""
        stream.write("{")
        for number, (key, value) in enumerate(self._items()):
            stream.write(f"{',' * bool(number)}\n  {json.dumps(key)}: ")
            if isinstance(value, Sequence) and value and not isinstance(value, str):
                for position, item in enumerate(value):
                    stream.write(f"{',' if position else '['}\n    {json.dumps(_plain(item))}")
                stream.write("\n  ]")
            else:
                stream.write(json.dumps(_plain(value)))
        stream.write("\n}\n")

    def _items(self) -> Iterator[tuple[str, Any]]:
        return ((each.name, getattr(self, each.name)) for each in fields(self) if not each.kw_only)

    def __str__(self) -> str:
        table = self.table if self.prints_table else None
        return "\n\n".join(filter(None, [str(table or ""), self.text]))

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from kiso_htcondor.base.markup import html_table, html_text

        html = ""
        if (table := self.table) and table.rows:
            html = html_table(table.headings, table.rows[:_ROWS_SHOWN])
            if len(table.rows) > _ROWS_SHOWN:
                html += f"<p>The first {_ROWS_SHOWN} of {len(table.rows)} rows.</p>"
        return {"text/plain": str(self), "text/html": html + html_text(self.text)}


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    if isinstance(value, Path):
        return str(value)
    if hasattr(value, "to_json"):
        return value.to_json()
    if is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in fields(value)}
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value]
