"""A study's folder of results, which is all the state that it has."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.base.state import read_record, write_record
from kiso_htcondor.load.report import listed
from kiso_htcondor.runs.store.output import NOTES, STUDY_NOTES
from kiso_htcondor.studies.order import Trial

_INSTANCE = re.compile(r"instance-(\d+)")
_WRITTEN = ("study.csv", "study.html", "figures")


@dataclass(frozen=True)
class InstanceNote:
    study: str
    repetition: int
    values: dict[str, str]
    ended: bool = False
    cause: str | None = None  # why it failed
    other_jobs: int | None = None  # that shared the pool with it; None if that could not be told
    seconds: float = 0  # from its upload to its record

    @property
    def trial(self) -> Trial:
        return Trial.of(self.values, self.repetition)


@dataclass(frozen=True)
class Basis:
    """All that must stay the same for a study's runs to be comparable."""

    definition: dict[str, str] = field(default_factory=dict)  # by what to call each part
    inputs: dict[str, str] = field(default_factory=dict)  # the project's files, to their digests


def read_note(instance: Path) -> InstanceNote | None:
    return read_record(InstanceNote, instance / NOTES / "study.json")


def write_note(instance: Path, note: InstanceNote) -> None:
    (instance / NOTES).mkdir(parents=True, exist_ok=True)
    write_record(instance / NOTES / "study.json", note)


def instance_number(instance: Path) -> int | None:
    found = _INSTANCE.fullmatch(instance.name)
    return int(found[1]) if found else None


def claim(path: Path) -> None:
    """Mark a folder as one for a study's files, unless they would replace someone's own."""
    if not (path / STUDY_NOTES).is_dir():
        if taken := [name for name in _WRITTEN if os.path.lexists(path / name)]:
            message = f"the study's files would replace its {', '.join(taken)}"
            raise InputError([Problem(Place(str(path)), message, "Name another with --output.")])
        (path / STUDY_NOTES).mkdir(parents=True)


class StudyFolder:
    def __init__(self, path: Path) -> None:
        self.path, self._basis = path, path / STUDY_NOTES / "basis.json"
        self._numbers = itertools.count()

    def instances(self) -> Iterator[tuple[Path, InstanceNote]]:
        paths = (path for path in self.path.glob("instance-*") if _INSTANCE.fullmatch(path.name))
        for path in sorted(paths, key=lambda path: instance_number(path) or 0):
            if note := read_note(path):
                yield path, note

    def new_instance(self) -> Path:
        paths = (self.path / f"instance-{number}" for number in self._numbers)
        return next(itertools.filterfalse(os.path.lexists, paths))

    def hold_to(self, now: Basis, is_ignored: Callable[[str], object], place: Place) -> None:
        """Raises InputError if the runs that it has were made of something else."""
        before = read_record(Basis, self._basis)
        if before == now:
            return
        if not (before and any(self.instances())):
            write_record(self._basis, now)
            return
        parts = [k for k in before.definition | now.definition if _differs(k, before, now)]
        files = (n for n in before.inputs | now.inputs if before.inputs.get(n) != now.inputs.get(n))
        if changed := [*parts, *sorted(itertools.filterfalse(is_ignored, files))]:
            message = f"since the runs in {self.path}, this has changed: {listed(changed, 8)}"
            fix = "Undo that, or add --force to set those runs aside and start anew."
            fix += " If no job reads such a file, name it in .kisoignore." * (changed != parts)
            raise InputError([Problem(place, message, fix)])

    def set_aside(self, path: Path) -> Path:
        """An instance, or the whole folder. Its number is then free again."""
        home = path.with_name(f"{path.name}-earlier" if path == self.path else "set-aside")
        home.mkdir(exist_ok=True)
        (home / STUDY_NOTES).mkdir(exist_ok=True)
        places = (home / str(number) for number in itertools.count(1))
        self._numbers = itertools.count()
        return path.rename(next(itertools.filterfalse(os.path.lexists, places)))


def _differs(part: str, before: Basis, now: Basis) -> bool:
    """What only one of them has is varied by the other, and so is in each run's row."""
    return len({each.definition.get(part) for each in (before, now)} - {None}) > 1
