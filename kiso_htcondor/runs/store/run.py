"""A run as its submit node holds it."""

from __future__ import annotations

import re
import shlex
import time
from dataclasses import dataclass, field
from typing import Any

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.redaction import redact_arguments
from kiso_htcondor.base.state import parse_record, parse_state
from kiso_htcondor.condor.lost_jobs import LostJobs
from kiso_htcondor.condor.records import HELD
from kiso_htcondor.condor.schedd import Schedd, unreadable
from kiso_htcondor.model.experiment import Member
from kiso_htcondor.model.node_files import RUNS_FOLDER, RUNS_USER
from kiso_htcondor.model.sweep import Sweep
from kiso_htcondor.on_node import errors
from kiso_htcondor.on_node.dry_run import DRY_RUN_CLUSTER
from kiso_htcondor.on_node.job_queue import logging_in
from kiso_htcondor.remote.host import Host, ProgramError

IS_DAGMAN = '(JobUniverse == 7 && regexp("condor_dagman$", Cmd))'
# These run for as long as any of their jobs wait.
NOT_A_RUNNING_DRIVER = f"!(({IS_DAGMAN} || KisoDriver =?= true) && JobStatus != {HELD})"
_ID = re.compile(r"[\w-]+", re.ASCII)
_REMOVAL_SECONDS = 660  # a job may take ten minutes to vacate
_PATIENCE_SECONDS = 3  # before the nodes of removed jobs are asked if they live
_EXPECTED = (
    errors.OvertakenError,
    errors.RefusedError,
    errors.StillQueuedError,
    errors.ToolError,
    errors.UnpreparedError,
)
CALL_SECONDS = 3600  # it may list, hash or submit a great deal


def as_macro(value: str) -> str:
    return value.replace("$", "$(DOLLAR)")


@dataclass(frozen=True)
class RunRecord:
    job: str  # its name in the folder
    dag: bool
    arguments: list[str]
    folder: str  # on the submit node: the one that it is submitted from
    source: str  # the folder on the laptop that submitted it
    source_from_file: str  # the same, from the experiment file's folder
    started: float | None = None  # by the node's clock
    variables: dict[str, str] = field(default_factory=dict)  # the laptop's, that the job reads
    environment: dict[str, str] = field(default_factory=dict)  # from --env, for every job
    command: list[str] = field(default_factory=list)  # of a driver, for which we wrote the `job`
    root: str | None = None  # these two are from `source`
    requirements: str | None = None
    no_requirements: bool = False
    moved_arguments: list[str] | None = None  # with the pool's paths, if they name the laptop's
    names_its_folder: bool = False  # by absolute paths, which were the laptop's
    sweep: Sweep | None = None  # then `command` is each task's; its table is from `source`
    machines: list[str] = field(default_factory=list)  # the only ones that its jobs may use
    macros: dict[str, str] = field(default_factory=dict)  # a study's variables, for its `job`

    @property
    def shown(self) -> str:
        return " ".join(redact_arguments(shlex.join(self.command)).split()) or self.job

    @property
    def has_driver(self) -> bool:
        """Of the user's own."""
        return bool(self.command) and not self.sweep

    @property
    def submit_arguments(self) -> list[str]:
        """A macro is given both before the file's first line and after its last."""
        own = self.moved_arguments or self.arguments
        macros = [f"{n}={as_macro(v)}" for n, v in self.macros.items()]
        return own if self.dag else [*own, *(w for m in macros for w in (m, "-append", m))]


@dataclass(frozen=True)
class Submission:
    """One call of condor_submit or condor_submit_dag. A run has one more for each `resume`.

    The lists are by a job's place in the submit file's order, and are empty for a DAG.
    """

    clusters: list[int] = field(default_factory=list)
    nodes: int = 0  # of a DAG
    places: list[list[int]] = field(default_factory=list)  # which of the clusters, and the process
    arguments: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # the error file, from the run's folder
    works: list[str] = field(default_factory=list)  # a digest of what tells the job from the rest
    skipped: list[int] = field(default_factory=list)  # places that had succeeded before
    success_codes: list[int] = field(default_factory=list)  # empty if all are 0
    on_hold: list[int] = field(default_factory=list)  # places that are submitted on hold
    outputs: list[str] = field(default_factory=list)  # as `errors`, if jobs share their streams
    printed: list[str] = field(default_factory=list)  # as `errors`, for the output file
    environment: dict[str, Any] | None = None  # its ids and its packages
    writes_elsewhere: bool = True  # than in the run's folder, for all that is known
    sweep: dict[str, Any] | None = None  # its tasks
    oom_kills: int | None = None  # by the submit node's kernel, until then
    parameters: dict[str, Any] | None = None  # `names`, and by place `values`; or a DAG's `nodes`

    @classmethod
    def parse(cls, text: str) -> Submission:
        """Checking the type of each item would take seconds for a large run."""
        document = parse_state(text, "a run's submission.json")
        return cls(**{key: document[key] for key in document.keys() & cls.__dataclass_fields__})

    @property
    def ids(self) -> list[str]:
        return [f"{self.clusters[cluster]}.{process}" for cluster, process in self.places]

    def with_real_clusters(self, text: str) -> str:
        """Put the cluster that HTCondor gave where the dry run had its own, as for `$(Cluster)`."""
        if str(DRY_RUN_CLUSTER)[:5] in text:
            for index, cluster in enumerate(self.clusters):
                text = text.replace(str(DRY_RUN_CLUSTER + index), str(cluster))
        return text


