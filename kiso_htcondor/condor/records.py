"""Jobs as the queue and its history give them."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from kiso_htcondor.condor.exits import EXITED_IN_FAILURE, ending, is_success
from kiso_htcondor.condor.names import SITE_ATTRIBUTE
from kiso_htcondor.model.node_files import PROBE_USER

IDLE, HELD = 1, 5
CANNOT_START_SUBCODE = 4108  # of a hold by `run`
DOMAIN_ATTRIBUTE = "KisoDomain"  # of our slots, which tells their pool in a job's log
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


def _number(expression: str) -> Any:
    return field(default=None, metadata={"ask": f"int({expression})", "parse": _int_or_none})


def _text(expression: str) -> Any:
    """A tab or a new line would break the row. `replaceAll` would compile a pattern each time."""
    ask = f'join(" ", split(string(({expression}) ?: ""), "\t\n"))'
    return field(default="", metadata={"ask": ask, "parse": _printable})


def _printable(text: str) -> str:
    """Most jobs repeat their neighbours' texts, which are then kept once."""
    return sys.intern(_CONTROL.sub(" ", text))


def _int_or_none(text: str) -> int | None:
    return int(text) if text.removeprefix("-").isdecimal() else None


@dataclass(frozen=True, slots=True)
class Job:
    """Each field has the ClassAd expression that gives it."""

    cluster: int = _number("ClusterId")
    process: int = _number("ProcId")
    request_cpus: int | None = _number("RequestCpus")
    request_memory: int | None = _number("RequestMemory")
    request_disk: int | None = _number("RequestDisk")
    request_gpus: int | None = _number("RequestGPUs")
    memory_usage: int | None = _number("MemoryUsage")
    folder: str = _text("Iwd")
    executable: str = _text("KisoCmd ?: Cmd")  # before the launcher took its place
    log: str = _text("UserLog")
    error: str = _text("Err")
    output: str = _text("Out")
    owner: str = _text("Owner")
    last_slot: str = _text("LastRemoteHost")

    @property
    def key(self) -> tuple[int, int]:
        return self.cluster, self.process

    @property
    def id(self) -> str:
        return f"{self.cluster}.{self.process}"

    def path(self, file: str) -> str:
        return str(PurePosixPath(self.folder, file))


STARTS_IN_VAIN = "NumShadowStarts - (NumJobCompletions ?: 0) > 3"
# Three starts that ended in no exit of the job, the last two within two minutes.
RESTARTING = f"(JobStatus <= 2 && {STARTS_IN_VAIN} && time() - JobLastStartDate < 120) =?= true"


# A shadow's or a starter's, as against an eviction by policy. Starters' codes vary by release.
_ERROR = 'VacateReasonCode == 1002 || substr(VacateReason, 0, 11) == "Error from "'
# Three exits, of which the last was a failure.
FAILING_AGAIN = (
    "(JobStatus != 3 && JobStatus != 4 && JobStatus != 5 && NumJobCompletions >= 3"
    f" && {EXITED_IN_FAILURE}) =?= true"
)


class Span(NamedTuple):
    """Jobs of one cluster. Others may lie between the first and the last."""

    cluster: int
    first: int
    last: int
    jobs: int


@dataclass(frozen=True)
class StuckJob(Job):
    """One that is held, or keeps restarting."""

    restarting: int | None = _number(RESTARTING)
    start_error: str = _text(f'({_ERROR}) && LastJobStatus != {HELD} ? VacateReason : ""')
    hold_code: int | None = _number("HoldReasonCode")
    hold_subcode: int | None = _number("HoldReasonSubCode")
    hold_reason: str = _text("HoldReason")


@dataclass(frozen=True)
class StreamedJob(Job):
    may_transfer: int | None = _number(
        'member(JobUniverse, {5, 10, 11}) && ShouldTransferFiles =!= "NO" && StreamOut =!= true'
    )
    must_transfer: int | None = _number('ShouldTransferFiles =?= "YES" || RemotePool =!= undefined')
    file_system: str = _text("FileSystemDomain")

    def is_in_sandbox(self, *, personal: bool) -> bool:
        """Or else it writes straight to its files on the submit node."""
        is_shared = personal or self.file_system.startswith("shared.")
        return bool(self.may_transfer and (self.must_transfer or not is_shared))


@dataclass(frozen=True)
class Needs:
    """What an idle job asks for."""

    request_cpus: int | None = _number("RequestCpus")
    request_memory: int | None = _number("RequestMemory")
    request_disk: int | None = _number("RequestDisk")
    request_gpus: int | None = _number("RequestGPUs")
    universe: int | None = _number("JobUniverse")
    transfers: str = _text("toUpper(ShouldTransferFiles)")
    flock_to: str = _text("FlockTo")
    machine_count: int | None = _number("Scheduler =?= undefined ? undefined : MinHosts")


@dataclass(frozen=True)
class Shape:
    """Idle jobs that no slot tells apart."""

    needs: Needs
    spans: Sequence[Span]  # in order
    overdue: bool = False
    ad: str = ""  # what matching reads of them; empty past the most shapes that are matched


