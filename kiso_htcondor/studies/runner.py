"""Making the runs that a study still lacks, one at a time."""

from __future__ import annotations

import contextlib
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kiso_htcondor.base.errors import PoolError
from kiso_htcondor.base.progress import Progress, duration
from kiso_htcondor.base.redaction import redact_values
from kiso_htcondor.inventory.varied_settings import Varied
from kiso_htcondor.model.experiment import Experiment, Member
from kiso_htcondor.model.study import NODES, Study
from kiso_htcondor.runs.collect import collect
from kiso_htcondor.runs.context import Context, open_context
from kiso_htcondor.runs.follow.throughput import Throughput
from kiso_htcondor.runs.request import Request
from kiso_htcondor.runs.results import RunResult
from kiso_htcondor.runs.start import start
from kiso_htcondor.runs.store.output import run_in
from kiso_htcondor.runs.store.run import StoredRun
from kiso_htcondor.runs.upload import reading
from kiso_htcondor.sites.sites import Sites
from kiso_htcondor.studies.basis import basis_of
from kiso_htcondor.studies.folder import InstanceNote, StudyFolder, write_note
from kiso_htcondor.studies.order import Trial, trials_in_order
from kiso_htcondor.studies.other_jobs import OtherJobs
from kiso_htcondor.studies.requests import Requests, submitter_of, workers
from kiso_htcondor.studies.settings import PoolSettings


