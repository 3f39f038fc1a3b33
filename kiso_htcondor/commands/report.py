"""`report`: write the record of every job that the pool remembers, whoever submitted it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from kiso_htcondor.accounting import STATES, Job, JobRow, Run, gather_setup, warm_up, write_files
from kiso_htcondor.accounting.history import HistoryReader, history_gap, read_post_scripts
from kiso_htcondor.accounting.job_locations import read_job_locations
from kiso_htcondor.accounting.summary import in_pools
from kiso_htcondor.base.errors import PoolError, StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.base.result import Result, for_text
from kiso_htcondor.base.table import Table
from kiso_htcondor.inventory.existing import existing
from kiso_htcondor.inventory.identities import read_records
from kiso_htcondor.model.experiment import Experiment, Member
from kiso_htcondor.model.records import PoolRecord
from kiso_htcondor.pool import LivePool, connect
from kiso_htcondor.remote.connect import for_each
from kiso_htcondor.runs.results import job_table
from kiso_htcondor.sites.sites import Sites

_HISTORY_SECONDS = 600


@dataclass(frozen=True)
class HistoryReport(Result):
    prints_table = False

    output: Path
    jobs: list[JobRow] = field(repr=False)
    names_pools: bool = for_text(False)

    @property
    def table(self) -> Table:
        return job_table(self.jobs)

    @property
    def summary(self) -> str:
        counts = Counter(job.state for job in self.jobs)
        states = ", ".join(f"{counts[s]:,} {s}" for s in reversed(STATES) if counts[s])
        lines = [f"Jobs: {states or 'none yet'}."]
        pools = Counter(job.pool for job in self.jobs if job.pool)
        if pools and self.names_pools:
            lines.append(f"Jobs by pool: {in_pools(pools)}.")
        return "\n".join([*lines, f"The report is {self.output / 'report.html'}"])


def report(
    experiment: Experiment, sites: Sites, progress: Progress, output: Path | None
) -> HistoryReport:
    """Raises PoolError, and writes nothing, if a submit node's jobs cannot be read."""
    experiment = existing(experiment, sites)
    folder = (output or experiment.path.parent / "results" / "report").absolute()
    submitters = [member for member in experiment.members if member.submits]
    warm_up()
    with connect(progress) as live:
        records = read_records([pool.head for pool in experiment.pools], live)
        outcomes = for_each(submitters, lambda m: _read(live, experiment, m, records))
        if failures := [e.about(m.node) for m, e in outcomes if isinstance(e, StepError)]:
            raise PoolError(failures)
        read = [outcome for _, outcome in outcomes if not isinstance(outcome, StepError)]
        jobs = [job for own, _ in read for job in own]
        visited = {attempt.pool for job in jobs for attempt in job.attempts}
        hosts = [pool for pool in experiment.other_pools if pool.name in visited]
        first, *others = (
            gather_setup(live, experiment, pool, rehearsal=sites.local)
            for pool in (*experiment.pools, *hosts)
        )
    notes = [note for _, own in read for note in own]
    for note in notes:
        progress.warn(note)
    names = ", ".join(pool.name for pool in experiment.pools)
    setup = replace(first.with_nodes_of(others), pool=names)
    write_files(folder, jobs, setup, Run(notes=notes))
    return HistoryReport(folder, [job.row() for job in jobs], names_pools=experiment.names_pools)


def _read(
    live: LivePool, experiment: Experiment, member: Member, records: Mapping[str, PoolRecord]
) -> tuple[list[Job], list[str]]:
    """Return a submit node's jobs, and notes on what is missing."""
    schedd = live.schedd(member, _HISTORY_SECONDS)
    known = (r.members[member.node.id] for r in records.values() if member.node.id in r.members)
    machine = next((own.machine for own in known), member.name)
    locator = read_job_locations(live, experiment, member, records).locator
    several = sum(each.submits for each in experiment.members) > 1
    reader = HistoryReader(locator, machine, f"{member.name}#" if several else "")
    ads, attempts, notes = schedd.every_job(), [], []
    try:
        attempts = schedd.every_attempt()
    except StepError as error:  # as where JOB_EPOCH_HISTORY is off
        why = error.evidence or error.cause
        notes.append(f"Only each job's last attempt could be read on {member.name}: {why}")
    jobs = reader.read(ads, attempts, read_post_scripts(live.host(member), ads))
    if gap := history_gap(ads):
        notes.append(
            f"The history on {member.name} has a gap: {gap}. HTCondor drops the oldest jobs "
            "once it is full. Raise MAX_HISTORY_LOG in the node's `config` to keep more."
        )
    if reader.forgotten_attempts:
        notes.append(
            f"HTCondor on {member.name} no longer has {reader.forgotten_attempts:,} earlier "
            "attempt(s) of these jobs. Raise MAX_EPOCH_HISTORY_LOG in its `config` to keep more."
        )
    return jobs, notes
