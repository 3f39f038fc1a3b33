"""The pool's cores over time, from the manager's notes to the record."""

import contextlib
import json
import os
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from kiso_htcondor.accounting import JobLog, Run, gather_setup, write_files
from kiso_htcondor.accounting.locator import KnownPool, Locator
from kiso_htcondor.load import load
from kiso_htcondor.on_node import capacity
from kiso_htcondor.remote.host import Host
from tests.stand_ins.event_log import START, exited, started, submitted
from tests.stand_ins.shell import ShellNode

EXPERIMENT = """
sites: [{kind: ssh, resources: {machines: [{labels: [head], address: 10.0.0.1}]}}]
deployment: {htcondor: [{kind: personal, labels: [head]}]}
"""


@pytest.fixture
def pool(tmp_path, monkeypatch):
    """Its file has one node, and `note` tells which machines were there at a time."""
    (tmp_path / "experiment.yml").write_text(EXPERIMENT)
    experiment, notes = load(tmp_path / "experiment.yml"), tmp_path / "capacity.json"
    monkeypatch.setattr("kiso_htcondor.accounting.setup.CAPACITY_FILE", str(notes))
    ids = {"head-1": experiment.nodes[0].id}

    def note(moment, cores, asleep=()):
        rows = [f"{m}\t{n}\tDebian\tX86_64\t$V: 23.9.6 $\t{moment}\n" for m, n in cores.items()]
        facts = {"site": "lab", "testbed": "ssh", "kinds": ["execute"]}
        members = [{"id": ids.get(m, m), "machine": m, **facts} for m in (*cores, *asleep)]
        with monkeypatch.context() as patch:
            patch.setattr(capacity, "tool_output", lambda *_: "".join(rows))
            patch.setattr(time, "time", lambda: moment)
            capacity.main(str(notes), members, list(asleep), "true")

    def record(spans, **options):
        node = ShellNode(tmp_path, condor_config_val="echo head-1", condor_status="echo head-1 2")
        live = SimpleNamespace(host=lambda _: Host(lambda: contextlib.nullcontext(node)))
        setup = gather_setup(live, experiment, experiment.pools[0], **options)
        job_log = JobLog(Locator(KnownPool(setup.pool)))
        for number, (machine, began, ended) in enumerate(spans):
            job = f"1.{number}"
            job_log.feed(submitted(job, START + began) + started(job, START + began, machine))
            job_log.feed(exited(job, START + ended))
        write_files(tmp_path, job_log.jobs.values(), replace(setup, gathered=None), Run())
        document = json.loads((tmp_path / "run.json").read_text())
        return document, (tmp_path / "report.html").read_text()

    return SimpleNamespace(note=note, record=record, notes=notes)


def offered(document):
    return [
        (o["node"], o["cores"], o["since"][14:19], o["until"][14:19]) for o in document["cores"]
    ]


def test_a_pool_that_shrank_keeps_its_earlier_cores_and_machines(pool):
    pool.note(START - 900, {"head-1": 2, "long-gone": 64})
    pool.note(START - 500, {"head-1": 2, "big": 10})
    pool.note(START + 100, {"head-1": 2})
    document, page = pool.record([("big", 0, 100)] * 10 + [("head-1", 100, 200)] * 2)

    assert offered(document) == [("head-1", 2, "13:20", "16:40"), ("big", 10, "13:20", "15:00")]
    left = {node["name"]: node["left"] for node in document["nodes"]}
    assert left == {"head-1": None, "big": "2026-09-21T14:15:00Z"}
    assert document["notes"] == []
    assert '85.7%</dd><dd class="aside">of 2 to 12 cores' in page  # 1,200 of 1,400 core seconds


def test_a_machine_that_no_one_noted_is_estimated_from_its_jobs(pool):
    document, page = pool.record([("gone", 0, 60), ("gone", 30, 90), ("gone", 60, 100)])

    assert offered(document)[1:] == [("gone", 2, "13:20", "15:00")]
    assert [node["name"] for node in document["nodes"]] == ["head-1", "gone"]
    assert "are estimated" in page


def test_a_sleeping_machine_stays_and_a_changed_one_starts_anew(pool):
    pool.note(100, {"a": 2, "b": 4})
    pool.note(200, {"a": 8}, asleep=["b"])
    os.utime(pool.notes, (1, 1))
    pool.note(300, {"a": 8, "b": 4})

    stints = json.loads(pool.notes.read_text())["stints"]
    assert [(s["machine"], s["cores"], s["since"], s["until"]) for s in stints] == [
        *(("a", 2, 0, 200), ("b", 4, 0, None), ("a", 8, 200, None))
    ]
    assert pool.notes.stat().st_mtime == 1


@pytest.mark.parametrize("rehearsal", [True, False])
def test_a_rehearsal_says_that_it_is_one(pool, rehearsal):
    document, page = pool.record([("head-1", 0, 100)], rehearsal=rehearsal)

    assert document["rehearsal"] is rehearsal
    assert document["nodes"][0]["testbed"] == ("local" if rehearsal else "ssh")
    assert ("<h1>Rehearsal of" in page) == rehearsal
    assert "samples memory" in page