class StudyRunner:
    def __init__(
        self, experiment: Experiment, study: Study, sites: Sites, progress: Progress, results: Path
    ) -> None:
        """Raises InputError. `results` is the folder of all the file's experiments."""
        self._experiment, self.study = experiment, study
        self._sites, self._progress, self._results = sites, progress, results
        self._requests, self.trials = Requests(experiment, study), trials_in_order(study)
        self.folder = StudyFolder(results / study.name)
        self.ended: dict[Trial, Path] = {}
        self._begun: dict[Trial, Path] = {}
        self._seconds: defaultdict[object, list[float]] = defaultdict(list)  # by combination

    @property
    def left(self) -> list[Trial]:
        return [trial for trial in self.trials if trial not in self.ended]

    def look(self) -> None:
        """Find the runs that its folder has. Raises InputError if they are of another project."""
        self._check_basis(self._requests.request(self.trials[0].values))
        for path, note in self.folder.instances():
            if note.ended and (path / "run.json").exists():
                self.ended[note.trial] = path
                self._seconds[note.trial.combination].append(note.seconds)
            else:
                self._begun[note.trial] = path

    def start_anew(self) -> None:
        unfinished = [run_in(path) for path, note in self.folder.instances() if not note.ended]
        if any(unfinished):
            with open_context(self._experiment, self._sites, self._progress) as context:
                for run in unfinished:
                    _remove(context, _find(context, run))
        if any(self.folder.instances()):
            moved = self.folder.set_aside(self.folder.path)
            self._progress.note(f"the earlier runs of {self.study.name} are now in {moved}")

    def run(self, settings: PoolSettings) -> None:
        left = sorted(self.left, key=lambda trial: trial not in self._begun)
        with contextlib.ExitStack() as stack:
            context = stack.enter_context(
                open_context(self._experiment, self._sites, self._progress)
            )
            throughput = context.throughput()
            self._workers(context)  # a pool that is not up would be made by a change of settings
            while left:
                trial = left[0]
                self._announce(left, throughput)
                instance, stored = self._instance(context, trial)
                if trial.settings:
                    stack.close()
                    varied, pool = self._requests.with_settings(trial.settings), self._requests.pool
                    note = Varied(self.study.name, pool.name, list(trial.settings), str(instance))
                    settings.apply(varied, trial.settings, note)
                    context = stack.enter_context(open_context(varied, self._sites, self._progress))
                ended = self._run_one(context, trial, instance, stored, is_last=len(left) == 1)
                if settings.are_undone:
                    self._progress.warn("an `up` has undone this run's settings, so it runs again")
                    self._begun[trial] = instance
                    continue
                write_note(instance, ended)
                self.ended[left.pop(0)] = instance
                self._seconds[trial.combination].append(ended.seconds)

    def _announce(self, left: Sequence[Trial], throughput: Throughput) -> None:
        trial, total = left[0], len(self.trials)
        values = [f"{name}={value}" for name, value in redact_values(trial.values).items()]
        text = ", ".join([f"{self.study.name}: run {total - len(left) + 1} of {total}", *values])
        means = {key: statistics.fmean(each) for key, each in self._seconds.items()}
        usual = statistics.fmean(means.values()) if means else None
        seconds = usual and sum(means.get(each.combination, usual) for each in left)
        self._progress.next_stage()
        self._progress.note(text + (f"; about {duration(seconds)} left" if seconds else ""))
        throughput.compare_with_lease(seconds, "study's runs")

    def _instance(self, context: Context, trial: Trial) -> tuple[Path, StoredRun | None]:
        """With the run that an interrupted study has left, if that still counts."""
        instance = self._begun.pop(trial, None) or self.folder.new_instance()
        if not (run := run_in(instance)):
            return instance, None
        stored = _find(context, run)
        if stored and not trial.settings and len(context.events_of(stored).submissions) == 1:
            self._progress.note(f"picking up run {run}")
            return instance, stored
        _remove(context, stored)
        self.folder.set_aside(instance)
        return instance, None

    def _run_one(
        self,
        context: Context,
        trial: Trial,
        instance: Path,
        stored: StoredRun | None,
        *,
        is_last: bool,
    ) -> InstanceNote:
        began, limit = time.time(), self.study.timeout or math.inf
        note = InstanceNote(self.study.name, trial.repetition, trial.values)
        if stored:
            with context.advising(stored.member, ""):
                limit -= float(stored.host.run("date +%s.%N").text) - (stored.record.started or 0)
        else:
            submitter, machines = self._workers(context)
            request = self._requests.request(
                trial.values, machines[: int(trial.values.get(NODES, 0))]
            )
            with context.hashing(request.project.folder):
                self._check_basis(request)
            write_note(instance, note)
            stored, _ = start(context, submitter, request, instance)
        others = OtherJobs(stored)
        with others.watched():
            deadline = time.time() + limit
            result = collect(context, stored, instance, True, wind_down=is_last, deadline=deadline)
        cause = self._cause(result)
        if not result.finished:
            _remove(context, stored)
            collect(context, stored, instance, True, wind_down=is_last)
        if others.count:
            self._progress.warn(f"{others.count} other job(s) shared the pool with {instance.name}")
        seconds = round(time.time() - began, 1)
        return replace(note, ended=True, cause=cause, other_jobs=others.count, seconds=seconds)

    def _cause(self, result: RunResult) -> str | None:
        for finding in result.findings:
            self._progress.warn(str(finding))
        if result.succeeded:
            return None
        if not (result.finished or result.stalled):
            return f"it ran past its `timeout` of {self.study.timeout:g} s"
        return next((str(finding) for finding in result.findings if finding.broken), "it failed")

    def _workers(self, context: Context) -> tuple[Member, tuple[str, ...]]:
        """Return the submit node, and HTCondor's names for the execute nodes, in order."""
        submitter = submitter_of(context.experiment, self.study)
        context.require_pool(submitter)
        revoked = {node for record in context.records.values() for node in record.revoked_nodes}
        machines = context.machines(submitter)
        usable = (m for m in workers(context.pool_of(submitter)) if m.node.id not in revoked)
        names = tuple(machines[member.name] for member in usable if member.name in machines)
        if len(names) < (most := max(map(int, self.study.vary.get(NODES, ["0"])))):
            cause = f"its pool has {len(names)} execute node(s), and the study needs {most}"
            fix = "Run `kiso-htcondor up`."
            raise PoolError([submitter.node.finding(cause, fix, code="not_set_up")])
        return submitter, names

    def _check_basis(self, request: Request) -> None:
        project, local = request.project.folder, self._sites.local
        with reading(project):
            basis = basis_of(
                self._experiment, self.study, self._requests, project, self._results, local=local
            )
        self.folder.hold_to(basis, project.why_left_out, self.study.place)


def _find(context: Context, run: str | None) -> StoredRun | None:
    """None once the pool that had it is gone."""
    runs, _, unread = context.all_runs()
    found = next((each for each in runs if each.id == run), None)
    if unread and not found:
        raise unread
    return found


def _remove(context: Context, run: StoredRun | None) -> None:
    if run:
        with context.advising(run.member, ""):
            run.remove_jobs()
