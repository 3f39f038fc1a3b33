"""After a command's last fetch: the verdict, the record's files, and the note for `down`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path

from kiso_htcondor.accounting import Run, Setup, warm_up, write_files
from kiso_htcondor.base.errors import Finding, StepError, UnreachableError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.base.state import read_record, write_record
from kiso_htcondor.doctor.failed_jobs import listed, printable
from kiso_htcondor.model.experiment import Pool
from kiso_htcondor.on_node.files import digest_of
from kiso_htcondor.remote.connect import in_background
from kiso_htcondor.runs.fetch.fetcher import Fetched
from kiso_htcondor.runs.follow.follower import Ending
from kiso_htcondor.runs.results import RunResult, rows_of
from kiso_htcondor.runs.store.events import Events
from kiso_htcondor.runs.store.output import RECORD_FILES, Output
from kiso_htcondor.runs.verdict.details import add_details
from kiso_htcondor.runs.verdict.findings import findings_of, malformed_metrics


@dataclass(frozen=True)
class _Written:
    """What the record in the output folder was made from."""

    offsets: dict[str, int]
    stamp: str
    succeeded: bool
    digests: dict[str, str] = field(default_factory=dict)  # of its files, as they were written


class Recorder:
    def __init__(
        self,
        events: Events,
        output: Output,
        pool: Pool,
        pools: Sequence[Pool],
        gather: Callable[[Pool], Setup],
        progress: Progress,
    ) -> None:
        """`pools` has all of the file's."""
        self._pool, self._others = pool, [other for other in pools if other is not pool]
        self._run, self._events, self._output = events.run, events, output
        self._gather, self._progress = gather, progress
        self._setup: Future[Setup] | None = None

    def prepare(self) -> Future[Setup]:
        """Do the slow parts in the background, and while the nodes are sure to be there."""
        if not self._setup:
            self._setup = in_background(lambda: self._gather(self._pool))
            warm_up()
        return self._setup

    def record(self, ending: Ending, fetched: Fetched) -> RunResult:
        run, events, output = self._run, self._events, self._output
        add_details(events, output, fetched.metrics)
        findings = list(findings_of(events, output, ending, fetched))
        succeeded = ending.finished and events.all_succeeded and not findings
        self._write(_Written(events.offsets, fetched.stamp, succeeded), findings)
        findings += malformed_metrics(events)
        is_here = ending.finished and not fetched.missing and not fetched.incomplete
        if is_here:
            self._mark(fetched)
        rows = rows_of(events.jobs.values())
        notes = list(fetched.notes)
        if (
            succeeded
            and (failed := sum(job.state == "failed" for job in events.jobs.values()))
            and run.record.has_driver
        ):
            notes.append(
                f"The driver succeeded, although {failed} of its jobs failed. "
                f"`kiso-htcondor logs --run {run.id}` shows the first."
            )
        if names := printable(listed(output.put_aside)):
            notes.append(f"Set aside, as they were edited here or are gone from the pool: {names}")
        return RunResult(
            *(run.id, self._pool.name, succeeded, output.path, rows),
            *(ending.finished, is_here, findings, notes),
            stalled=bool(ending.findings) and not ending.finished,
        )

    def _write(self, basis: _Written, findings: list[Finding]) -> None:
        run, events, output = self._run, self._events, self._output
        note = output.notes / "written.json"
        before = read_record(_Written, note)
        if before == replace(basis, digests=self._digests()):
            return
        setup = self.prepare()
        inputs = run.call("run_inputs", "digests", record=run.records)
        notes = [finding.cause for finding in findings if not finding.job]
        if damaged := events.unreadable:
            notes.append(f"{damaged} event(s) in the run's log are damaged.")
        job, arguments, environment = (
            run.record.shown,
            run.record.arguments,
            events.submissions[-1].environment,
        )
        about = Run(run.id, job, arguments, inputs[-1], basis.succeeded, notes, inputs, environment)
        jobs = events.jobs.values()
        visited = {attempt.pool for job in jobs for attempt in job.attempts}
        hosts = [self._gather(other) for other in self._others if other.name in visited]
        with output.turn():
            before = read_record(_Written, note)
            for name, digest in self._digests().items():
                if before and before.digests.get(name, digest) != digest:
                    output.set_aside(output.path / name)
            write_files(output.path, jobs, setup.result().with_nodes_of(hosts), about)
            write_record(note, replace(basis, digests=self._digests()))

    def _digests(self) -> dict[str, str]:
        paths = filter(Path.is_file, (self._output.path / name for name in RECORD_FILES))
        with self._output.writing():
            return {path.name: digest_of(path) for path in paths}

    def _mark(self, fetched: Fetched) -> None:
        run, events = self._run, self._events
        states = dict(Counter(job.state for job in events.jobs.values()))
        mark = {"offsets": events.offsets, "stamp": fetched.stamp, "states": states}
        mark["elsewhere"] = fetched.elsewhere
        if isinstance(fetched.mark, dict) and mark.items() <= fetched.mark.items():
            return
        try:
            where = {"record": run.records, "folder": run.record.folder}
            run.call(
                "run_records",
                "mark_fetched",
                **where,
                mark=mark,
                submissions=len(events.submissions),
            )
        except UnreachableError:
            raise
        except StepError as error:
            reason = error.evidence or error.cause
            self._progress.warn(
                f"every result is here, but {run.member.name} cannot note that ({reason}), "
                "so `down` will need --force"
            )
