"""The laptop's note that a study has given a pool settings which its file does not have."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from kiso_htcondor.base.state import read_record, state_folder, write_record
from kiso_htcondor.model.experiment import Experiment


@dataclass(frozen=True)
class Varied:
    study: str
    pool: str
    settings: list[str]
    instance: str  # the folder of the run that has them


class VariedNote:
    def __init__(self, experiment: Experiment, *, local: bool) -> None:
        self._pools = {pool.name for pool in experiment.pools}
        self._path: Path = state_folder(experiment.path, local=local) / "varied.json"

    def read(self) -> Varied | None:
        note = read_record(Varied, self._path)
        return note if note and note.pool in self._pools else None

    def write(self, note: Varied) -> None:
        write_record(self._path, note)

    def clear(self) -> None:
        if self.read():
            self._path.unlink(missing_ok=True)
