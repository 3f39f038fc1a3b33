"""Whole commands on simulated machines whose build turns out to have a known way in."""

import json
from dataclasses import replace

import pytest

from kiso_htcondor.base.errors import InputError, PoolError
from kiso_htcondor.model.steps import Step
from kiso_htcondor.observe import safeguards
from kiso_htcondor.observe.safeguards import Fence, Safeguards
from kiso_htcondor.pool import connect
from kiso_htcondor.reconcile.builds import examine_builds
from tests.unit.simulated import fake_host, fake_roles
from tests.unit.simulated.fakes import ADVISORIES
from tests.unit.simulated.laptop import E1, E2, EXECUTE, NEW, M, S

FENCE = "/var/lib/kiso-htcondor/fence.json"


@pytest.fixture
def flawed(pool, monkeypatch):
    """The pool has 24.0.13, and now that release has an advisory."""

    def set_fence(world, machine, state="present", **fence):
        machine.files.pop(FENCE, None)
        machine.files |= {FENCE: json.dumps(fence).encode()} if state == "present" else {}

    def observe(world, machine, plain=fake_host._observe):
        return plain(world, machine) | {"fence": machine.files.get(FENCE, b"")}

    def parse(sections):
        fence = Fence(**json.loads(sections["fence"])) if sections["fence"] else None
        return Safeguards(pool.may_filter, fence, fence_stands=bool(fence))

    table = replace(ADVISORIES, last_open={"24.0": "24.0.13", "25.0": "25.0.12"})
    monkeypatch.setattr("kiso_htcondor.model.releases.advisories.table", lambda: table)
    monkeypatch.setattr(fake_host, "_observe", observe)
    monkeypatch.setattr(safeguards, "parse", parse)
    for step in (Step.FENCE, Step.UNFENCE):
        monkeypatch.setitem(fake_roles._ROLES, step, set_fence)
    pool.may_filter = True
    return pool


def admitted(machine):
    return sorted(json.loads(machine.files[FENCE])["peers"].values())


def diagnosis(laptop, *, without=()):
    experiment, _ = laptop.begin()
    with connect() as live:
        snapshot = live.look(m for m in experiment.members if m.node.address not in without)
        return {f.address: f for f in examine_builds(live, experiment.pools[0], snapshot)}


def test_the_manager_is_updated_first_and_the_others_after_their_drain(flawed):
    flawed.offered = ("24.0.13", "24.0.14")
    assert [finding.broken for finding in diagnosis(flawed).values()] == [True] * 4
    assert "update HTCondor 24.0.13" in str(flawed.preview())
    flawed.up()
    assert [at for at, what in flawed.world.trace if what == "INSTALL"] == [M, S, E1, E2]
    assert flawed.steps()[E1] == ["DRAIN", "INSTALL", "CONFIGURE", "START"]
    assert {flawed[address].running_version for address in (M, S, E1, E2)} == {"24.0.14"}
    assert diagnosis(flawed) == {}


def test_a_fence_follows_the_pool_and_goes_only_after_the_restart(flawed):
    assert all(finding.broken for finding in diagnosis(flawed).values())
    flawed.up()
    fence = ["FENCE", "CONFIGURE", "START"]
    assert flawed.steps() == {M: fence, S: fence, E1: ["DRAIN", *fence], E2: ["DRAIN", *fence]}
    assert flawed[M].settings_at_start["IN_LOWPORT"] == "61000"
    assert [finding.broken for finding in diagnosis(flawed).values()] == [False] * 4
    flawed.up()
    assert flawed.steps() == {}

    flawed.kinds[NEW] = flawed.kinds.pop(E2)
    flawed.up()
    assert (admitted(flawed[M]), admitted(flawed[NEW])) == ([S, E1, NEW], [M, S])
    assert flawed.steps()[NEW] == ["INSTALL", "FENCE", "CONFIGURE", "START"]

    flawed.offered = ("24.0.14",)
    flawed.up()
    assert flawed.steps()[M][-2:] == ["START", "UNFENCE"]


def test_a_port_that_cannot_be_closed_is_refused_before_any_change(flawed):
    flawed.may_filter = False
    flawed.kinds[NEW] = [EXECUTE]
    for command in (flawed.up, flawed.preview):
        with pytest.raises(InputError, match="allow_vulnerable: true") as refusal:
            command()
        assert 'set `version` to "25.0"' in str(refusal.value)
        assert flawed.steps() == {}
    flawed.version = "25.0"
    flawed.up()


def test_what_takes_rights_away_is_never_refused_and_adds_no_node(flawed):
    flawed.may_filter = False
    flawed.up(rotate_key=True)
    del flawed.kinds[E2]
    flawed.up()
    assert any("cannot be closed to strangers" in line for line in flawed.progress.lines)
    assert flawed.recorded() == {M, S, E1}

    flawed.kinds[NEW] = flawed.kinds.pop(E1)
    with pytest.raises(PoolError, match="it was not added"):
        flawed.up()
    assert (flawed.recorded(), flawed[NEW].version) == ({M, S}, None)
    flawed.down()


def test_a_pool_that_has_stayed_on_a_lapsed_channel_is_told(pool):
    pool.version = "lts"
    pool.up()
    assert any("HTCondor 24 is out of support" in line for line in pool.progress.lines)


def test_a_new_key_does_not_wait_for_an_update(flawed):
    flawed.offered = ("24.0.14",)
    flawed.up(rotate_key=True)
    assert "IN_LOWPORT" not in flawed[S].settings
    assert not any({"DRAIN", "INSTALL"} & set(steps) for steps in flawed.steps().values())


def test_a_node_is_updated_as_it_wakes_and_no_other(flawed, monkeypatch):
    monkeypatch.setattr("kiso_htcondor.reconcile.pools.note_applied", lambda *_: None)
    flawed.autoscale = {}
    flawed.up()
    flawed.offered = ("24.0.14",)
    assert "it sleeps" in diagnosis(flawed, without=[E1])[E1].cause

    flawed.up_only("execute-1")
    versions = [flawed[address].running_version for address in (M, S, E1, E2)]
    assert versions == ["24.0.13", "24.0.13", "24.0.14", "24.0.13"]
    assert admitted(flawed[M]) == [S, E1, E2]
    assert E1 not in diagnosis(flawed, without=[E1])
