"""`report`: write the record of every job that the pool remembers, whoever submitted it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kiso_htcondor.engine.identities import read_records
from kiso_htcondor.errors import PoolError, StepError
from kiso_htcondor.logbook import STATES, Job, JobRow, Run, gather_setup, warm_up, write_files
from kiso_htcondor.logbook.history import HistoryReader
from kiso_htcondor.logbook.places import Places
from kiso_htcondor.model import Experiment, Member
from kiso_htcondor.pool import LivePool, connect
from kiso_htcondor.progress import Progress
from kiso_htcondor.records import MemberRecord
from kiso_htcondor.remote.connect import for_each

_HISTORY_SECONDS = 600


@dataclass(frozen=True)
class HistoryReport:
    output: str
    jobs: list[JobRow]

    def to_json(self) -> dict[str, Any]:
        return {"output": self.output, "jobs": [dict(vars(job)) for job in self.jobs]}

    def __str__(self) -> str:
        counts = Counter(job.state for job in self.jobs)
        states = ", ".join(f"{counts[s]:,} {s}" for s in reversed(STATES) if counts[s])
        return f"Jobs: {states or 'none yet'}.\nThe report is {Path(self.output, 'report.html')}"


def report(experiment: Experiment, output: Path | None, progress: Progress) -> HistoryReport:
    """Raises PoolError, and writes nothing, if a submit node's jobs cannot be read."""
    folder = (output or experiment.path.parent / "results" / "report").absolute()
    submitters = [member for member in experiment.members if member.submits]
    warm_up()
    with connect(progress) as live:
        records = read_records([pool.head for pool in experiment.pools], live)
        known = [member for record in records.values() for member in record.members.values()]
        several = len(submitters) > 1
        outcomes = for_each(submitters, lambda member: _read(live, member, known, several))
        if failures := [e.about(m.node) for m, e in outcomes if isinstance(e, StepError)]:
            raise PoolError(failures)
        setups = [gather_setup(live, experiment, pool) for pool in experiment.pools]
    read = [outcome for _, outcome in outcomes if not isinstance(outcome, StepError)]
    jobs = [job for own, _ in read for job in own]
    notes = [note for _, own in read for note in own]
    for note in notes:
        progress.warn(note)
    setup = replace(
        setups[0],
        pool=", ".join(setup.pool for setup in setups),
        nodes=[node for setup in setups for node in setup.nodes],
        awake={name: spans for setup in setups for name, spans in setup.awake.items()},
    )
    write_files(folder, jobs, setup, Run(notes=notes))
    return HistoryReport(str(folder), [job.row() for job in jobs])


def _read(
    live: LivePool, member: Member, known: Sequence[MemberRecord], several: bool
) -> tuple[list[Job], list[str]]:
    """Return a submit node's jobs, and notes on what is missing."""
    schedd = live.schedd(member, _HISTORY_SECONDS)
    machine = next((other.machine for other in known if other.name == member.name), member.name)
    reader = HistoryReader(Places(known), machine, f"{member.name}#" if several else "")
    accounts, attempts, notes = schedd.every_job(), [], []
    try:
        attempts = schedd.every_attempt()
    except StepError as error:  # as where JOB_EPOCH_HISTORY is off
        why = error.evidence or error.cause
        notes.append(f"Only each job's last attempt could be read on {member.name}: {why}")
    jobs = reader.read(accounts, attempts)
    if schedd.history_is_cut():
        notes.append(
            f"The history on {member.name} is full, so older jobs may be missing. "
            "Raise MAX_HISTORY_LOG in its `config` to keep more."
        )
    if reader.forgotten_attempts:
        notes.append(
            f"HTCondor on {member.name} no longer has {reader.forgotten_attempts:,} earlier "
            "attempt(s) of these jobs. Raise MAX_EPOCH_HISTORY_LOG in its `config` to keep more."
        )
    return jobs, notes