@dataclass(frozen=True, slots=True)
class FinishedJob(Job):
    universe: int | None = _number("JobUniverse")
    arguments: str = _text("Arguments ?: Args")
    input: str = _text("In")
    exit_code: int | None = _number("ExitCode")
    success_code: int | None = _number("JobSuccessExitCode")
    signal: int | None = _number("ExitBySignal ? ExitSignal : undefined")
    parent_dag: int | None = _number("DAGManJobId")
    failed_nodes: int | None = _number("DAG_NodesFailed")
    nodes_not_done: int | None = _number("DAG_NodesTotal - DAG_NodesDone")  # but `SERVICE` nodes

    @property
    def is_dag(self) -> bool:
        return self.executable.endswith("condor_dagman") or self.failed_nodes is not None

    @property
    def wanted_code(self) -> int:
        """DAGMan takes only 0 from a node's job, whatever its `success_exit_code`."""
        return (self.success_code or 0) if self.parent_dag is None else 0

    @property
    def failed(self) -> bool:
        has_exited = self.signal is not None or self.exit_code is not None
        return has_exited and not is_success(self.exit_code, self.signal, self.wanted_code)

    @property
    def ending(self) -> str:
        return ending(self.exit_code, self.signal, self.wanted_code)

    @property
    def work(self) -> tuple[str, ...]:
        """What makes a later job another try at this one."""
        if self.is_dag:
            return self.folder, self.log
        return self.folder, self.executable, self.arguments, self.input, self.error


@dataclass(frozen=True)
class FailingJob(FinishedJob):
    """One that has exited, and that `on_exit_remove` or `max_retries` keeps in the queue."""

    exits: int = _number("NumJobCompletions")
    max_retries: int | None = _number("JobMaxRetries")
    policy: str = _text("unparse(OnExitRemove)")


def _unless_it_follows_use(request: str) -> str:
    """A default request is a formula, which afterwards equals whatever the job used."""
    return f'regexp("Usage", unparse({request}), "i") ? undefined : {request}'


@dataclass(frozen=True, slots=True)
class JobAd(FinishedJob):
    """A job's ad as it is now, as it left the queue, or as one of its attempts ended."""

    request_memory: int | None = _number(_unless_it_follows_use("RequestMemory"))
    request_disk: int | None = _number(_unless_it_follows_use("RequestDisk"))
    status: int | None = _number("JobStatus")
    reason: str = _text("JobStatus == 3 ? RemoveReason : HoldReason")
    dag_node: str = _text("DAGNodeName")
    slot: str = _text("RemoteHost ?: LastRemoteHost")
    remote_pool: str = _text("RemoteHost =?= undefined ? LastRemotePool : RemotePool")
    site: str = _text(f"MachineAttr{SITE_ATTRIBUTE}0")
    submitted: int | None = _number("JobMaterializeDate ?: QDate")
    claimed: int | None = _number("JobCurrentStartDate")
    started: int | None = _number("JobCurrentStartExecutingDate")
    stopped: int | None = _number(
        "EpochWriteDate ?: (JobStatus == 4 ? CompletionDate : LastVacateTime)"
    )
    status_since: int | None = _number("EnteredCurrentStatus")
    starts: int | None = _number("NumJobStarts")
    exits: int | None = _number("NumJobCompletions")
    slot_cpus: int | None = _number("CpusProvisioned ?: MachineAttrCpus0")
    cpu_seconds: int | None = _number("RemoteUserCpu + RemoteSysCpu")
    disk_usage: int | None = _number("DiskUsage")
    gpu_percent: int | None = _number("100 * GPUsAverageUsage")
    input_bytes: int | None = _number("BytesRecvd")
    output_bytes: int | None = _number("BytesSent")
    transfer_seconds: int | None = _number("ActivationDuration - ActivationExecutionDuration")
    nodes_log: str = _text("DAGNodeName =?= undefined ? undefined : DAGManNodesLog")
    # A job of the health check, or a `noop_job`.
    is_placeholder: int | None = _number(f'Owner =?= "{PROBE_USER}" || IsNoopJob =?= true')


@dataclass(frozen=True)
class History:
    jobs: Sequence[FinishedJob] = ()  # newest first
    cut_short: bool = False  # more jobs ended in the period than were read

    @property
    def failures(self) -> list[FinishedJob]:
        """Leaves out what was submitted again and succeeded, and the nodes that a DAG judges."""
        mended_by: dict[tuple[str, ...], int] = {}
        for job in self.jobs:
            if not job.failed:
                mended_by[job.work] = max(job.cluster, mended_by.get(job.work, 0))
        return [
            job
            for job in self.jobs
            if job.failed and job.parent_dag is None and mended_by.get(job.work, 0) <= job.cluster
        ]


@dataclass(frozen=True)
class QueueStates:
    idle: int = 0
    running: int = 0
    held: int = 0