@dataclass(frozen=True)
class StoredRun:
    id: str
    owner: str
    record: RunRecord
    member: Member
    host: Host
    fetched: bool | None = None  # if that was asked
    states: dict[str, int] | None = None  # of its jobs, if it is fetched

    @property
    def records(self) -> str:
        return f"{RUNS_FOLDER}/{self.id}"

    @property
    def resume_command(self) -> str:
        return f"`kiso-htcondor resume --run {self.id}`"

    @property
    def constraint(self) -> str:
        """Every job of the run, a DAG's nodes included, logs among its records."""
        return logging_in(self.records)

    def schedd(self, only: str = "true") -> Schedd:
        return Schedd(self.host, among=f"{self.constraint} && {only}")

    def lost_jobs(self, only: str = "true") -> LostJobs:
        return LostJobs(self.host, f"{self.constraint} && {only}")

    def before_submission(self, number: int) -> str:
        """A constraint that spares the jobs of whoever makes that submission meanwhile."""
        return f'int(split(substr(DAGManNodesLog, {len(self.records) + 1}), "/")[0]) < {number}'

    def remove_jobs(self, only: str = "true") -> int:
        """Return once they have left the queue, and DAGMan has written its rescue file."""
        count = self.schedd(f"{only} && !{IS_DAGMAN}").size()
        jobs, deadline = f"{self.constraint} && {only}", time.monotonic() + _REMOVAL_SECONDS
        while True:
            try:
                self.call("job_queue", "remove_jobs", constraint=jobs, seconds=_PATIENCE_SECONDS)
                return count
            except errors.StillQueuedError as error:
                if time.monotonic() > deadline:
                    raise self.still_queued(error) from error
                self.lost_jobs(only).let_go()

    def still_queued(self, error: errors.StillQueuedError) -> StepError:
        cause = f"removed jobs of run {self.id} have not left its queue"
        return StepError(cause, "Run `kiso-htcondor doctor`.", str(error), code="queue_not_empty")

    def remove_skipped_jobs(self) -> None:
        """They would stay for a minute, and count against `max_materialize` meanwhile."""
        skipped = f"{self.constraint} && IsNoopJob =?= true && ProcId >= 0"
        self.host.run(
            shlex.join(["condor_rm", "-constraint", skipped]), user=self.owner, timeout=600
        )

    def call(self, program: str, function: str, **arguments: object) -> Any:
        """Call a function of `on_node` as the run's owner. What it raises on purpose goes on up."""
        try:
            return self.host.call(
                program,
                arguments,
                function=function,
                user=self.owner,
                timeout=CALL_SECONDS,
                raises=_EXPECTED,
            )
        except errors.ToolError as error:
            raise unreadable(error.tool, error.complaint) from error
        except ProgramError as error:
            raise self.failure(error.evidence, disk_is_full=error.code == "disk_full") from error

    def failure(self, evidence: str, *, disk_is_full: bool) -> StepError:
        if disk_is_full:
            fix = f"Free some space for {self.record.folder} and {RUNS_FOLDER}."
            return StepError("its disk is full", fix, evidence, code="disk_full")
        fix = f"Mend what the evidence names, as {self.owner} on that node."
        cause = f"the files of run {self.id} cannot be used"
        return StepError(cause, fix, evidence, code="run_unreadable")


def stored_runs(
    member: Member, host: Host, *, ask_fetched: bool = False
) -> tuple[list[StoredRun], str | None]:
    """Return the node's runs, and the account that this login's jobs belong to."""
    arguments = {"runs": RUNS_FOLDER, "stand_in": RUNS_USER, "ask_fetched": ask_fetched}
    answer = host.call("run_records", arguments)
    runs = []
    for run in answer["runs"]:
        if _ID.fullmatch(run["id"]):
            record = parse_record(RunRecord, run["text"], f"{RUNS_FOLDER}/{run['id']}/run.json")
            fetched = run["fetched"], run["states"]
            runs.append(StoredRun(run["id"], run["owner"], record, member, host, *fetched))
    return runs, answer["user"]
