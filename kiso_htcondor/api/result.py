"""What all results share: JSON, the command's text, and a notebook's view."""

from __future__ import annotations

from dataclasses import dataclass, fields, is_dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from kiso_htcondor.base.table import Table

_ROWS_SHOWN = 60

Self = TypeVar("Self", bound="Result")


@dataclass(frozen=True)
class Result:
    """Its fields are the keys of the command's JSON, and `str` gives what the command prints."""

    def to_json(self) -> dict[str, Any]:
        return {field.name: _plain(getattr(self, field.name)) for field in fields(self)}

    def shown_as(
        self: Self, text: str, table: Table | None = None, *, printed: bool = True
    ) -> Self:
        """The table stands above the text. One that is not `printed` is for notebooks alone."""
        object.__setattr__(self, "_view", (text, table, printed))
        return self

    def __str__(self) -> str:
        text, table, printed = self._shown()
        return "\n\n".join(filter(None, [str(table) if table and printed else "", text]))

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/plain": str(self), "text/html": self._html()}

    def _html(self) -> str:
        from kiso_htcondor.base.markup import html_table, html_text

        text, table, _ = self._shown()
        if table is None or not table.rows:
            return html_text(text)
        html = html_table(table.headings, table.rows[:_ROWS_SHOWN])
        if len(table.rows) > _ROWS_SHOWN:
            html += f"<p>The first {_ROWS_SHOWN} of {len(table.rows)} rows.</p>"
        return html + html_text(text)

    def _shown(self) -> tuple[str, Table | None, bool]:
        return vars(self).get("_view") or (repr(self), None, False)


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    if isinstance(value, Path):
        return str(value)
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value]
