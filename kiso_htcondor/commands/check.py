"""`check`: what is left to validate once the file has loaded."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from kiso_htcondor.base.progress import Progress
from kiso_htcondor.base.result import Result, for_text
from kiso_htcondor.model.experiment import Experiment
from kiso_htcondor.plan import overrides
from kiso_htcondor.reconcile.admission import read_tokens


@dataclass(frozen=True)
class Checked(Result):
    valid: bool = True  # or `check` would have raised
    verdict: str = for_text("")

    @property
    def summary(self) -> str:
        return self.verdict


def check(experiment: Experiment, file: Path, progress: Progress) -> Checked:
    """`file` is the path as the user named it."""
    for warning in overrides.warnings(*experiment.pools):
        progress.warn(str(warning))
    read_tokens(experiment)
    for study in experiment.studies if experiment.chosen is None else ():
        from kiso_htcondor.studies.requests import Requests

        Requests(experiment, study)
    pools, nodes = len(experiment.pools), len(experiment.members)
    verdict = f"{file} is valid: {_counted(pools, 'pool')}, {_counted(nodes, 'node')}."
    if experiment.names_pools:
        verdict += f" Pools: {', '.join(pool.name for pool in experiment.pools)}."
    return Checked(verdict=verdict)


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}s" if number > 1 else f"{number} {noun}"
