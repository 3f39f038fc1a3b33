"""`Deployment`: a method for each command."""

from __future__ import annotations

import contextlib
import shlex
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from kiso_htcondor.api.advice import LOCAL_VARIABLE
from kiso_htcondor.api.file_results import Check, Init
from kiso_htcondor.api.on_first_use import OnFirstUse
from kiso_htcondor.api.target import PathName, Target, Work, as_path
from kiso_htcondor.base.errors import InputError, Place, PoolError, Problem

if TYPE_CHECKING:
    from kiso_htcondor.api import job_results, results
    from kiso_htcondor.autoscale import Decision
    from kiso_htcondor.reconcile.result import UpReport
    from kiso_htcondor.runs.results import RunResult
else:
    job_results, results = OnFirstUse(".job_results"), OnFirstUse(".results")

_STILL_UP = "the pool has not been taken down. When you are done, run `kiso-htcondor down`."


class Deployment:
    """The pools of one experiment file, or only its `pool`, or with `local` their rehearsal.

    It holds no connection, and each method reads the file afresh. Bad input raises InputError,
    and a failure of the pool PoolError. The defaults are KISO_HTCONDOR_FILE or experiment.yml,
    and KISO_HTCONDOR_LOCAL or False.
    """

    def __init__(
        self, file: PathName | None = None, *, local: bool | None = None, pool: str | None = None
    ) -> None:
        self._target = Target(file, local, pool)

    @property
    def file(self) -> Path:
        return self._target.file

    @property
    def local(self) -> bool:
        return self._target.local

    @property
    def pool(self) -> str | None:
        return self._target.pool

    def __repr__(self) -> str:
        pool = f", pool={self.pool!r}" if self.pool else ""
        return f"Deployment({str(self.file)!r}, local={self.local}{pool})"

    def init(self, *, layout: str = "distributed") -> Init:
        """Write a commented file to start from. It never overwrites one."""
        from kiso_htcondor.commands.init import write_starter

        with self._target.explained():
            write_starter(self.file, layout)
        text = f"Wrote {self.file}. Edit it, then run `kiso-htcondor up`."
        return Init(self.file).shown_as(self._complete(text))

    def check(self) -> Check:
        """Validate the file and its token files. Needs no node, network or testbed credentials."""
        from kiso_htcondor.plan import overrides
        from kiso_htcondor.reconcile.admission import read_tokens

        with self._target.working(live=False) as work:
            for warning in overrides.warnings(*work.experiment.pools):
                work.progress.warn(str(warning))
            read_tokens(work.experiment)
        pools, nodes = len(work.experiment.pools), len(work.experiment.members)
        text = f"{self.file} is valid: {_counted(pools, 'pool')}, {_counted(nodes, 'node')}."
        if work.experiment.names_pools:
            text += f" Pools: {', '.join(pool.name for pool in work.experiment.pools)}."
        return Check(valid=True).shown_as(text)

    @overload
    def plan(self, *, live: Literal[True]) -> results.LivePlan: ...
    @overload
    def plan(self, *, live: bool = False) -> results.Plan: ...
    def plan(self, *, live: bool = False) -> results.Plan:
        """List the nodes. `live` also asks them, and tells what `up` would change."""
        from kiso_htcondor.api import planned

        with self._target.working(live=live) as work:
            if not live:
                return planned.from_file(work.experiment)
            from kiso_htcondor.commands.plan import preview_up

            return planned.from_preview(preview_up(work.experiment, work.sites, work.progress))

    def up(
        self,
        *,
        drain_timeout: int = 600,
        force: bool = False,
        wake: bool = False,
        bare: bool = False,
    ) -> results.Up:
        """Make the pool match the file, then prove it with real jobs.

        `wake` takes in sleepers. With `bare`, a rehearsal's new nodes start without HTCondor.
        """
        if bare and not self.local:
            fix = "Add --local, or leave --bare out."
            raise InputError([Problem(Place("--bare"), "it is only for a rehearsal", fix)])
        if drain_timeout < 0:
            fix = "Give the seconds that running jobs may take, or 0."
            raise InputError([Problem(Place("drain_timeout"), "it is negative", fix)])
        with self._target.working() as work:
            work.bare = bare
            return self._of_up(self._up(work, drain_timeout=drain_timeout, force=force, wake=wake))

    def rotate_key(self) -> results.Up:
        """Do `up` with a new signing key, which voids every token."""
        with self._target.working() as work:
            return self._of_up(self._up(work, rotate_key=True))

    def revoke(self, node: str, *, undo: bool = False) -> results.Revoke:
        """Cut one node or guest off from the pool at once, without touching it.

        A node stays out until `undo`, which lets it back in and then does `up`.
        """
        with self._target.working() as work:
            from kiso_htcondor.commands.revoke import lift_revocation, revoke_holder

            if undo:
                name, pool = lift_revocation(work.experiment, work.sites, node, work.progress)
                work.progress.note(f"{name} is no longer revoked, and `up` gives it a new token")
                text = f"{name} is no longer revoked. {self._up(work).summary}"
                return results.Revoke(name, pool.name, undone=True).shown_as(self._complete(text))
            self._say_if_rehearsal(work)
            name, pool, is_guest = revoke_holder(work.experiment, work.sites, node, work.progress)
        text = f"{name} is revoked"
        if work.experiment.names_pools:
            text += f" in the pool {pool.name}"
        if not is_guest:
            text += self._complete(f". It stays out until `kiso-htcondor revoke --undo {name}`")
        return results.Revoke(name, pool.name).shown_as(f"{text}.")

    def invite(
        self,
        name: str,
        *,
        output: PathName,
        purposes: str | Sequence[str] = "execute",
        days: float = 30,
    ) -> results.Invite:
        """Write a token file for a guest whose nodes "execute" or "submit", or that may "flock"."""
        from kiso_htcondor.api.invited import of_invited
        from kiso_htcondor.commands.invite import invitation_for, invite

        wanted = invitation_for(name, [purposes] if isinstance(purposes, str) else purposes, days)
        with self._target.working() as work:
            self._say_if_rehearsal(work)
            done = invite(work.experiment, work.sites, work.progress, wanted, as_path(output))
        if not hasattr(done, "invitation"):
            return replace(done, completed_summary=self._complete(done.summary))  # type: ignore
        revoke = self._complete(f"`kiso-htcondor revoke {wanted.name}`")
        return of_invited(done, as_path(output), revoke)

    def pull(self, image: str) -> results.Pull:
        """Fetch a Docker image afresh on every execute node that has Docker."""
        from kiso_htcondor.commands.pull import image_name, pull_image

        image = image_name(image)
        with self._target.working() as work:
            ids = pull_image(work.experiment, work.sites, image, work.progress)
        nodes = [results.PulledImage(name, image_id) for name, image_id in ids.items()]
        text = "\n".join(f"{node.name}: {image} is {node.id}" for node in nodes)
        return results.Pull(image, nodes).shown_as(text)

    def down(self, *, force: bool = False) -> results.Down:
        """Remove what `up` made. Refuses while jobs are queued or results are not fetched."""
        with self._target.working() as work:
            return self._down(work, force=force)

    def autoscale(
        self, *, seconds: float | None = None, on_decision: Callable[[Decision], None] = print
    ) -> None:
        """Wake nodes for waiting jobs and put idle ones to sleep, for `seconds` or for ever."""
        with self._target.working(live=False) as work:
            from kiso_htcondor.autoscale import autoscale

            def say(decision: Decision) -> None:
                on_decision(replace(decision, reason=self._complete(decision.reason)))

            self._say_if_rehearsal(work)
            autoscale(work.experiment, work.sites, say, seconds)

    def status(self) -> results.Status:
        """Compare the expected nodes with the pool. An unhealthy pool is returned, not raised."""
        with contextlib.closing(self.watch_status()) as statuses:
            return next(statuses)

    def watch_status(self) -> Generator[results.Status, None, None]:
        """Yield a new status whenever one is asked for, over the same connections."""
        from kiso_htcondor.pool.early_logins import GLANCE_SECONDS, logging_in

        with (
            self._target.working(live=False) as work,
            logging_in(work.experiment, local=self.local, connect_seconds=GLANCE_SECONDS) as begun,
        ):
            from kiso_htcondor.commands.status import watch_status

            with contextlib.closing(watch_status(work.experiment, work.sites, begun)) as reports:
                for each in reports:
                    yield results.Status(
                        each.nodes,
                        each.pools,
                        each.healthy,
                        each.queue,
                        each.failed,
                        each.leases,
                        each.guests,
                    ).shown_as(self._complete(each.summary), each.table)

    def doctor(self, *, bundle: bool = False) -> results.Doctor:
        """Find why the pool or a job is stuck. `bundle` also writes an archive, without secrets."""
        archive = Path(time.strftime("kiso-htcondor-%Y%m%d-%H%M%S.tar.gz")) if bundle else None
        with self._target.working(live=False) as work:
            from kiso_htcondor.base.state import state_folder
            from kiso_htcondor.commands.doctor import examine
            from kiso_htcondor.inventory.existing import existing

            experiment = existing(work.experiment, work.sites)
            found = examine(
                experiment.pools, state_folder(experiment.path, local=self.local), archive
            )
        findings = list(map(self._target.advice.with_fix, found))
        named = experiment.pools if experiment.names_pools else ()
        where = {m.name: f" in the pool {pool.name}" for pool in named for m in pool.members}
        lines = [
            f"{'problem' if f.broken else 'note'}{where.get(f.node or '', '')}: {f}"
            for f in findings
        ]
        lines = lines or [f"No problem found in the pool {pool.name}." for pool in named]
        lines = lines or ["No problem found."]
        if archive:
            lines.append(f"Wrote {archive}, without keys or token files.")
        return results.Doctor(findings, archive).shown_as("\n".join(lines))

    def ssh(
        self, label: str, command: str | Sequence[str], *, all: bool = False, stdin: str = ""
    ) -> results.Ssh:
        """Run a shell's line, or a list of words, on the first node with this label, or on `all`.

        A command that fails is returned, not raised.
        """
        with self._target.working(live=False) as work:
            from kiso_htcondor.commands.ssh import run_everywhere
            from kiso_htcondor.inventory.existing import awake_nodes_called, existing

            experiment = existing(work.experiment, work.sites)
            nodes = awake_nodes_called(label, experiment, work.progress)[: None if all else 1]
            written = {node.name: (bytearray(), bytearray()) for node in nodes}
            statuses = run_everywhere(
                nodes,
                [command] if isinstance(command, str) else command,
                stdin.encode(),
                lambda name, is_error, line: written[name][is_error].extend(line),
            )
        outputs = [
            results.NodeOutput(name, status, *(b.decode(errors="replace") for b in written[name]))
            for name, status in statuses.items()
        ]
        lines = [
            f"{output.name}: {line}"
            for output in outputs
            for line in [
                *output.stdout.splitlines(),
                *output.stderr.splitlines(),
                *([f"exit status {output.exit_code}"] if output.exit_code else []),
            ]
        ]
        return results.Ssh(outputs).shown_as("\n".join(lines))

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
    ) -> results.Run:
        """Upload the folder of a submit file or DAG, run it, and fetch its results.

        `arguments` go to condor_submit or condor_submit_dag. A run that fails is returned, not
        raised. `up` deploys first, and `down` takes the pool down once every result is here.
        `env` gives every job variables, as a mapping or as NAME[=VALUE] words.
        """
        if detach and down:
            message = "it waits for the results, so it cannot go with --detach"
            raise InputError([Problem(Place("--down"), message, "Leave one of them out.")])
        words, path, folder = _words(arguments), as_path(job), _folder(output)
        variables = _assignments(env)
        with self._target.working() as work:
            from kiso_htcondor.commands.run import check_job, run

            if up:
                check_job(work.experiment, path, words, output=folder, on=on, env=variables)
            is_down = False
            try:
                if up:
                    work.progress.note(self._up(work).summary)
                    work.progress.next_stage()
                done = run(
                    *(work.experiment, work.sites, work.progress, path, words),
                    output=folder,
                    detach=detach,
                    on=on,
                    env=variables,
                    going_down=down,
                )
                if down and done.fetched:
                    done, is_down = self._down_after(done, work)
            finally:
                if down and not is_down:
                    work.progress.warn(_STILL_UP)
        return job_results.of_run(done, self._target.advice, down=is_down)

    def runs(self) -> results.Runs:
        """List the pool's runs, the latest last."""
        with self._target.working(live=False) as work:
            from kiso_htcondor.commands.runs import list_runs

            listed = list_runs(work.experiment, work.sites, work.progress)
        result = results.Runs(listed.runs)
        return result.shown_as("", listed.table) if listed.runs else result.shown_as(str(listed))

    def fetch(
        self, run: str | None = None, *, output: PathName | None = None, wait: bool = False
    ) -> results.Run:
        """Fetch what a run, by default the latest, has made. `wait` follows it to its end."""
        with self._target.working() as work:
            from kiso_htcondor.commands.fetch import fetch

            done = fetch(
                work.experiment,
                work.sites,
                work.progress,
                run=run,
                output=_folder(output),
                wait=wait,
            )
        return job_results.of_run(done, self._target.advice)

    def resume(
        self, run: str | None = None, *, output: PathName | None = None, detach: bool = False
    ) -> results.Run:
        """Run again only what failed, with what has been edited since."""
        with self._target.working() as work:
            from kiso_htcondor.commands.resume import resume

            done = resume(
                *(work.experiment, work.sites, work.progress),
                run=run,
                output=_folder(output),
                detach=detach,
            )
        return job_results.of_run(done, self._target.advice)

    def cancel(self, run: str | None = None) -> results.Cancel:
        """Remove a run's jobs, and keep its results."""
        with self._target.working() as work:
            from kiso_htcondor.commands.cancel import cancel

            done = cancel(work.experiment, work.sites, work.progress, run=run)
        return results.Cancel(done.run, done.removed, done.pool).shown_as(self._complete(str(done)))

    def report(self, *, output: PathName | None = None) -> results.Report:
        """Write a table and a report of every job in the pool's history."""
        with self._target.working() as work:
            from kiso_htcondor.commands.report import report
            from kiso_htcondor.inventory.existing import existing

            done = report(
                existing(work.experiment, work.sites),
                _folder(output),
                work.progress,
                rehearsal=work.sites.local,
            )
        return job_results.of_history(done)

    def _down_after(self, done: RunResult, work: Work) -> tuple[RunResult, bool]:
        """A refusal joins the run's findings, so that the caller still gets the run."""
        work.progress.next_stage()
        try:
            work.progress.note(str(self._down(work, force=False)))
        except PoolError as error:
            return replace(done, findings=[*done.findings, *error.findings]), False
        return done, True

    def _up(self, work: Work, **policy: Any) -> UpReport:
        from kiso_htcondor.commands.up import up
        from kiso_htcondor.plan.wanted import Policy

        self._say_if_rehearsal(work)
        return up(work.experiment, work.sites, work.progress, policy=Policy(**policy))

    def _of_up(self, done: UpReport) -> results.Up:
        return results.Up(
            True, done.changed, done.nodes, done.removed, done.allocated, done.pools, done.links
        ).shown_as(self._complete(done.summary), done.table)

    def _down(self, work: Work, *, force: bool) -> results.Down:
        from kiso_htcondor.commands.down import down

        self._say_if_rehearsal(work)
        done = down(work.experiment, work.sites, work.progress, force=force)
        return results.Down(done.cleaned, done.destroyed, done.released).shown_as(str(done))

    def _say_if_rehearsal(self, work: Work) -> None:
        """Or a forgotten variable would let a user believe that the real pool has changed."""
        if self._target.local_by_variable:
            work.progress.note(f"this is the rehearsal, because {LOCAL_VARIABLE} is set")

    def _complete(self, text: str) -> str:
        return self._target.advice.complete(text)


def _folder(output: PathName | None) -> Path | None:
    return None if output is None else as_path(output)


def _words(arguments: str | Sequence[str]) -> list[str]:
    try:
        return shlex.split(arguments) if isinstance(arguments, str) else list(map(str, arguments))
    except ValueError as error:
        fix = "Close the quotes, or give a list of words."
        raise InputError([Problem(Place("arguments"), str(error).lower(), fix)]) from error


def _assignments(env: Mapping[str, str] | Sequence[str]) -> list[str]:
    if isinstance(env, Mapping):
        return [f"{name}={value}" for name, value in env.items()]
    return [env] if isinstance(env, str) else list(env)


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}s" if number > 1 else f"{number} {noun}"
