"""`status`: the nodes that the file expects, against those that the pool has."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any

from kiso_htcondor.errors import StepError, UnreachableError
from kiso_htcondor.model import Experiment, Member, Pool
from kiso_htcondor.node_files import POOL_RECORD, STATE_FOLDER
from kiso_htcondor.observe import Survey, daemons
from kiso_htcondor.observe.sections import as_text, read_sections
from kiso_htcondor.plan import config
from kiso_htcondor.remote.connect import Connections, for_each
from kiso_htcondor.state import parse_state
from kiso_htcondor.table import table
from kiso_htcondor.verify.listing import Listing, read_listing

_JOB_STATES = {"1": "idle", "2": "running", "5": "held", "6": "running", "7": "running"}
_QUEUE = "section queue; timeout 5 condor_q -allusers -af JobStatus || echo failed\n"
_RECORD = f"section record; cat {STATE_FOLDER}/{POOL_RECORD}\n"


@dataclass(frozen=True)
class NodeStatus:
    name: str
    address: str | None
    site: str
    kinds: list[str]
    state: str
    machine: str | None = None
    slots: int = 0
    cpus: int = 0
    free_cpus: int = 0
    memory_mb: int = 0
    jobs: dict[str, int] | None = None  # in its queue, by state


@dataclass(frozen=True)
class StatusReport:
    nodes: Sequence[NodeStatus]

    @property
    def healthy(self) -> bool:
        return all(node.state == "ready" for node in self.nodes)

    @property
    def queue(self) -> dict[str, int]:
        return {
            state: sum((node.jobs or {}).get(state, 0) for node in self.nodes)
            for state in ("running", "idle", "held")
        }

    def to_json(self) -> dict[str, Any]:
        return {"healthy": self.healthy, **asdict(self), "queue": self.queue}

    def __str__(self) -> str:
        rows = [
            (
                *(n.site, n.name, n.address, ", ".join(n.kinds), n.state),
                *(n.slots, f"{n.free_cpus} of {n.cpus}", f"{n.memory_mb} MB"),
            )
            if n.slots
            else (n.site, n.name, n.address, ", ".join(n.kinds), n.state, None, None, None)
            for n in sorted(self.nodes, key=lambda node: node.site)
        ]
        headings = ("SITE", "NODE", "ADDRESS", "KINDS", "STATE", "SLOTS", "FREE CPUS", "MEMORY")
        ready = sum(node.state == "ready" for node in self.nodes)
        queue = ", ".join(f"{count} {state}" for state, count in self.queue.items())
        hint = "" if self.healthy else " `kiso-htcondor doctor` says why."
        verdict = f"{ready} of {len(self.nodes)} nodes are ready.{hint}"
        return f"{table(headings, rows)}\n\nJobs: {queue}.\n{verdict}"


def watch_status(experiment: Experiment) -> Iterator[StatusReport]:
    """Yield a new report each time, over the same connections."""
    with closing(Connections(connect_seconds=3)) as connections:
        survey = Survey(connections)
        while True:
            yield _report(experiment, survey)


def _report(experiment: Experiment, survey: Survey) -> StatusReport:
    pools = {pool.manager.name: pool for pool in experiment.pools}
    views: dict[str, tuple[Listing, dict[str, str]]] = {}

    def glance(member: Member) -> dict[str, str]:
        # Each node answers for itself, because the collector lists a dead one for minutes.
        script = daemons.SCRIPT + _QUEUE * member.submits + _RECORD * member.manages
        with survey.connections.to(member.node) as channel:
            answer = as_text(read_sections(channel, script, timeout=15))
        if answer.get("record"):
            views[member.name] = _view(survey, pools[member.name], answer["record"])
        return answer

    answers = {member.name: answer for member, answer in for_each(experiment.members, glance)}
    nothing: tuple[Listing, dict[str, str]] = (Listing([], {}, 0), {})
    return StatusReport(
        [
            _node_status(member, answers[member.name], *views.get(pool.manager.name, nothing))
            for pool in experiment.pools
            for member in pool.members
        ]
    )


def _view(survey: Survey, pool: Pool, record: str) -> tuple[Listing, dict[str, str]]:
    members = parse_state(record, POOL_RECORD)["members"]
    machines = {m.name: members[m.node.id]["machine"] for m in pool.members if m.node.id in members}
    return read_listing(survey, pool, machines), machines


def _node_status(
    member: Member, answer: dict[str, str] | StepError, listing: Listing, machines: dict[str, str]
) -> NodeStatus:
    node = member.node
    known = (node.name, node.address, node.site, member.kind_names)
    if isinstance(answer, StepError):
        state = "dead" if isinstance(answer, UnreachableError) else "unreachable"
        return NodeStatus(*known, state if node.login else "absent", machines.get(node.name))
    queue = answer.get("queue", "").split()
    if not daemons.parse(answer["processes"]).issuperset(config.daemons(member)):
        return NodeStatus(*known, "stopped", machines.get(node.name))
    slots = listing.job_slots(member)
    whole = [slot for slot in slots if slot.get("SlotType") != "Dynamic"]
    return NodeStatus(
        *known,
        state="missing" if listing.missing(member) or "failed" in queue else "ready",
        machine=machines.get(node.name),
        slots=len(slots),
        cpus=int(sum(slot["TotalSlotCpus"] for slot in whole)),
        free_cpus=int(sum(slot["Cpus"] for slot in whole if slot["State"] == "Unclaimed")),
        memory_mb=int(sum(slot["TotalSlotMemory"] for slot in whole)),
        jobs=dict(Counter(_JOB_STATES[code] for code in queue if code in _JOB_STATES))
        if member.submits
        else None,
    )
