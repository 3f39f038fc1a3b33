"""What the commands that change nodes share: the locks, the survey, the log and the roles."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kiso_htcondor.apply.playbook import apply
from kiso_htcondor.apply.python import ensure_python
from kiso_htcondor.apply.relay import Outcome, Work
from kiso_htcondor.engine.locks import ManagerLocks, local_lock
from kiso_htcondor.errors import Finding, StepError
from kiso_htcondor.model import Experiment, Member
from kiso_htcondor.observe import Survey
from kiso_htcondor.progress import Progress
from kiso_htcondor.remote.connect import Connections, for_each
from kiso_htcondor.state import state_folder
from kiso_htcondor.steps import Steps

_LOGS_KEPT = 20


@dataclass
class Run:
    survey: Survey
    progress: Progress
    log: Path
    _locks: ManagerLocks

    def lock_and_observe(self, members: Sequence[Member]) -> None:
        def lock(member: Member) -> None:
            if member.manages:
                self._locks.try_to_take(member.node)

        self.survey.observe(members, first=lock)
        while self._locks.wait_for_busy():
            for member in members:
                self.survey.failed.pop(member.name, None)
            self.survey.observe(members, first=lock)

    def apply(self, work: Mapping[Member, Steps]) -> dict[str, Outcome]:
        """Run the steps, first installing Python where Ansible would find none."""
        survey = self.survey

        def prepare(member: Member) -> Work:
            if member.name not in survey.pythons:
                with survey.connections.to(member.node) as channel:
                    say = partial(self.progress.step, member.name)
                    facts = survey.seen[member.name].packages
                    survey.pythons[member.name] = ensure_python(channel, facts, say)
            return Work(member.node, survey.pythons[member.name], work[member])

        prepared = for_each([member for member in work if work[member]], prepare)
        ready = [outcome for _, outcome in prepared if isinstance(outcome, Work)]
        failed = {m.name: Outcome(error=e) for m, e in prepared if isinstance(e, StepError)}
        return {**failed, **apply(ready, survey.connections, self.progress, self.log)}

    def apply_or_find(self, work: Mapping[Member, Steps]) -> list[Finding]:
        outcomes = self.apply(work)
        errors = {member: outcomes[member.name].error for member in work if work[member]}
        return [error.about(member.node) for member, error in errors.items() if error]


@contextlib.contextmanager
def start_run(experiment: Experiment, progress: Progress, *, local: bool) -> Iterator[Run]:
    folder = state_folder(experiment.path, local=local)
    with contextlib.ExitStack() as stack:
        stack.enter_context(local_lock(folder, progress))
        for old in sorted(folder.glob("logs/ansible-*.log"))[:-_LOGS_KEPT]:
            old.unlink()
        log = folder / "logs" / time.strftime("ansible-%Y%m%d-%H%M%S.log")
        connections = stack.enter_context(contextlib.closing(Connections()))
        locks = stack.enter_context(contextlib.closing(ManagerLocks(connections, progress)))
        yield Run(Survey(connections), progress, log, locks)
