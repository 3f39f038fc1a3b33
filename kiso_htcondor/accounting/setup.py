"""What the jobs ran on: each node's system, hardware and HTCondor configuration."""

from __future__ import annotations

import platform
import re
import textwrap
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from kiso_htcondor.accounting.awake import Span, spans_awake
from kiso_htcondor.accounting.capacity import CAPACITY_FILE, JOB_SLOTS, CapacityRecord, Offer, Stint
from kiso_htcondor.accounting.jobs import iso_time
from kiso_htcondor.base.errors import AsleepError, StepError
from kiso_htcondor.base.redaction import redact_values
from kiso_htcondor.base.state import format_record, parse_record
from kiso_htcondor.base.version import __version__
from kiso_htcondor.load import read_plain
from kiso_htcondor.model.experiment import Experiment, Member, Pool
from kiso_htcondor.pool import LivePool
from kiso_htcondor.remote.connect import for_each

_ASK = """export LC_ALL=C
section system; (. /etc/os-release; echo "$PRETTY_NAME")
section kernel; uname -r
section architecture; uname -m
section processor; lscpu; head -n 40 /proc/cpuinfo
section cpus; OMP_NUM_THREADS= OMP_THREAD_LIMIT= nproc
section memory; grep MemTotal /proc/meminfo
section model; cat /sys/class/dmi/id/product_name || tr -d '\\0' </proc/device-tree/model
section gpus
gpus=$(timeout 10 nvidia-smi --query-gpu=name,memory.total,driver_version --format=csv,noheader) &&
    echo "$gpus"
section version:htcondor; condor_version
section version:pegasus; timeout 10 pegasus-version
section version:docker; timeout 10 docker --version
section version:apptainer; timeout 10 apptainer --version
section machine; condor_config_val FULL_HOSTNAME
section configuration; timeout 20 condor_config_val -summary
"""
_SLOTS = f"""section slots
timeout 20 condor_status -constraint '{JOB_SLOTS}' -af Machine TotalSlotCpus
"""
_SETTING = re.compile(
    r"^([\w.]+) (?:=[ \t]*(.*)|@=(\S+)\n((?s:.*?))\n?^[ \t]*@\3$)", flags=re.MULTILINE
)


@dataclass(frozen=True)
class NodeSetup:
    name: str
    site: str
    testbed: str
    kinds: list[str]
    unread: str | None = None  # why the rest is missing
    system: str | None = None
    kernel: str | None = None
    architecture: str | None = None
    model: str | None = None
    processor: str | None = None
    cpus: int | None = None
    slot_cpus: int | None = None  # those that it offers to jobs
    memory_mb: int | None = None
    gpus: list[str] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    configuration: dict[str, str] = field(default_factory=dict)  # all that is not a default
    pool: str | None = None
    left: str | None = None  # when it was taken out of the pool


@dataclass(frozen=True)
class Setup:
    """It holds no secret."""

    pool: str
    gathered: str | None
    versions: dict[str, str]
    nodes: list[NodeSetup]
    experiment_file: str
    experiment: dict[str, Any]
    awake: dict[str, list[Span]] = field(default_factory=dict)  # of the nodes that may sleep
    offers: list[Offer] = field(default_factory=list)  # as far as the manager has noted them
    rehearsal: bool = False

    def with_nodes_of(self, others: Sequence[Setup]) -> Setup:
        setups = [self, *others]
        return replace(
            self,
            nodes=[node for setup in setups for node in setup.nodes],
            awake={name: spans for setup in setups for name, spans in setup.awake.items()},
            offers=[offer for setup in setups for offer in setup.offers],
        )


def gather_setup(
    live: LivePool, experiment: Experiment, pool: Pool, *, rehearsal: bool = False
) -> Setup:
    """A node that does not answer is listed, with the reason, and so are those that have left."""
    document = redact_values(read_plain(experiment.path))
    nodes, awake = _sleeping_nodes(live, pool) if pool.scaled else ({}, {})
    nodes |= _ask_nodes(live, pool, [m for m in pool.members if m.name not in nodes])
    offers, removed = _capacity_history(live, pool)
    present = [nodes[member.name] for member in pool.members]
    listed = [replace(node, pool=pool.name) for node in (*present, *removed)]
    return Setup(
        pool=pool.name,
        gathered=iso_time(time.time()),
        versions={"kiso-htcondor": __version__, "python": platform.python_version()},
        nodes=[replace(node, testbed="local") for node in listed] if rehearsal else listed,
        experiment_file=experiment.path.name,
        experiment=document,
        awake=awake,
        offers=offers,
        rehearsal=rehearsal,
    )


