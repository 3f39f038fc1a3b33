"""Which pool is meant, and what every command does before and after its own work."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from kiso_htcondor.api.advice import DEFAULT_FILE, FILE_VARIABLE, LOCAL_VARIABLE, NO, YES, Advice
from kiso_htcondor.api.arguments import PathName, as_path
from kiso_htcondor.api.display import open_progress
from kiso_htcondor.base.errors import InputError, KisoHTCondorError, Place, Problem, StepError
from kiso_htcondor.base.progress import Progress

if TYPE_CHECKING:
    from kiso_htcondor.model.experiment import Experiment
    from kiso_htcondor.sites.sites import Sites

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


@dataclass
class Work:
    experiment: Experiment
    local: bool
    progress: Progress
    bare: bool = False

    def do(
        self,
        command: Callable[Concatenate[Experiment, Sites, Progress, Arguments], Answer],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Answer:
        """Call a function of `commands`, which all begin with the same three parameters."""
        return command(self.experiment, self.sites, self.progress, *args, **kwargs)

    @property
    def sites(self) -> Sites:
        """New each time, since `up` and `down` change what there is to find."""
        from kiso_htcondor.sites.sites import Sites

        return Sites(self.experiment, local=self.local, bare=self.bare, progress=self.progress)


class Target:
    def __init__(self, file: PathName | None, local: bool | None, pool: str | None = None) -> None:
        self.pool = pool
        self._named = as_path(file or os.environ.get(FILE_VARIABLE) or DEFAULT_FILE)
        self._absolute = self._named
        with contextlib.suppress(FileNotFoundError):  # the current folder has been deleted
            self._absolute = self._named.absolute()
        self.local = _local_by_default() if local is None else local
        self.local_by_variable = self.local and local is None

    @property
    def file(self) -> Path:
        """As the user named it, unless the program has since changed its folder."""
        with contextlib.suppress(FileNotFoundError):
            if self._named.absolute() == self._absolute:
                return self._named
        return self._absolute

    @property
    def advice(self) -> Advice:
        return Advice(self.file, self.local, self.pool)

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Let only InputError and PoolError out, with commands that work as printed."""
        try:
            yield
        except KisoHTCondorError as error:
            self.advice.amend(error)
            raise
        except OSError as error:
            if error.filename is None:
                raise
            fix = "Check that path's owner and mode, and that its disk has room."
            cause = f"cannot use {error.filename} on this machine: {error.strerror}"
            raise StepError(cause, fix, code="local_file_unusable") from error

    @contextlib.contextmanager
    def working(self, *, live: bool = True) -> Iterator[Work]:
        """Read the file afresh. `live` is for work that has steps to show."""
        from kiso_htcondor.load import load

        with self.explained():
            experiment = load(self.file)
            if self.pool is not None:
                from kiso_htcondor.inventory.existing import narrowed

                experiment = narrowed(experiment, self.pool, local=self.local)
            complete = self.advice.complete
            progress = open_progress(complete) if live else Progress(complete)
            with contextlib.closing(progress):
                for notice in experiment.notices:
                    progress.warn(str(notice))
                yield Work(experiment, self.local, progress)


def _local_by_default() -> bool:
    word = os.environ.get(LOCAL_VARIABLE, "").strip()
    if word.lower() not in (*YES, *NO):
        fix = "Set it to 1 for the rehearsal, or to 0 for the real machines."
        raise InputError([Problem(Place(LOCAL_VARIABLE), f"{word!r} is neither yes nor no", fix)])
    return word.lower() in YES
