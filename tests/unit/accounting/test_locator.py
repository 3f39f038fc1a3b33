"""In every pool here, a machine is called "worker"."""

from dataclasses import replace

import pytest

from kiso_htcondor.accounting.locator import KnownPool, Locator
from tests.unit.accounting.odd_jobs import MEMBERS


def members(name):
    return [replace(MEMBERS[0], name=name, site=f"site of {name}", machine="worker")]


HOME = KnownPool("home", members("worker"), "home.domain", {"10.0.0.1"})
BIG = KnownPool(
    "big", members("big-1"), "big.domain", {"10.0.0.1", "203.0.113.2"}, "203.0.113.2:9618"
)
CAMPUS = KnownPool("cm.campus", link="cm.campus:9618")
GRID = KnownPool("cm.grid", link="cm.grid:9618")
JOINED = replace(HOME, managers={"cm.host"}, joined=True)


@pytest.mark.parametrize(
    ("home", "others", "machine", "domain", "collector", "node", "pool"),
    [
        (HOME, [BIG], "worker", None, None, "worker", "home"),
        (HOME, [BIG], "worker", "home.domain", "10.0.0.1:9618", "worker", "home"),
        (HOME, [BIG], "worker", "big.domain", "10.0.0.1:9618", "big-1", "big"),
        (HOME, [BIG], "a.guest", "other", "10.0.0.1:9618", "a.guest", "home"),
        (HOME, [BIG], "a.guest", "other", "203.0.113.1:9618", "a.guest", "home"),
        (HOME, [BIG], "a.guest", "other", "203.0.113.2:9618", "a.guest", "big"),
        (HOME, [BIG, CAMPUS], "worker", "x", "10.0.0.1:9618", "worker@cm.campus", "cm.campus"),
        (HOME, [GRID, CAMPUS], "n7", "x", "CM.campus", "n7", "cm.campus"),
        (HOME, [GRID, CAMPUS], "n7", "x", "alias:9618", "n7", "alias"),
        (HOME, [], "worker", "x", "once.linked:9618", "worker@once.linked", "once.linked"),
        (HOME, [], "worker", "set.by.user", "10.0.0.1:9618", "worker", "home"),
        (HOME, [CAMPUS], "worker", None, "10.0.0.1", "worker@cm.campus", "cm.campus"),
        (JOINED, [], "n7", "x", "alias", "n7", "home"),
        (JOINED, [CAMPUS], "n7", "x", "cm.host:9618", "n7", "home"),
    ],
)
def test_an_event_is_placed_by_its_slots_word(home, others, machine, domain, collector, node, pool):
    found = Locator(home, others).of_event(f"slot1_1@{machine}", None, domain, collector)
    assert (found.node, found.pool) == (node, pool)


@pytest.mark.parametrize(
    ("remote_pool", "expected"),
    [
        ("", ("worker", "site of worker", "home")),
        ("203.0.113.2:9618", ("big-1", "site of big-1", "big")),
        ("cm.campus", ("worker@cm.campus", "told", "cm.campus")),
        ("[2001:db8::1]:9700", ("worker@[2001:db8::1]:9700", "told", "[2001:db8::1]:9700")),
    ],
)
def test_a_jobs_ad_names_the_pool(remote_pool, expected):
    assert Locator(HOME, [BIG, CAMPUS]).of_job("slot1@worker", "told", remote_pool) == expected


def test_an_attempt_with_no_machine_has_no_pool():
    assert Locator(HOME).of_job("", None, "") == (None, None, None)
