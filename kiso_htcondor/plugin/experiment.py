"""The class that Kiso's `kiso.experiment` entry point asks for: `kind: htcondor`."""

# No `from __future__ import annotations`, as in entry.py.
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from kiso_htcondor.base.errors import InputError, KisoHTCondorError, Place, PoolError, Problem
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.plugin.deployment import without_traceback
from kiso_htcondor.plugin.task import Task, current_task


@dataclass
class KisoStudy:
    """Kiso tries each plugin's class in no fixed order, so only ours may fit this one.

    Its Pegasus class may well take one of ours, so we read the file and never this.
    """

    kind: Literal["htcondor"]
    name: Any = None


class StudyExperiment:
    # The rest is left to `check`, which gives line numbers where Kiso gives a traceback.
    schema = {  # noqa: RUF012 (Kiso writes in it)
        "type": "object",
        "properties": {"kind": {"const": "htcondor"}},
        "required": ["kind"],
    }
    config_type = KisoStudy

    def __init__(self, experiment: Any, index: int, variables: Any = None) -> None:
        self._index = index

    def check(self, config: Any, label_to_machines: Mapping[str, Any]) -> None:
        # Kiso checks before `down` too, and no missing file may keep machines alive.
        if (task := current_task()).name == "down" or not (task.file or task.name == "run"):
            return
        from kiso_htcondor import load
        from kiso_htcondor.studies.requests import Requests

        with without_traceback():
            experiment = load.load(_file_of(task))
            Requests(experiment, experiment.studies[self._position(config.experiments)])

    def __call__(self, wd: str, remote_wd: str, resultdir: str, labels: Any, env: Any) -> None:
        from kiso_htcondor import load
        from kiso_htcondor.api.advice import Advice
        from kiso_htcondor.commands.study import study
        from kiso_htcondor.sites.sites import Sites

        task = current_task()
        advice = Advice(_file_of(task))
        with without_traceback(), closing(Progress(advice.complete)) as progress:
            try:
                experiment = load.load(advice.file)
                name = experiment.studies[self._position(task.experiments)].name
                sites = Sites(experiment, progress=progress)
                done = study(
                    experiment, sites, progress, name=name, output=Path(resultdir), force=task.force
                )
                print(advice.complete(done.summary), flush=True)
                if not done.succeeded:
                    raise PoolError(done.findings)
            except KisoHTCondorError as error:
                advice.amend(error)
                raise

    def _position(self, experiments: Any) -> int:
        """Among those of our kind."""
        return sum(each.kind == "htcondor" for each in experiments[: self._index])


def _file_of(task: Task) -> Path:
    if task.file:
        return task.file
    message = "an experiment of `kind: htcondor` must be in a file"
    raise InputError([Problem(Place("Kiso's configuration"), message, "Give Kiso a file's path.")])
