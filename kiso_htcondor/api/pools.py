"""The methods of `Deployment` that are about the pools themselves."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from kiso_htcondor.api.advice import LOCAL_VARIABLE, Shown
from kiso_htcondor.api.arguments import PathName, as_path
from kiso_htcondor.api.target import Target, Work
from kiso_htcondor.base.errors import InputError, Place, Problem

if TYPE_CHECKING:
    from kiso_htcondor.autoscale import Decision
    from kiso_htcondor.commands.check import Checked
    from kiso_htcondor.commands.doctor import Diagnosis
    from kiso_htcondor.commands.down import DownReport
    from kiso_htcondor.commands.init import NewFile
    from kiso_htcondor.commands.invite import Invited
    from kiso_htcondor.commands.pull import Pulled
    from kiso_htcondor.commands.revoke import Revocation
    from kiso_htcondor.commands.ssh import Outputs
    from kiso_htcondor.reconcile.plan_result import LivePlan, Plan
    from kiso_htcondor.reconcile.result import UpReport
    from kiso_htcondor.reconcile.status.result import StatusReport
    from kiso_htcondor.remote.connect import Connections


class PoolMethods:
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

    def init(self, *, layout: str = "distributed") -> NewFile:
        """Write a commented file to start from. It never overwrites one."""
        from kiso_htcondor.commands.init import init

        with self._target.explained():
            return self._advised(init(self.file, layout))

    def check(self) -> Checked:
        """Validate the file and its token files. Needs no node, network or testbed credentials."""
        from kiso_htcondor.commands.check import check

        with self._target.working(live=False) as work:
            return check(work.experiment, self.file, work.progress)

    @overload
    def plan(self, *, live: Literal[True]) -> LivePlan: ...
    @overload
    def plan(self, *, live: bool = False) -> Plan: ...
    def plan(self, *, live: bool = False) -> Plan:
        """List the nodes. `live` also asks them, and tells what `up` would change."""
        from kiso_htcondor.reconcile.plan_result import Plan

        with self._target.working(live=live) as work:
            if not live:
                return Plan.of_file(work.experiment)
            from kiso_htcondor.commands.plan import preview_up

            return work.do(preview_up)

    def up(
        self,
        *,
        drain_timeout: int = 600,
        force: bool = False,
        wake: bool = False,
        bare: bool = False,
    ) -> UpReport:
        """Make the pool match the file, then prove it with real jobs.

        `wake` takes in the sleeping nodes. With `bare`, a rehearsal's new nodes lack HTCondor.
        """
        if bare and not self.local:
            fix = "Add --local, or leave --bare out."
            raise InputError([Problem(Place("--bare"), "it is only for a rehearsal", fix)])
        if drain_timeout < 0:
            fix = "Give the seconds that running jobs may take, or 0."
            raise InputError([Problem(Place("drain_timeout"), "it is negative", fix)])
        with self._target.working() as work:
            work.bare = bare
            return self._up(work, drain_timeout=drain_timeout, force=force, wake=wake)

    def rotate_key(self) -> UpReport:
        """Do `up` with a new signing key, which voids every token."""
        with self._target.working() as work:
            return self._up(work, rotate_key=True)

    def revoke(self, node: str, *, undo: bool = False) -> Revocation:
        """Cut one node or guest off from the pool at once, without touching it.

        A node stays out until `undo`, which lets it back in and then does `up`.
        """
        with self._target.working() as work:
            from kiso_htcondor.commands.revoke import lift_revocation, revoke_holder

            if undo:
                lifted = work.do(lift_revocation, node)
                return self._advised(replace(lifted, summary_of_up=self._up(work).summary))
            self._say_if_rehearsal(work)
            return self._advised(work.do(revoke_holder, node))

    def invite(
        self,
        name: str,
        *,
        output: PathName,
        purposes: str | Sequence[str] = "execute",
        days: float = 30,
    ) -> Invited:
        """Write a token file for a guest whose nodes "execute" or "submit", or that may "flock"."""
        from kiso_htcondor.commands.invite import invitation_for, invite

        wanted = invitation_for(name, [purposes] if isinstance(purposes, str) else purposes, days)
        with self._target.working() as work:
            self._say_if_rehearsal(work)
            return self._advised(work.do(invite, wanted, as_path(output)))

    def pull(self, image: str) -> Pulled:
        """Fetch a Docker image afresh on every execute node that has Docker."""
        from kiso_htcondor.commands.pull import image_name, pull

        image = image_name(image)
        with self._target.working() as work:
            return work.do(pull, image)

    def down(self, *, force: bool = False) -> DownReport:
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
                on_decision(replace(decision, reason=self._target.advice.complete(decision.reason)))

            self._say_if_rehearsal(work)
            autoscale(work.experiment, work.sites, say, seconds)

    def status(self) -> StatusReport:
        """Compare the expected nodes with the pool. An unhealthy pool is returned, not raised."""
        with contextlib.closing(self.watch_status()) as statuses:
            return next(statuses)

    def watch_status(self) -> Generator[StatusReport, None, None]:
        """Yield a new status whenever one is asked for, over the same connections."""
        from kiso_htcondor.pool.early_logins import GLANCE_SECONDS, logging_in

        with (
            self._target.working(live=False) as work,
            logging_in(work.experiment, local=self.local, connect_seconds=GLANCE_SECONDS) as begun,
        ):
            from kiso_htcondor.commands.status import watch_status

            with contextlib.closing(watch_status(work.experiment, work.sites, begun)) as reports:
                yield from map(self._advised, reports)

    def doctor(self, *, bundle: bool = False) -> Diagnosis:
        """Find why the pool or a job is stuck. `bundle` also writes an archive, without secrets."""
        with self._target.working(live=False) as work:
            from kiso_htcondor.commands.doctor import doctor

            return self._advised(doctor(work.experiment, work.sites, bundle=bundle))

    def ssh(
        self, label: str, command: str | Sequence[str], *, all: bool = False, stdin: str = ""
    ) -> Outputs:
        """Run a shell's line, or a list of words, on the first node with this label, or on `all`.

        A command that fails is returned, not raised.
        """
        with self._target.working(live=False) as work:
            from kiso_htcondor.commands.ssh import capture, find_nodes

            nodes = work.do(find_nodes, label)[: None if all else 1]
            words = [command] if isinstance(command, str) else command
            return capture(nodes, words, stdin.encode())

    def _up(self, work: Work, begun: Connections | None = None, **policy: Any) -> UpReport:
        from kiso_htcondor.commands.up import up
        from kiso_htcondor.plan.wanted import Policy

        self._say_if_rehearsal(work)
        return self._advised(work.do(up, Policy(**policy), begun))

    def _down(self, work: Work, *, force: bool, begun: Connections | None = None) -> DownReport:
        from kiso_htcondor.commands.down import down

        self._say_if_rehearsal(work)
        return work.do(down, force=force, begun=begun)

    def _say_if_rehearsal(self, work: Work) -> None:
        """Or a forgotten variable would let a user believe that the real pool has changed."""
        if self._target.local_by_variable:
            work.progress.note(f"this is the rehearsal, because {LOCAL_VARIABLE} is set")

    def _advised(self, result: Shown) -> Shown:
        return self._target.advice.with_commands(result)
