"""What a study asks of the pool for each of its runs, checked before any node is touched."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from kiso_htcondor import load
from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.load.report import nearest
from kiso_htcondor.model.experiment import Experiment, Member, Pool, Setting
from kiso_htcondor.model.study import NODES, SETTING, Study, is_variable
from kiso_htcondor.model.sweep import Sweep
from kiso_htcondor.on_node.placeholders import PLACEHOLDER
from kiso_htcondor.plan import overrides
from kiso_htcondor.runs.project.sweep_parameters import read_parameters
from kiso_htcondor.runs.request import Request, Wanted, read_request


class Requests:
    def __init__(self, experiment: Experiment, study: Study) -> None:
        """Raises InputError."""
        self._experiment, self._study = experiment, study
        submitter = submitter_of(experiment, study)
        self.pool = next(pool for pool in experiment.pools if submitter in pool.members)
        self._used = self._used_names()
        self._check_variables()
        self._check_nodes()
        for name in (each for each in study.vary if each.startswith(SETTING)):
            for value in study.vary[name]:
                overrides.warnings(*self.with_settings({name: value}).pools)
        if study.sweep:
            with self._placed_in_the_file():
                read_parameters(
                    self._sweep({n: vs[0] for n, vs in study.vary.items()}), study.command
                )

    @property
    def variables(self) -> dict[str, str]:
        """Those that do not vary. The file's may be meant for other experiments."""
        return {name: v for name, v in self._study.variables.items() if name in self._used}

    def request(self, values: Mapping[str, str], machines: tuple[str, ...] = ()) -> Request:
        study = self._study
        if study.sweep:
            wanted = Wanted(None, study.command, sweep=self._sweep(values), machines=machines)
            return self._read(wanted, self._experiment.path.parent)
        return self._read(Wanted(study.main, macros=self._values(values), machines=machines), None)

    def with_settings(self, settings: Mapping[str, str]) -> Experiment:
        """The file, as if each of the pool's entries had these in its `config`."""
        places = self._study.places
        added = [
            Setting(n.removeprefix(SETTING), v, places[f"vary.{n}"]) for n, v in settings.items()
        ]
        return load.with_settings(self._experiment, self.pool, added)

    def _values(self, varied: Mapping[str, str]) -> dict[str, str]:
        return self.variables | {name: v for name, v in varied.items() if name in self._used}

    def _sweep(self, varied: Mapping[str, str]) -> Sweep:
        assert self._study.sweep
        return replace(self._study.sweep, fixed=self._values(varied))

    def _read(self, wanted: Wanted, folder: Path | None) -> Request:
        with self._placed_in_the_file():
            return read_request(self._experiment, wanted, folder)

    @contextlib.contextmanager
    def _placed_in_the_file(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(map(self._in_the_file, error.problems)) from error

    def _in_the_file(self, problem: Problem) -> Problem:
        """Of one that names a flag of `sweep`, or the job as a whole."""
        study, subject = self._study, problem.place.file
        keys = {"COMMAND": "command", "variables": "vary", str(study.main): "main"}
        key = "grid" if subject.startswith("--grid") else keys.get(subject)
        if not key or problem.place.line:
            return problem
        message = f"{subject}: {problem.message}" if key == "main" else problem.message
        return Problem(study.places.get(key, study.place), message, problem.fix)

    def _used_names(self) -> set[str]:
        study = self._study
        names = {*study.variables, *study.vary}
        if study.sweep:
            found = {each[1] for word in study.command for each in PLACEHOLDER.finditer(word)}
            return (names - (study.variables.keys() & study.sweep.grid)) & found
        job = self._read(Wanted(study.main), None).project.job
        text = "\n".join(line.text for line in job.lines())
        macros = re.findall(r"(?i)(?:\$\w*\(|\bdefined\s+)([\w.]+)", text)
        return {name for name in names if name.lower() in set(map(str.lower, macros))}

    def _check_variables(self) -> None:
        study, problems = self._study, []
        for name in filter(is_variable, study.vary.keys() - self._used):
            form = f"{{{name}}} in `command`" if study.sweep else f"$({name}) in the submit file"
            fix = f"Write {form}. For a setting of HTCondor's, write `config.{name}`."
            fix = "Did you mean `nodes`?" if nearest(name, [NODES], 0.7) else fix
            message = f"nothing uses `{name}`, so its runs would all be alike"
            problems.append(Problem(study.places[f"vary.{name}"], message, fix))
        for name in self._used if study.main else ():
            values = study.vary.get(name) or [study.variables[name]]
            if any("\n" in value or value != value.strip() for value in values):
                message = f"a value of `{name}` has a line break, or a space at an end"
                place = study.places.get(f"vary.{name}", study.place)
                problems.append(Problem(place, message, "A submit file cannot take that."))
        if problems:
            raise InputError(problems)

    def _check_nodes(self) -> None:
        most, has = max(map(int, self._study.vary.get(NODES, ["0"]))), len(workers(self.pool))
        if most > has:
            message = f"`nodes` goes up to {most}, and the pool has {has} execute node(s)"
            fix = "Add machines under `sites`, or lower it. A study makes no machine."
            raise InputError([Problem(self._study.places[f"vary.{NODES}"], message, fix)])


def workers(pool: Pool) -> list[Member]:
    return [member for member in pool.members if member.executes]


def submitter_of(experiment: Experiment, study: Study) -> Member:
    labels = set(study.submit_node_labels)
    for member in experiment.members:
        if member.submits and (not labels or labels & {member.name, *member.node.labels}):
            return member
    place: Place = study.places.get("submit_node_labels", study.place)
    message = f"the experiment {study.name} has no submit node"
    fix = "Name a label that a `submit` or `personal` entry has, in `submit_node_labels`."
    raise InputError([Problem(place, message, fix)])
