"""What the commands that change nodes share: the locks, the log and the roles."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from kiso_htcondor.apply.playbook import apply
from kiso_htcondor.apply.process import Ansible
from kiso_htcondor.apply.python import ensure_python
from kiso_htcondor.apply.relay import Outcome
from kiso_htcondor.apply.work import Work
from kiso_htcondor.base.errors import Finding, StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.base.state import state_folder
from kiso_htcondor.model.experiment import Experiment, Member
from kiso_htcondor.model.steps import Steps
from kiso_htcondor.pool import LivePool, Snapshot, connect
from kiso_htcondor.pool.locks import local_lock
from kiso_htcondor.remote.connect import Connections, for_each
from kiso_htcondor.remote.host import Host
from kiso_htcondor.sites.sites import Sites

_LOGS_KEPT = 20


@dataclass(frozen=True)
class Session:
    live: LivePool
    progress: Progress
    ansible: Ansible

    def host_with_python(self, member: Member, snapshot: Snapshot) -> Host:
        """Install Python where there is none."""
        host = self.live.host(member)
        if not host.python:
            say = partial(self.progress.step, member.name)
            host.python = ensure_python(host, snapshot.seen[member.name].packages, say)
        return host

    def play(self, work: Mapping[Member, Steps], snapshot: Snapshot) -> dict[str, Outcome]:
        def prepare(member: Member) -> Work:
            python = self.host_with_python(member, snapshot).python
            assert python
            return Work(member.node, python, work[member])

        prepared = for_each([member for member in work if work[member]], prepare)
        ready = [outcome for _, outcome in prepared if isinstance(outcome, Work)]
        failed = {m.name: Outcome(error=e) for m, e in prepared if isinstance(e, StepError)}
        return {**failed, **apply(ready, self.live.connections, self.progress, self.ansible)}

    def play_or_find(self, work: Mapping[Member, Steps], snapshot: Snapshot) -> list[Finding]:
        outcomes = self.play(work, snapshot)
        errors = {member: outcomes[member.name].error for member in work if work[member]}
        return [error.about(member.node) for member, error in errors.items() if error]


@contextlib.contextmanager
def open_session(
    experiment: Experiment, sites: Sites, progress: Progress, begun: Connections | None = None
) -> Iterator[Session]:
    folder = state_folder(experiment.path, local=sites.local)
    with local_lock(folder, progress), connect(progress, begun=begun) as live:
        for old in sorted(folder.glob("logs/ansible-*.log"))[:-_LOGS_KEPT]:
            old.unlink()
        log = folder / "logs" / time.strftime("ansible-%Y%m%d-%H%M%S.log")
        with contextlib.closing(Ansible(log)) as ansible:
            yield Session(live, progress, ansible)
