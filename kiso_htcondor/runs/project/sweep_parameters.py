"""From what was typed about a sweep to its parameters, checked against its command."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from kiso_htcondor.base.errors import Place, Problem
from kiso_htcondor.load import grids
from kiso_htcondor.load.report import Report
from kiso_htcondor.load.tables import read_table
from kiso_htcondor.model.sweep import Parameters, Resources, Sweep
from kiso_htcondor.on_node.placeholders import PLACEHOLDER

Grid = Mapping[str, str | Sequence[object]] | Sequence[str]


@dataclass(frozen=True)
class SweepFlags:
    grid: Grid = field(default=())
    table: Path | None = None
    cpus: int | None = None
    memory: str | int | None = None
    disk: str | int | None = None
    gpus: int | None = None
    timeout: float | None = None

    def __bool__(self) -> bool:
        return bool(self.grid) or replace(self, grid=()) != SweepFlags()

    def over(self, earlier: Sweep) -> Sweep:
        """What is not given stays as it was."""
        for name, least in (("cpus", 1), ("gpus", 0), ("timeout", 0.001)):
            if (value := getattr(self, name)) is not None and not least <= value < 1e9:
                message, fix = f"it cannot be {value:g}", "Give a positive number."
                raise grids.mistake(Place(f"--{name}"), message, fix)
        given = {"cpus": self.cpus, "gpus": self.gpus, "timeout": self.timeout}
        for name, size in (("memory", self.memory), ("disk", self.disk)):
            given[f"{name}_mb"] = (
                None if size is None else grids.megabytes(size, Place(f"--{name}"))
            )
        resources = {**vars(earlier.resources), **{k: v for k, v in given.items() if v is not None}}
        table = str(self.table) if self.table else earlier.table
        return Sweep(earlier.grid | self._grid(), table, Resources(**resources), earlier.fixed)

    def _grid(self) -> dict[str, str]:
        words = [self.grid] if isinstance(self.grid, str) else self.grid
        pairs = words.items() if isinstance(words, Mapping) else map(grids.split_grid, words)
        grid = {}
        for name, values in pairs:
            if name in grid:
                fix = "Put all its values in one list."
                raise grids.mistake(Place(f"--grid {name}"), "it is given twice", fix)
            is_text = isinstance(values, str | int | float)
            grid[name] = str(values) if is_text else grids.as_typed(values)
        return grid


def read_parameters(sweep: Sweep, command: Sequence[str]) -> tuple[Parameters, list[Problem]]:
    """Return them with the warnings."""
    report, found = Report(), [each for word in command for each in PLACEHOLDER.finditer(word)]
    factors = [read_table(Path(sweep.table), sweep.table, report)] if sweep.table else []
    for name, typed in sweep.grid.items():
        place = Place(f"--grid {name}")
        factors.append(grids.grid_factor(name, grids.grid_values(typed, place), place))
    factors += [grids.grid_factor(n, [v], Place("variables")) for n, v in sweep.fixed.items()]
    parameters = grids.multiplied(factors)
    grids.check_placeholders(found, parameters.names, Place("COMMAND"))
    for name in sweep.grid.keys() - {each[1] for each in found}:
        fix = f"Write {{{name}}} in the command, unless you want repetitions."
        report.notice(Place(f"--grid {name}"), f"no task is told its {name}", fix)
    return parameters, list(report.finish())