def _capacity_history(live: LivePool, pool: Pool) -> tuple[list[Offer], list[NodeSetup]]:
    """A machine that has left goes by HTCondor's name for it, as it does in `jobs.csv`."""
    try:
        text = live.host(pool.head).run(f"cat {CAPACITY_FILE}").text
        stints = parse_record(CapacityRecord, text, CAPACITY_FILE).stints if text else []
    except StepError:  # then the jobs tell what they can, and the record says so
        return [], []
    by_id = {member.node.id: member.name for member in pool.members}
    names = {stint.machine: by_id[stint.id] for stint in stints if stint.id in by_id}
    offers = [Offer(names.get(s.machine, s.machine), s.cores, s.since, s.until) for s in stints]
    removed = {stint.machine: stint for stint in stints if stint.machine not in names}
    return offers, list(map(_removed_node, removed.values()))


def _removed_node(last: Stint) -> NodeSetup:
    return NodeSetup(
        *(last.machine, last.site, last.testbed, last.kinds),
        system=last.system,
        architecture=last.architecture,
        slot_cpus=last.cores,
        versions={"htcondor": last.htcondor},
        left=iso_time(last.until or time.time()),
    )


def keep_setups(live: LivePool, pool: Pool, members: Sequence[Member]) -> None:
    """Store them on the manager, for the reports that are written while they sleep."""
    if members:
        nodes = _ask_nodes(live, pool, [pool.head, *members])
        texts = {m.node.id: format_record(nodes[m.name]) for m in members if nodes[m.name].system}
        live.power(pool).keep("setup", texts)


def _sleeping_nodes(
    live: LivePool, pool: Pool
) -> tuple[dict[str, NodeSetup], dict[str, list[Span]]]:
    power = live.power(pool)
    try:
        away = list(filter(power.read().is_away, pool.scaled))
        kept, switches = power.kept("setup", away), power.history()
        nodes = {
            m.name: parse_record(NodeSetup, kept[m.node.id], f"the set-up of {m.name}")
            if m.node.id in kept
            else _node(m, AsleepError(), {})
            for m in away
        }
    except StepError:  # the manager's own row says why
        return {}, {}
    spans = spans_awake(switches)
    return nodes, {m.name: spans[m.node.id] for m in pool.scaled if m.node.id in spans}


def _ask_nodes(live: LivePool, pool: Pool, members: Sequence[Member]) -> dict[str, NodeSetup]:
    """The manager must be among them."""

    def ask(member: Member) -> dict[str, str]:
        slots = _SLOTS if member.name == pool.head.name else ""
        return live.host(member).text_sections(_ASK + slots)

    answers = dict(for_each(members, ask))
    of_manager = answers[pool.head]
    slots = "" if isinstance(of_manager, StepError) else of_manager["slots"]
    slot_cpus: dict[str, int] = {}
    for machine, cpus in re.findall(r"(?m)^(\S+) (\d+)", slots):
        slot_cpus[machine] = slot_cpus.get(machine, 0) + int(cpus)
    return {member.name: _node(member, answer, slot_cpus) for member, answer in answers.items()}


def _node(
    member: Member, answer: dict[str, str] | StepError, slot_cpus: dict[str, int]
) -> NodeSetup:
    node = NodeSetup(member.name, member.node.site, member.node.testbed, member.kind_names)
    if isinstance(answer, StepError):
        return replace(node, unread=answer.cause)

    def find(section: str, pattern: str = r"(\S.*\S|\S)") -> str | None:
        found = re.search(pattern, answer[section], re.MULTILINE)
        return found[1] if found else None

    cpus, kilobytes = find("cpus", r"(\d+)"), find("memory", r"(\d+)")
    versions = {
        section.removeprefix("version:"): find(section, r"(\d+\.\d[\w.+~-]*)")
        for section in answer
        if section.startswith("version:")
    }
    settings = _SETTING.findall(answer["configuration"])
    configuration = {name: value or textwrap.dedent(block) for name, value, _, block in settings}
    return replace(
        node,
        unread=None if configuration else "`condor_config_val -summary` gave no answer",
        system=find("system"),
        kernel=find("kernel"),
        architecture=find("architecture"),
        model=find("model"),
        processor=find("processor", r"^\s*[Mm]odel name\s*: *(.+)"),
        cpus=int(cpus) if cpus else None,
        slot_cpus=slot_cpus.get(answer["machine"].strip()),
        memory_mb=int(kilobytes) // 1024 if kilobytes else None,
        gpus=answer["gpus"].strip().splitlines(),
        versions={name: version for name, version in versions.items() if version},
        configuration=redact_values(configuration),
    )
