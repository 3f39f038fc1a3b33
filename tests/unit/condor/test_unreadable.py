"""What could not be read is never shown as empty."""

import json
import sys
import tarfile
from dataclasses import replace

import pytest

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.state import format_record
from kiso_htcondor.commands import status
from kiso_htcondor.condor.schedd import Schedd
from kiso_htcondor.doctor.bundle import write_bundle
from kiso_htcondor.load import load
from kiso_htcondor.model.records import MemberRecord, PoolRecord
from kiso_htcondor.observe import daemons
from kiso_htcondor.pool import connect
from kiso_htcondor.reconcile.status import glance
from kiso_htcondor.remote.channel import Result
from kiso_htcondor.remote.python import find_python_function
from kiso_htcondor.sites.sites import Sites
from tests.stand_ins.shell import ShellNode
from tests.unit.plan.world import MANAGER, SUBMIT, World

DAEMONS = ("master", "collector", "negotiator", "schedd", "startd")
SLOT = {"TotalSlotCpus": 4, "TotalSlotMemory": 800, "TotalSlotDisk": 9000, "Cpus": 3}
ADS = [
    {"Machine": "m", "Name": "m", "State": "Unclaimed", **ad}
    for ad in [
        *({"MyType": kind} for kind in ("DaemonMaster", "Collector", "Negotiator", "Scheduler")),
        *({"MyType": "Machine", "SlotType": t, **SLOT} for t in ("Partitionable", "Dynamic")),
    ]
]


@pytest.mark.parametrize("read", [Schedd.states, Schedd.stuck, Schedd.history])
@pytest.mark.parametrize(
    ("tool", "evidence"),
    [
        ("echo Failed to fetch >&2; exit 1", "Failed to fetch"),
        ("exit 124", "no answer within 30 s"),
        ("printf '1\\t'", "cut short"),
        ("echo 1", "cut short"),
    ],
)
def test_the_schedd_raises(tmp_path, read, tool, evidence):
    with pytest.raises(StepError, match="cannot be read") as failure:
        read(Schedd(ShellNode(tmp_path, condor_q=tool, condor_history=tool)))
    assert evidence in failure.value.evidence


class Node(ShellNode):
    """Its `python3` is too old, as on Enterprise Linux 8."""

    cut_at = None

    def run(self, command, **options):
        finder = f"find_python() {{ echo {sys.executable}; }}\n"
        answer = super().run(command.replace(find_python_function(), finder), **options)
        return replace(answer, stdout=answer.stdout[: self.cut_at])


@pytest.fixture
def watched(tmp_path, monkeypatch):
    """One node that is all three kinds, and the reports on it."""
    pool = World(tmp_path, {"lab": [[MANAGER, SUBMIT, "execute"]]}).pool
    node = Node(tmp_path, condor_q="echo 0 1 0", condor_history="true", python3="exit 1")
    node.set(condor_status=f"echo '{json.dumps(ADS)}'")
    own = pool.head.node
    member = MemberRecord(own.name, own.site, "ssh", own.address, [], "m", "token", own.login)
    record = format_record(PoolRecord({own.id: member}, [], {}))
    (tmp_path / "pool.json").write_text(record)
    processes = "".join(f"echo '1 (condor_{name[:8]}) S'\n" for name in DAEMONS)
    monkeypatch.setattr(daemons, "SCRIPT", f"section processes\n{processes}")
    monkeypatch.setattr(glance, "_RECORD", f"section record; cat {tmp_path}/pool.json\n")
    monkeypatch.setattr("kiso_htcondor.remote.connect.open_channel", lambda *_: node)
    experiment = load(tmp_path / "experiment.yml")
    return node, status.watch_status(experiment, Sites(experiment, local=False))


def test_status_counts_a_shared_slot_once_and_finds_its_python(watched):
    [node] = next(watched[1]).nodes
    assert (node.state, node.cause, node.slots, node.jobs) == ("ready", None, 1, {"running": 1})


@pytest.mark.parametrize("length", [0, 45, 70])
def test_status_names_an_answer_that_is_cut_short_and_tries_again(watched, length):
    node, reports = watched
    node.cut_at = length
    report = next(reports)
    assert (report.nodes[0].state, report.nodes[0].cause) == (
        "unreachable",
        "its answer was cut short",
    )
    assert "Jobs: unknown" in str(report)
    node.cut_at = None
    assert next(reports).healthy


@pytest.mark.parametrize(
    ("tool", "state", "cause"),
    [
        ("condor_status", "missing", "the pool could not be listed: no luck"),
        ("condor_q", "missing", "its queue cannot be read (condor_q: no luck)"),
        ("condor_history", "ready", "its job history cannot be read (condor_history: no luck)"),
    ],
)
def test_status_gives_the_cause(watched, tool, state, cause):
    node, reports = watched
    node.set(**{tool: "echo no luck >&2; exit 1"})
    report = next(reports)
    assert [(n.state, n.cause) for n in report.nodes] == [(state, cause)]
    assert cause in str(report)


@pytest.mark.parametrize(
    ("asked_for_refusals", "state", "cause"),
    [
        ("true", "closed", "it takes no jobs: START is false"),
        ("echo no luck >&2; exit 1", "missing", "the pool could not be listed: no luck"),
    ],
)
def test_a_slot_whose_start_cannot_be_judged_is_not_open(watched, asked_for_refusals, state, cause):
    node, reports = watched
    listing = json.dumps([{**ad, "Start": False} for ad in ADS])
    node.set(condor_status=f"case $2 in -constraint) {asked_for_refusals};; esac; echo '{listing}'")
    report = next(reports)
    assert (report.nodes[0].state, report.nodes[0].cause, report.healthy) == (state, cause, False)


def test_status_names_a_damaged_record(watched, tmp_path):
    (tmp_path / "pool.json").write_text('{"format": 1}')
    assert "pool.json is damaged" in next(watched[1]).nodes[0].cause


def test_a_bundle_says_that_a_nodes_answer_was_cut_short(tmp_path, monkeypatch):
    pool, archive = World(tmp_path, {"lab": [[MANAGER, SUBMIT, "execute"]]}).pool, tmp_path / "b"
    node = Node(tmp_path)
    node.run = lambda *_, **__: Result(0, b"", b"")
    monkeypatch.setattr("kiso_htcondor.remote.connect.open_channel", lambda *_: node)
    with connect() as live:
        write_bundle(archive, live, pool.members, {})
    with tarfile.open(archive) as tar:
        assert tar.getnames() == [f"b/{pool.head.name}/incomplete.txt"]
