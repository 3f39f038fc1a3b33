"""Writing a table that a spreadsheet can open safely, and any other file of a record."""

from __future__ import annotations

import contextlib
import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TextIO

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.files import atomic_write

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|-Infinity", re.ASCII)
# A spreadsheet takes a cell that starts so for a formula.
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")


def write_table(path: Path, columns: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    cells = ([_as_text(c) if isinstance(c, str) else c for c in r] for r in chain([columns], rows))
    with replacing(path) as file:
        csv.writer(file).writerows(cells)


def _as_text(cell: str) -> str:
    cell = cell.replace("\0", "\ufffd")
    return f"'{cell}" if _FORMULA.match(cell) and not NUMBER.fullmatch(cell) else cell


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            yield file
    except OSError as error:
        raise StepError(
            f"{path} cannot be written: {error.strerror}",
            "Free some space on this machine, or name another folder with --output.",
            code="local_file_unusable",
        ) from error
