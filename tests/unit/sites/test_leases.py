"""When a lease ends, through the testbeds' real clients and their stand-ins."""

import threading
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace

import pytest

from kiso_htcondor.model.login import SshLogin
from kiso_htcondor.reconcile.status.result import StatusReport
from kiso_htcondor.sites import leases
from kiso_htcondor.sites.base import Lease
from kiso_htcondor.sites.kiso_record import remember
from kiso_htcondor.sites.leases import LeaseWatch
from kiso_htcondor.sites.sites import Sites
from tests.stand_ins.fence import fenced
from tests.stand_ins.openstack import OpenStack
from tests.stand_ins.router import RecordingRouter
from tests.unit.sites import files


def on(day):
    return datetime(2030, 1, day, 12, tzinfo=timezone.utc)


def blazar(day, status="ACTIVE", user="alice", name="first"):
    end = f"2030-01-{day:02}T12:00:00.000000"
    return {"name": name, "status": status, "user_id": user, "end_date": end}


@pytest.fixture
def testbeds(tmp_path, monkeypatch):
    experiment = files.loaded(tmp_path, files.mixed_sites())
    given = [replace(node, login=SshLogin("127.0.0.1"), settings={}) for node in experiment.nodes]
    remember(experiment, {node.id: node for node in given}, None)
    with fenced(), OpenStack(RecordingRouter(), []) as cloud:
        from tests.stand_ins.fabric import Orchestrator

        fabric = Orchestrator(monkeypatch, RecordingRouter(), "203.0.113.128/29")
        fabric.add_node("manager")
        fabric.write_rc_file(tmp_path / "fabric.sh")
        cloud.write_rc_file(tmp_path / "chameleon.sh")
        questions = Sites(experiment).lease_questions()
        yield SimpleNamespace(fabric=fabric, cloud=cloud, ask=lambda site: questions[site]())


@pytest.mark.kiso
def test_fabric_tells_the_end_of_a_slice_and_of_its_renewal(testbeds):
    for day in (2, 9):
        testbeds.fabric.lease_end = f"2030-01-0{day} 07:00:00 -0500"
        assert testbeds.ask("fabric") == Lease("fabric", on(day))
    testbeds.fabric.state = "Dead"
    assert "no FABRIC slice fabric" in testbeds.ask("fabric").cause


@pytest.mark.kiso
@pytest.mark.parametrize(
    ("listed", "day"),
    [
        ([blazar(1, "TERMINATED"), blazar(5), blazar(9, "PENDING"), blazar(2, name="other")], 5),
        ([blazar(2, user="bob"), blazar(5, "UPDATING")], 5),
        ([blazar(2, user="bob")], 2),
        ([blazar(1, "TERMINATED"), blazar(3, "TERMINATED")], 3),
    ],
)
def test_blazar_tells_the_end_of_the_sites_own_lease(testbeds, listed, day):
    testbeds.cloud.leases = listed
    assert testbeds.ask("chameleon") == Lease("chameleon", on(day))


@pytest.mark.kiso
def test_a_lease_that_cannot_be_read_has_a_cause(testbeds):
    assert "has no lease first" in testbeds.ask("chameleon").cause
    testbeds.cloud.fail("GET /blazar", 500)
    assert "cannot read the lease first" in testbeds.ask("chameleon").cause


def test_machines_without_a_lease_ask_nobody(tmp_path):
    for sites in (files.ssh_sites(), files.vagrant_sites(), files.mixed_sites()):
        assert Sites(files.loaded(tmp_path, sites)).lease_questions() == {}


def test_a_silent_testbed_holds_up_nothing_and_an_extension_is_seen(monkeypatch):
    answering, ends = threading.Event(), {"slow": on(1), "quick": on(2)}

    def slow():
        answering.wait()
        return Lease("slow", ends["slow"])

    questions = {"slow": slow, "quick": lambda: Lease("quick", ends["quick"])}
    watch = LeaseWatch(SimpleNamespace(lease_questions=lambda: questions))
    assert watch.leases()[0] == Lease("slow", None, "the testbed has not answered yet")
    answering.set()
    watch.wait()
    assert watch.first_end() == Lease("slow", on(1))

    ends["slow"] = on(3)
    monkeypatch.setattr(leases, "_FRESH_SECONDS", 0)
    watch.leases()
    watch.wait()
    assert watch.first_end() == Lease("quick", on(2))


def test_status_shows_each_lease():
    now = datetime.now(timezone.utc)
    known = [Lease("a", now + timedelta(days=3, hours=2, minutes=30)), Lease("b", now)]
    text = str(StatusReport([], [], True, [*known, Lease("c", None, "no luck")]))
    assert "The lease on a ends in 3 days 2 h, at " in text
    assert "The lease on b ended at " in text
    assert "The end of the lease on c is unknown: no luck." in text
