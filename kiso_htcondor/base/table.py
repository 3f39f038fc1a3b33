"""Plain aligned columns, which read the same on a terminal, in a log and through grep."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    """A notebook may draw it in its own way."""

    headings: Sequence[str]
    rows: Sequence[Sequence[object]]

    def __str__(self) -> str:
        texts = (["-" if cell is None else str(cell) for cell in row] for row in self.rows)
        cells = [self.headings, *texts]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
