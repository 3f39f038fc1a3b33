"""`compare`: put folders of results side by side. It needs no pool."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.runs.store.output import STUDY_NOTES
from kiso_htcondor.studies.comparison import of_folders
from kiso_htcondor.studies.files import write_comparison
from kiso_htcondor.studies.folder import claim
from kiso_htcondor.studies.measurements import read_measurement
from kiso_htcondor.studies.results import Compared


def compare(folders: Sequence[Path], output: Path | None) -> Compared:
    if not folders:
        fix = "Name folders of results, as in `kiso-htcondor compare results/*`."
        raise InputError([Problem(Place("DIR"), "there is nothing to compare", fix)])
    found = {path.resolve(): path for folder in folders for path in _runs_in(folder)}
    measured = [read_measurement(path.absolute()) for path in found.values()]
    # A pool's history is no run, and a copy of a run is no repetition.
    runs = list({each.run: each for each in measured if each.run}.values())
    if not runs:
        fix = "Name a folder that `run` or `study` has written, or one that holds such folders."
        raise InputError([Problem(Place(str(folders[0])), "it holds no run's results", fix)])
    comparison, folder = of_folders(runs), (output or Path("results/compare")).absolute()
    claim(folder)
    rows, figures = write_comparison(folder, comparison)
    succeeded = all(run.succeeded for run in runs)
    return Compared(comparison.title, succeeded, folder, rows, figures, comparison.notes)


def _runs_in(folder: Path) -> Iterator[Path]:
    if (folder / "run.json").exists():
        yield folder
    elif inside := [path.parent for path in folder.glob("*/run.json")]:
        yield from sorted(inside, key=lambda p: re.sub(r"\d+", lambda n: n[0].zfill(12), p.name))
    elif not (folder / STUDY_NOTES).exists():  # or an earlier comparison, which a * has matched
        message = "it holds no run's results" if folder.is_dir() else "there is no such folder"
        fix = "Name a folder that has a run.json, or one that holds such folders."
        raise InputError([Problem(Place(str(folder)), message, fix)])
