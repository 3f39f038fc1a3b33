"""`study`: run the file's experiments of `kind: htcondor`, and compare each one's runs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from kiso_htcondor.base.errors import Finding, InputError, KisoHTCondorError, Place, Problem
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.commands.up import up
from kiso_htcondor.load.report import listed
from kiso_htcondor.model.experiment import Experiment
from kiso_htcondor.model.study import Study
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.sites.sites import Sites
from kiso_htcondor.studies.comparison import of_study
from kiso_htcondor.studies.folder import claim
from kiso_htcondor.studies.measurements import Measurement, read_measurement
from kiso_htcondor.studies.results import Compared, Studied
from kiso_htcondor.studies.runner import StudyRunner
from kiso_htcondor.studies.settings import PoolSettings, one_study_at_a_time

_FAILURES_SHOWN = 5


def study(
    experiment: Experiment,
    sites: Sites,
    progress: Progress,
    *,
    name: str | None = None,
    output: Path | None = None,
    force: bool = False,
) -> Studied:
    results = (output or experiment.path.parent / "output").absolute()
    chosen = _chosen(experiment, name)
    runners = [StudyRunner(experiment, each, sites, progress, results) for each in chosen]
    settings, done, findings = pool_settings(experiment, sites, progress), [], list[Finding]()
    with one_study_at_a_time(experiment, sites, progress) as lock:
        settings.restore()
        for runner in runners:
            if force:
                runner.start_anew()
            claim(runner.folder.path)
            runner.look()
        new_runs = sum(len(runner.left) for runner in runners)
        for runner in runners:
            varies = any(trial.settings for trial in runner.left)
            try:
                if runner.left:
                    with settings.guarded(lock) if varies else contextlib.nullcontext():
                        runner.run(settings)
            except (KisoHTCondorError, KeyboardInterrupt):
                if runner.ended:
                    _compare(runner, _measured(runner))
                raise
            measured = _measured(runner)
            done.append(_compare(runner, measured))
            findings += _failures(measured)
    return Studied(all(each.succeeded for each in done), done, new_runs, findings)


def pool_settings(experiment: Experiment, sites: Sites, progress: Progress) -> PoolSettings:
    def apply(wanted: Experiment) -> None:
        up(wanted, sites.afresh(wanted), progress, Policy(is_varied=wanted is not experiment))
        progress.next_stage()

    return PoolSettings(experiment, sites, progress, apply)


def _chosen(experiment: Experiment, name: str | None) -> Sequence[Study]:
    if chosen := [each for each in experiment.studies if name in (None, each.name)]:
        return chosen
    message = "the file has no experiment of `kind: htcondor`"
    fix = "Add one under `experiments`, such as `{kind: htcondor, name: first, main: job.sub}`."
    if experiment.studies:
        message += f" that is called {name}"
        fix = f"Name one of {listed((each.name for each in experiment.studies), 10)}."
    raise InputError([Problem(Place(experiment.path.name), message, fix)])


def _measured(runner: StudyRunner) -> list[Measurement]:
    return [read_measurement(runner.ended[t]) for t in runner.trials if t in runner.ended]


def _compare(runner: StudyRunner, measured: Sequence[Measurement]) -> Compared:
    from kiso_htcondor.studies.files import write_comparison

    comparison = of_study(runner.study.name, runner.study.vary, measured)
    notes = list(comparison.notes)
    if runner.left:
        notes.append(f"The study is not finished: {len(runner.left)} run(s) are still to come.")
    if others := len(runner.ended) - len(measured):
        notes.append(f"{others} run(s) in this folder have left the file. `compare` includes them.")
    folder = runner.folder.path
    rows, figures = write_comparison(folder, replace(comparison, notes=notes))
    succeeded = all(run.succeeded for run in measured)
    return Compared(runner.study.name, succeeded, folder, rows, figures, notes)


def _failures(measured: Sequence[Measurement]) -> Iterator[Finding]:
    for run in [each for each in measured if not each.succeeded][:_FAILURES_SHOWN]:
        fix = f"Mend the cause. To run it again, delete {run.folder} and repeat this command."
        evidence = (run.note and run.note.cause) or ""
        yield Finding(f"{run.folder.name} failed", fix, evidence, code="run_failed")
