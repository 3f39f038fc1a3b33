"""A sweep's table, as a spreadsheet or an editor has saved it. Every value stays text."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from kiso_htcondor.base.errors import Place
from kiso_htcondor.load import limits
from kiso_htcondor.load.grids import mistake
from kiso_htcondor.load.report import Report
from kiso_htcondor.load.text import ODD_SPACES, UnreadableError, read_text
from kiso_htcondor.model.sweep import Factor

_SEPARATORS = "\t;,|"
_NONE = "\x1f"  # which no text has
_WORKBOOKS = (".xlsx", ".xls", ".xlsm", ".ods", ".numbers")
_BLANKS = f" \t{ODD_SPACES}"


def read_table(path: Path, name: str, report: Report) -> Factor:
    """`name` is what messages call the file."""
    if path.suffix.lower() in _WORKBOOKS:
        raise mistake(Place(name), "it is a workbook", "Save its sheet as CSV, and name that file.")
    try:
        text = read_text(path, name, limits.TABLE_BYTES, report)
    except UnreadableError as error:
        place = Place(name, error.line)
        raise mistake(place, f"cannot read the table: {error}", error.fix) from error
    rows = _rows(text, name)
    line, header = next(rows, (0, []))
    names = [cell.strip(_BLANKS) for cell in header]
    columns = [number for number, each in enumerate(names) if each]
    values = []
    for number, row in rows:
        _check_row(row, names, columns, Place(name, number))
        values.append(tuple(row[column] for column in columns))
        if len(values) > limits.TASKS:
            message = f"it has more rows than the limit of {limits.TASKS:,}"
            raise mistake(Place(name), message, "Split it into several sweeps.")
    if not values:
        fix = "Write the parameters' names in its first row, and then a row for each task."
        raise mistake(Place(name, line), "the table has no row of values", fix)
    return Factor(tuple(names[column] for column in columns), tuple(values), Place(name, line))


def _check_row(row: list[str], names: list[str], columns: list[int], place: Place) -> None:
    """The first column may have no name, as pandas and R leave that of their row numbers."""
    unnamed = (cell for n, cell in enumerate(row) if n and (n >= len(names) or not names[n]))
    if any(cell.strip(_BLANKS) for cell in unnamed):
        fix = "Start the table with a row that names each column. Quote a value with a separator."
        raise mistake(place, "this row has a value in a column that has no name", fix)
    if len(row) <= columns[-1]:
        message = f"this row has {len(row)} cell(s), and the first has {columns[-1] + 1}"
        raise mistake(place, message, "Give it a cell for each column, even an empty one.")


def _rows(text: str, name: str) -> Iterator[tuple[int, list[str]]]:
    """Those that are not empty, each with its first line."""
    if declared := re.match(r'"?sep=(.)"?\n', text):  # for Excel
        text = text[declared.end() - 1 :]
    first = re.search(rf'(?:"[^"]*"|[^\n])*?[^\s",;|{ODD_SPACES}](?:"[^"]*"|[^\n])*', text)
    header = re.sub(r'"[^"]*"', "x", first[0] if first else "")
    # The first row decides, since values may hold decimal commas. A name seldom has a tab or a `;`.
    separator = declared[1] if declared else next((s for s in _SEPARATORS if s in header), _NONE)
    is_spaced = f"{separator} " in header and not re.search(rf"[{separator}]\S", header)
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=is_spaced, strict=True
    )
    line = 1
    try:
        for row in reader:
            if any(cell.strip(_BLANKS) for cell in row):
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        fix = 'Start with the row of names. Close all quotes, and write one inside a cell as "".'
        raise mistake(Place(name, line), f"this row cannot be read: {error}", fix) from error
