"""`Deployment`: a method for each command."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from kiso_htcondor.api.arguments import PathName, as_assignments, as_folder, as_path, as_words
from kiso_htcondor.api.pools import PoolMethods
from kiso_htcondor.api.target import Work
from kiso_htcondor.base.errors import InputError, Place, PoolError, Problem
from kiso_htcondor.base.progress import Listener, print_piece

if TYPE_CHECKING:
    from kiso_htcondor.commands.report import HistoryReport
    from kiso_htcondor.commands.run import RunOptions
    from kiso_htcondor.remote.connect import Connections
    from kiso_htcondor.runs.job_states import JobList
    from kiso_htcondor.runs.job_streams import JobOutput
    from kiso_htcondor.runs.preview import Preview
    from kiso_htcondor.runs.project.sweep_parameters import Grid
    from kiso_htcondor.runs.request import Wanted
    from kiso_htcondor.runs.results import Cancelled, RunList, RunResult
    from kiso_htcondor.studies.results import Compared, Studied

_STILL_UP = "the pool has not been taken down. When you are done, run `kiso-htcondor down`."


class Deployment(PoolMethods):
    """The pools of one experiment file, or only its `pool`, or with `local` their rehearsal.

    It holds no connection, and each method reads the file afresh. Bad input raises InputError,
    and a failure of the pool PoolError. The defaults are KISO_HTCONDOR_FILE or experiment.yml,
    and KISO_HTCONDOR_LOCAL or False.
    """

    def run(
        self,
        job: PathName,
        arguments: str | Sequence[str] = (),
        *,
        output: PathName | None = None,
        detach: bool = False,
        up: bool = False,
        down: bool = False,
        on: str | None = None,
        env: Mapping[str, str] | Sequence[str] = (),
        root: PathName | None = None,
        requirements: PathName | None = None,
        no_requirements: bool = False,
        dry_run: bool = False,
    ) -> RunResult | Preview:
        """Upload the project of a submit file or DAG, run it, and fetch its results.

        `arguments` go to condor_submit or condor_submit_dag. A run that fails is returned, not
        raised. `up` deploys first, and `down` takes the pool down once every result is here.
        `env` gives every job variables, as a mapping or as NAME[=VALUE] words. With `dry_run`, the
        result only says what would happen.
        """
        from kiso_htcondor.commands.run import RunOptions

        asked = _wanted(job, arguments, env, root, requirements, no_requirements)
        options = RunOptions(asked, as_folder(output), on, detach, down)
        return self._start(options, up=up, dry_run=dry_run)

    def exec(
        self,
        command: str | Sequence[str],
        *,
        output: PathName | None = None,
        detach: bool = False,
        up: bool = False,
        down: bool = False,
        on: str | None = None,
        env: Mapping[str, str] | Sequence[str] = (),
        root: PathName | None = None,
        requirements: PathName | None = None,
        no_requirements: bool = False,
        dry_run: bool = False,
        on_output: Listener = print_piece,
    ) -> RunResult | Preview:
        """As `run`, for a driver on the submit node whose project is the current folder.

        `on_output` gets each piece that it prints, and whether that went to standard error.
        """
        from kiso_htcondor.commands.run import RunOptions

        asked = _wanted(None, command, env, root, requirements, no_requirements)
        options = RunOptions(asked, as_folder(output), on, detach, down, on_output)
        return self._start(options, up=up, dry_run=dry_run)

    def sweep(
        self,
        command: str | Sequence[str],
        *,
        grid: Grid = (),
        table: PathName | None = None,
        cpus: int | None = None,
        memory: str | int | None = None,
        disk: str | int | None = None,
        gpus: int | None = None,
        timeout: float | None = None,
        output: PathName | None = None,
        detach: bool = False,
        up: bool = False,
        down: bool = False,
        on: str | None = None,
        env: Mapping[str, str] | Sequence[str] = (),
        root: PathName | None = None,
        requirements: PathName | None = None,
        no_requirements: bool = False,
        dry_run: bool = False,
    ) -> RunResult | Preview:
        """As `run`, for a command that is run once for each set of parameters.

        `grid` maps names to their values, or is a list of NAME=VALUES words. The current folder is
        the project.
        """
        from kiso_htcondor.commands.run import RunOptions
        from kiso_htcondor.model.sweep import Sweep
        from kiso_htcondor.runs.project.sweep_parameters import SweepFlags

        sweep = SweepFlags(grid, as_folder(table), cpus, memory, disk, gpus, timeout).over(Sweep())
        asked = _wanted(None, command, env, root, requirements, no_requirements)
        options = RunOptions(replace(asked, sweep=sweep), as_folder(output), on, detach, down)
        return self._start(options, up=up, dry_run=dry_run)

    def study(
        self, name: str | None = None, *, output: PathName | None = None, force: bool = False
    ) -> Studied:
        """Run what the file's experiments of `kind: htcondor` still lack, or the one of that name.

        `force` sets their earlier runs aside. A study with a failed run is returned, not raised.
        """
        with self._target.working() as work:
            from kiso_htcondor.commands.study import study

            return self._advised(work.do(study, name=name, output=as_folder(output), force=force))

    def compare(
        self, folders: PathName | Iterable[PathName], *, output: PathName | None = None
    ) -> Compared:
        """Write a table and figures of the runs in these folders. It needs no pool and no file."""
        from kiso_htcondor.commands.compare import compare

        given = [folders] if isinstance(folders, str | os.PathLike) else folders
        with self._target.explained():
            return compare(list(map(as_path, given)), as_folder(output))

    def runs(self, *, prune: bool = False) -> RunList:
        """List the pool's runs, the latest last. `prune` first deletes those fetched whole."""
        with self._target.working(live=False) as work:
            from kiso_htcondor.commands.runs import list_runs

            return work.do(list_runs, prunes=prune)

    def jobs(self, run: str | None = None) -> JobList:
        """List the jobs of a run, by default the latest, and say why those wait that do."""
        with self._target.working(live=False) as work:
            from kiso_htcondor.commands.jobs import jobs

            return self._advised(work.do(jobs, run=run))

    def logs(
        self,
        job: str | int | None = None,
        *,
        run: str | None = None,
        follow: bool = False,
        on_output: Listener | None = None,
    ) -> JobOutput:
        """Return what a job has printed. By default that is the first that failed, or that runs.

        `on_output` takes it as it comes instead, and with `follow` it is by default printed.
        """
        listener, wanted = (
            on_output or (print_piece if follow else None),
            None if job is None else str(job),
        )
        with self._target.working(live=False) as work:
            from kiso_htcondor.commands.logs import logs

            return work.do(logs, job=wanted, run=run, follow=follow, listener=listener)

    def fetch(
        self, run: str | None = None, *, output: PathName | None = None, wait: bool = False
    ) -> RunResult:
        """Fetch what a run, by default the latest, has made. `wait` follows it to its end."""
        with self._target.working() as work:
            from kiso_htcondor.commands.fetch import fetch

            return self._advised(
                work.do(
                    fetch,
                    run=run,
                    output=as_folder(output),
                    wait=wait,
                    listener=_to_stderr if wait else None,
                )
            )

    def resume(
        self,
        run: str | None = None,
        *,
        output: PathName | None = None,
        detach: bool = False,
        grid: Grid = (),
        table: PathName | None = None,
        cpus: int | None = None,
        memory: str | int | None = None,
        disk: str | int | None = None,
        gpus: int | None = None,
        timeout: float | None = None,
    ) -> RunResult:
        """Run again only what failed, with what has been edited since.

        The keywords of `sweep` replace what a sweep had, and any new tasks run too.
        """
        with self._target.working() as work:
            from kiso_htcondor.commands.resume import resume
            from kiso_htcondor.runs.project.sweep_parameters import SweepFlags

            changes = SweepFlags(grid, as_folder(table), cpus, memory, disk, gpus, timeout)
            where = as_folder(output)
            done = work.do(
                resume, run=run, output=where, detach=detach, listener=_to_stderr, changes=changes
            )
            return self._advised(done)

    def cancel(self, run: str | None = None) -> Cancelled:
        """Remove a run's jobs, and keep its results."""
        with self._target.working() as work:
            from kiso_htcondor.commands.cancel import cancel

            return self._advised(work.do(cancel, run=run))

    def report(self, *, output: PathName | None = None) -> HistoryReport:
        """Write a table and a report of every job in the pool's history."""
        with self._target.working() as work:
            from kiso_htcondor.commands.report import report

            return work.do(report, as_folder(output))

    def _start(self, options: RunOptions, *, up: bool, dry_run: bool) -> RunResult | Preview:
        from kiso_htcondor.commands import run
        from kiso_htcondor.remote.connect import Connections

        down = options.going_down
        if down and (options.detach or dry_run):
            flag = "--dry-run" if dry_run else "--detach"
            message = f"it waits for the results, so it cannot go with {flag}"
            raise InputError([Problem(Place("--down"), message, "Leave one of them out.")])
        # A live display would draw over what a driver prints.
        with (
            self._target.working(live=options.listener is None) as work,
            contextlib.closing(Connections()) as shared,
        ):
            if up:
                run.check_job(work.experiment, options)
            is_down = False
            try:
                if up:
                    work.progress.note(self._up(work, shared).summary)
                    work.progress.next_stage()
                if dry_run:
                    return self._advised(work.do(run.dry_run, options))
                done = work.do(run.run, options, shared)
                if down and done.fetched:
                    done = self._down_after(done, work, shared)
                    is_down = done.down
            finally:
                if down and not is_down:
                    work.progress.warn(_STILL_UP)
        return self._advised(done)

    def _down_after(self, done: RunResult, work: Work, begun: Connections) -> RunResult:
        """A refusal joins the run's findings, so that the caller still gets the run."""
        work.progress.next_stage()
        try:
            work.progress.note(str(self._down(work, force=False, begun=begun)))
        except PoolError as error:
            return replace(done, findings=[*done.findings, *error.findings])
        return replace(done, down=True)


def _wanted(
    job: PathName | None,
    words: str | Sequence[str],
    env: Mapping[str, str] | Sequence[str],
    root: PathName | None,
    requirements: PathName | None,
    no_requirements: bool,
) -> Wanted:
    from kiso_htcondor.runs.request import Wanted

    packages = as_folder(requirements), no_requirements
    return Wanted(as_folder(job), as_words(words), as_assignments(env), as_folder(root), *packages)


def _to_stderr(piece: bytes, _: bool) -> None:
    print_piece(piece, True)
