"""What a command asks to have run, as far as the laptop alone can read and check it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.model.experiment import Experiment
from kiso_htcondor.model.sweep import Parameters, Sweep
from kiso_htcondor.runs.environment.declaration import Declaration, find_declaration
from kiso_htcondor.runs.project.arguments import for_submit
from kiso_htcondor.runs.project.credentials import credential_files
from kiso_htcondor.runs.project.project import Project
from kiso_htcondor.runs.project.sweep_parameters import SweepFlags, read_parameters
from kiso_htcondor.runs.project.variables import given_variables
from kiso_htcondor.runs.store.run import RunRecord


@dataclass(frozen=True)
class Wanted:
    """A submit file or DAG with its arguments, or else the words of a driver or of a sweep."""

    job: Path | None
    words: Sequence[str] = ()
    env: Sequence[str] = ()
    root: Path | None = None
    requirements: Path | None = None
    no_requirements: bool = False
    sweep: Sweep | None = None
    macros: Mapping[str, str] = field(default_factory=dict)  # for the `job`, over its own
    machines: Sequence[str] = ()  # the only ones that its jobs may use


@dataclass(frozen=True)
class Request:
    wanted: Wanted
    project: Project
    declaration: Declaration | None
    variables: dict[str, str]  # for every job
    parameters: Parameters | None = None
    warnings: Sequence[Problem] = ()

    @property
    def results(self) -> Path:
        """The folder that holds each run's own, by default."""
        return (self.project.folder.path / self.project.job.name).parent.resolve() / "results"

    @property
    def sweep(self) -> Sweep | None:
        """As a run keeps it."""
        sweep, source = self.wanted.sweep, self.project.folder.path
        if not (sweep and sweep.table):
            return sweep
        return replace(sweep, table=os.path.relpath(Path(sweep.table).resolve(), source))

    def record(self, experiment: Experiment, folder_on_node: str) -> RunRecord:
        wanted, job, source = self.wanted, self.project.job, self.project.folder.path

        def from_source(path: Path | None) -> str | None:
            return os.path.relpath(path.resolve(), source) if path else None

        return RunRecord(
            *(job.name, job.is_dag, self.project.arguments, folder_on_node, str(source)),
            os.path.relpath(source, experiment.path.parent.resolve()),
            environment=self.variables,
            command=[] if wanted.job else list(wanted.words),
            root=from_source(wanted.root),
            requirements=from_source(wanted.requirements),
            no_requirements=wanted.no_requirements,
            sweep=self.sweep,
            machines=list(wanted.machines),
            macros=dict(wanted.macros),
        )


def read_request(experiment: Experiment, wanted: Wanted, folder: Path | None = None) -> Request:
    """`folder` is the one to submit from, where that is known already."""
    credentials = credential_files(experiment)
    if wanted.requirements and wanted.no_requirements:
        problem = Problem(
            Place("--requirements"), "it cannot go with --no-requirements", "Leave one out."
        )
        raise InputError([problem])
    parameters, warnings = None, list[Problem]()
    if wanted.job:
        _check_is_job(experiment, wanted.job)
        project = Project.of_job(wanted.job, wanted.words, wanted.root, credentials, folder)
        project.arguments = for_submit(wanted.words, is_dag=project.job.is_dag)
        if project.job.is_dag:
            project.define(wanted.macros)
    elif wanted.words and wanted.sweep:
        parameters, warnings = read_parameters(wanted.sweep, wanted.words)
        where = folder or Path.cwd(), wanted.root
        project = Project.of_sweep(wanted.words, wanted.sweep.resources, *where, credentials)
    elif wanted.words:
        project = Project.of_driver(wanted.words, folder or Path.cwd(), wanted.root, credentials)
    else:
        example = "train.py --seed {seed}" if wanted.sweep else "driver.py"
        fix = f"Write it after two dashes, as in `-- python {example}`."
        raise InputError([Problem(Place("COMMAND"), "there is no command to run", fix)])
    declaration = None if wanted.no_requirements else find_declaration(project, wanted.requirements)
    return Request(wanted, project, declaration, given_variables(wanted.env), parameters, warnings)


def read_again(
    experiment: Experiment, record: RunRecord, source: Path, changes: SweepFlags
) -> Request:
    """A run's request, from its folder as it is now."""

    def beside(name: str | None) -> Path | None:
        return Path(os.path.relpath(source / name)) if name else None

    job, words = (
        (None, record.command) if record.command else (beside(record.job), record.arguments)
    )
    wanted = Wanted(
        job, words, (), beside(record.root), beside(record.requirements), record.no_requirements
    )
    wanted = replace(wanted, macros=record.macros)
    if sweep := record.sweep:
        table = beside(sweep.table)
        wanted = replace(
            wanted, sweep=changes.over(replace(sweep, table=str(table) if table else None))
        )
    request = read_request(experiment, wanted, source)
    request.project.layout.was_at(record.source, record.root)
    return request


def _check_is_job(experiment: Experiment, job: Path) -> None:
    if not os.path.isfile(job):  # noqa: PTH113 (Path's raises for a name that is too long)
        message = "it is a folder" if os.path.isdir(job) else "there is no such file"  # noqa: PTH112
        raise InputError([Problem(Place(str(job)), message, "Name a submit file or a DAG.")])
    if job.resolve() == experiment.path.resolve():
        fix = "Name the submit file or DAG first: `kiso-htcondor run JOB`."
        raise InputError([Problem(Place(str(job)), "this is the experiment file", fix)])
