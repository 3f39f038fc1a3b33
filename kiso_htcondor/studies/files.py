"""Writing `study.csv`, `study.html` and `figures/`. Importing this loads the plotting library."""

from __future__ import annotations

import base64
import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import matplotlib

from kiso_htcondor.accounting import plots
from kiso_htcondor.accounting.page import template
from kiso_htcondor.accounting.tables import replacing, write_table
from kiso_htcondor.base.state import read_record, write_record
from kiso_htcondor.base.version import __version__
from kiso_htcondor.runs.store.output import STUDY_NOTES
from kiso_htcondor.studies.comparison import Comparison
from kiso_htcondor.studies.figures import draw
from kiso_htcondor.studies.series import MOST_METRICS, charts

_MOST_FIGURES = 60


@dataclass(frozen=True)
class _Drawn:
    name: str
    caption: str
    source: str


@dataclass(frozen=True)
class _Written:
    figures: list[str] = field(default_factory=list)


def write_comparison(
    folder: Path, comparison: Comparison
) -> tuple[list[dict[str, Any]], list[Path]]:
    """Return its rows, and its figures' files."""
    rows = comparison.rows(folder)
    write_table(folder / "study.csv", rows[0] if rows else (), (row.values() for row in rows))
    (folder / "figures").mkdir(exist_ok=True)
    # Publishers refuse the Type 3 fonts that a PDF would otherwise have.
    with plots.own_style(), matplotlib.rc_context({"pdf.fonttype": 42}):
        drawn = list(islice(_draw_all(folder / "figures", comparison), _MOST_FIGURES))
    names = [f"{each.name}.{kind}" for each in drawn for kind in ("pdf", "svg")]
    note = folder / STUDY_NOTES / "written.json"
    for stale in set((read_record(_Written, note) or _Written()).figures) - set(names):
        (folder / "figures" / Path(stale).name).unlink(missing_ok=True)
    write_record(note, _Written(names))
    metrics = list(dict.fromkeys(name for run in comparison.runs for name in run.measured.metrics))
    page = template(Path(__file__).with_name("study.html.j2")).render(
        comparison=comparison,
        figures=drawn,
        is_cut=len(drawn) == _MOST_FIGURES or len(metrics) > MOST_METRICS,
        metrics=metrics[:4],
        report_of=lambda run: os.path.relpath(run.measured.folder / "report.html", folder),
        version=__version__,
    )
    with replacing(folder / "study.html") as file:
        file.write(page)
    return rows, [folder / "figures" / name for name in names]


def _draw_all(folder: Path, comparison: Comparison) -> Iterator[_Drawn]:
    taken = set[str]()
    for chart in charts(comparison):
        name = re.sub(r"[^\w.-]+", "_", chart.key)[:60]
        name += f"-{len(taken)}" * (name.casefold() in taken)
        taken.add(name.casefold())
        figure, left_out = draw(chart, comparison.varied.get(chart.across, [""]))
        figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
        figure.set_layout_engine("none")  # it is laid out now
        figure.savefig(text := io.StringIO(), format="svg", metadata={"Date": None})
        (folder / f"{name}.svg").write_bytes(svg := text.getvalue().encode(errors="replace"))
        caption = chart.caption + f" Only study.csv has {left_out} more series." * bool(left_out)
        yield _Drawn(name, caption, f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}")
