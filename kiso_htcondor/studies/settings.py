"""Giving the pool a study's settings, and then the file's own again, even after a kill."""

from __future__ import annotations

import contextlib
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO

from kiso_htcondor.base.file_lock import locked
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.base.state import state_folder
from kiso_htcondor.inventory.varied_settings import Varied, VariedNote
from kiso_htcondor.model.experiment import Experiment
from kiso_htcondor.runs.context import open_context
from kiso_htcondor.runs.store.output import run_in
from kiso_htcondor.sites.sites import Sites
from kiso_htcondor.studies.folder import read_note

Up = Callable[[Experiment], object]
_GUARDIAN = "kiso_htcondor.commands.study_guardian"


@contextlib.contextmanager
def one_study_at_a_time(
    experiment: Experiment, sites: Sites, progress: Progress
) -> Iterator[IO[str]]:
    folder = state_folder(experiment.path, local=sites.local)
    waiting = "waiting for another study of this file to end"
    with locked(folder / "study.lock", on_wait=lambda: progress.note(waiting)) as lock:
        yield lock


class PoolSettings:
    def __init__(self, experiment: Experiment, sites: Sites, progress: Progress, up: Up) -> None:
        self._experiment, self._sites, self._progress, self._up = experiment, sites, progress, up
        self._note = VariedNote(experiment, local=sites.local)
        self._applied: Mapping[str, str] | None = None

    @property
    def are_undone(self) -> bool:
        """By an `up` of the user's."""
        return self._applied is not None and not self._note.read()

    def apply(self, varied: Experiment, settings: Mapping[str, str], note: Varied) -> None:
        is_needed = settings != self._applied or self.are_undone
        self._note.write(note)
        if is_needed:
            self._applied = None
            self._up(varied)
            self._applied = settings

    def restore(self) -> None:
        """The run that is under way goes first, since it would end under other settings."""
        if not (note := self._note.read()):
            return
        self._progress.note("putting the file's own settings back")
        instance = Path(note.instance)
        if (run := run_in(instance)) and (own := read_note(instance)) and not own.ended:
            with open_context(self._experiment, self._sites, self._progress) as context:
                for stored in (each for each in context.all_runs()[0] if each.id == run):
                    with context.advising(stored.member, ""):
                        stored.remove_jobs()
        self._up(self._experiment)
        self._applied = None

    @contextlib.contextmanager
    def guarded(self, lock: IO[str]) -> Iterator[None]:
        """A process of its own restores them if this one dies. It holds the `lock` until then."""
        experiment, local = self._experiment, self._sites.local
        arguments = [str(experiment.path), str(int(local)), experiment.chosen or ""]
        with (state_folder(experiment.path, local=local) / "study-guardian.log").open("w") as log:
            guardian = subprocess.Popen(
                [sys.executable, "-m", _GUARDIAN, *arguments],
                *(0, None, subprocess.PIPE, log, log),
                pass_fds=[lock.fileno()],
                start_new_session=True,
                cwd="/",
            )
        assert guardian.stdin
        with guardian.stdin:
            try:
                yield
            finally:
                self.restore()
                guardian.kill()
                guardian.wait()
