"""What `study` and `compare` return."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kiso_htcondor.base.errors import Finding
from kiso_htcondor.base.result import Result
from kiso_htcondor.base.table import Table


@dataclass(frozen=True)
class Compared(Result):
    prints_table = False

    name: str
    succeeded: bool  # every run has
    output: Path
    runs: list[dict[str, Any]] = field(repr=False)  # the rows of study.csv
    figures: list[Path] = field(repr=False)
    notes: list[str]

    @property
    def table(self) -> Table | None:
        columns = list(self.runs[0]) if self.runs else []
        shown = columns[: columns.index("makespan_seconds") + 1] if columns else []
        return Table(shown, [[row[name] for name in shown] for row in self.runs])

    @property
    def summary(self) -> str:
        where = f"Table: {self.output / 'study.csv'}", f"Report: {self.output / 'study.html'}"
        verdict = "all succeeded" if self.succeeded else "not all succeeded"
        return "\n".join([f"{self.name}: {len(self.runs)} run(s), {verdict}.", *self.notes, *where])


@dataclass(frozen=True)
class Studied(Result):
    succeeded: bool
    studies: list[Compared]
    new_runs: int  # that this command has made
    findings: list[Finding] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n\n".join([*map(str, self.findings), super().text])

    @property
    def summary(self) -> str:
        idle = [] if self.new_runs else ["Every run was there already. --force starts anew."]
        return "\n\n".join([*idle, *(study.summary for study in self.studies)])
