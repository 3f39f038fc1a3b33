"""Whom a node with an open build admits, and what stands in the way."""

from dataclasses import replace
from pathlib import Path

import pytest

from kiso_htcondor.base.errors import Place
from kiso_htcondor.model.experiment import ExternalPool, Kind, ManagedPool
from kiso_htcondor.model.records import GuestRecord, PoolRecord
from kiso_htcondor.observe import Observation
from kiso_htcondor.observe.safeguards import Fence, Safeguards
from kiso_htcondor.plan.fences import plan_fences
from kiso_htcondor.plan.wanted import Invitation, Policy
from tests.unit.plan.packages.pools import facts, member

THEIRS = ExternalPool("pool.example.org", 9618, Path("token"), Place("experiment.yml", 9))


def node(name, kind, address, zone="home", testbed="ssh", **options):
    made = member(name, kind, **options)
    return replace(made, node=replace(made.node, address=address, zone=zone, testbed=testbed))


MANAGER = node("m", Kind.MANAGER, "10.0.0.1")
SUBMIT = node("s", Kind.SUBMIT, "10.0.0.2")
ONE, TWO = node("e1", Kind.EXECUTE, "10.0.0.3"), node("e2", Kind.EXECUTE, "10.0.0.4")
PUBLIC = replace(MANAGER, public_reason="other sites dial it")


def plan(*members, others=(), opened=None, unseen=(), policy=Policy(), visitors=(), **observed):  # noqa: B008
    """Each further keyword names a node, and has fields of its observation."""
    pool = ManagedPool(members[0], members, visitors=tuple(each.node for each in visitors))
    seen = {
        m.name: Observation(m.name, m.name, (m.node.address,), facts(), **observed.get(m.name, {}))
        for each in (pool, *others)
        for m in each.members
        if m.name not in unseen
    }
    opened = [m.name for m in members if m.name in seen] if opened is None else opened
    return plan_fences(pool, opened, [pool, *others], seen, policy)


def admitted(fencing):
    assert fencing.obstacles == {}
    return {name: sorted(fence.peers.values()) for name, fence in fencing.fences.items()}


def test_each_open_node_admits_those_that_call_it():
    assert admitted(plan(MANAGER, SUBMIT, ONE, TWO, opened=["m", "e1"])) == {
        "m": ["10.0.0.2", "10.0.0.3", "10.0.0.4"],
        "e1": ["10.0.0.1", "10.0.0.2"],
    }


def test_a_sleeper_keeps_its_place_and_a_node_that_has_left_loses_it():
    named = node("e1", Kind.EXECUTE, "sleeper.example.org")
    before = {"safeguards": Safeguards(fence=Fence(9618, {"id-e1": "10.0.0.7", "x": "10.0.0.8"}))}
    fencing = plan(MANAGER, named, TWO, unseen=["e1", "e2"], m=before)
    assert admitted(fencing) == {"m": ["10.0.0.4", "10.0.0.7"]}


def test_a_revoked_node_is_not_admitted():
    record = PoolRecord({}, [], {}, barred={"id-e1": "host"})
    fencing = plan(MANAGER, ONE, TWO, unseen=["e1"], m={"pool_record": record})
    assert admitted(fencing)["m"] == ["10.0.0.4"]


def test_another_network_is_admitted_only_by_public_addresses_of_its_own():
    direct = node("far", Kind.EXECUTE, "198.51.100.7", zone="away")
    assert admitted(plan(PUBLIC, direct)) == {"m": ["198.51.100.7"], "far": []}

    hidden = node("far", Kind.EXECUTE, "10.0.0.3", zone="away")
    fencing = plan(PUBLIC, hidden)
    assert list(fencing.obstacles) == ["m"]
    assert "far calls it from behind NAT" in fencing.obstacles["m"]
    assert "m" not in fencing.fences
    assert admitted(plan(PUBLIC, hidden, opened=["far"])) == {"far": []}


def test_a_fence_stays_when_an_obstacle_comes():
    hidden = node("far", Kind.EXECUTE, "10.0.0.9", zone="away")
    fencing = plan(PUBLIC, ONE, hidden, m={"safeguards": Safeguards(fence=Fence(9618))})
    assert fencing.fences["m"].peers == {"id-e1": "10.0.0.3"}


def test_pools_that_flock_admit_each_other():
    head = node("lender", Kind.MANAGER, "10.0.1.1")
    sender = node("s", Kind.SUBMIT, "10.0.0.2", flock_to=("south",))
    lent = node("lent", Kind.EXECUTE, "10.0.1.2")
    lender = ManagedPool(head, (head, lent), name="south", visitors=(sender.node,))
    assert admitted(plan(MANAGER, sender, others=[lender])) == {
        "m": ["10.0.0.2"],
        "s": ["10.0.0.1", "10.0.1.1", "10.0.1.2"],
    }
    north = ManagedPool(MANAGER, (MANAGER, sender))
    fencing = plan(*lender.members, others=[north], visitors=[sender])
    assert admitted(fencing)["lent"] == ["10.0.0.2", "10.0.1.1"]


def test_strangers_cannot_be_admitted():
    assert (
        "enters the pool" in plan(node("e", Kind.EXECUTE, "10.0.0.3", join=THEIRS)).obstacles["e"]
    )
    flocking = node("s", Kind.SUBMIT, "10.0.0.2", flock_to=(THEIRS,))
    assert list(plan(MANAGER, flocking).obstacles) == ["s"]
    inviting = Policy(invitation=Invitation("alice", ("execute",), 0))
    assert "guest alice" in plan(MANAGER, ONE, policy=inviting).obstacles["e1"]


def test_guests_count_until_their_tokens_are_void():
    record = PoolRecord({}, [], {}, guests={"bob": GuestRecord(["submit"], "t", "domain", 0)})
    assert "guest bob" in plan(MANAGER, m={"pool_record": record}).obstacles["m"]
    assert not plan(MANAGER, m={"pool_record": replace(record, revoked=["t"])}).obstacles
    assert not plan(MANAGER, m={"pool_record": record}, policy=Policy(rotate_key=True)).obstacles


def test_containers_that_cannot_filter():
    edge = node("m", Kind.MANAGER, "10.0.0.1", testbed="chameleon-edge")
    assert admitted(plan(edge, ONE, opened=["m"])) == {}
    assert "Edge" in plan(replace(edge, public_reason="dialled"), ONE).obstacles["m"]
    powerless = {"safeguards": Safeguards(may_filter=False)}
    assert list(plan(MANAGER, ONE, e1=powerless).obstacles) == ["e1"]


@pytest.mark.parametrize(
    "head",
    [
        node("m", Kind.PERSONAL, "10.0.0.1"),
        node("m", Kind.MANAGER, "10.0.0.1", offline=True),
        node("m", Kind.MANAGER, "10.0.0.1", entry={"allow_vulnerable": True}),
    ],
    ids=["personal", "rehearsal", "allowed"],
)
def test_exemptions(head):
    assert admitted(plan(head, m={"safeguards": Safeguards(may_filter=False)})) == {}
