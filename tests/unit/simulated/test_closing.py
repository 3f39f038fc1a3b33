"""No job slips into a queue that is about to end, and a queue that stays is open."""

import re

import pytest

from kiso_htcondor.base.errors import PoolError
from tests.unit.simulated.checks import assert_converges
from tests.unit.simulated.laptop import E1, EXECUTE, SUBMIT, M, S
from tests.unit.simulated.machine import Job
from tests.unit.simulated.world import Fault, Killed


@pytest.fixture
def pool(laptop):
    laptop.kinds[E1] = [SUBMIT, EXECUTE]
    laptop.up()
    return laptop


def go_down(laptop):
    laptop.down()


def leave(laptop):
    del laptop.kinds[S]
    laptop.up()


def stop_submitting(laptop):
    laptop.kinds[S] = [EXECUTE]
    laptop.up()


ENDINGS = pytest.mark.parametrize("end", [go_down, leave, stop_submitting])


def refusal_of(end, laptop):
    with pytest.raises(PoolError) as refused:
        end(laptop)
    [finding] = refused.value.findings
    assert finding.address == S
    return finding


@ENDINGS
def test_a_job_that_comes_just_after_the_count_is_kept(pool, end):
    pool[S].latecomers = [job := Job(60)]
    assert "still holds 1 job" in refusal_of(end, pool).cause
    assert pool[S].queue == [job]
    assert pool[S].takes_jobs
    assert pool[E1].takes_jobs


@ENDINGS
def test_a_queue_is_closed_before_its_last_count(pool, end):
    end(pool)
    own = [what for address, what in pool.world.trace if address == S]
    assert [what for what in own if what in ("count", "close")] == ["count", "close", "count"]


@ENDINGS
def test_a_queue_that_is_in_use_is_never_closed(pool, end):
    pool.world.submit(S)
    refusal_of(end, pool)
    assert "close" not in {what for _, what in pool.world.trace}


@ENDINGS
def test_a_queue_that_cannot_be_closed_stays(pool, end):
    pool.world.faults[S, "close"] = Fault.FAILS
    assert "cannot be checked" in refusal_of(end, pool).cause
    assert pool[S].takes_jobs


def test_a_preview_closes_nothing(pool):
    del pool.kinds[S]
    pool.preview()
    assert pool[S].takes_jobs


def test_up_reopens_a_queue_that_a_killed_down_left_closed(pool):
    pool.world.faults[E1, "close"] = Fault.KILLED
    with pytest.raises(Killed):
        pool.down()
    assert not pool[S].takes_jobs
    assert not pool.up().changed
    assert pool[S].takes_jobs
    assert_converges(pool)


def test_a_pool_whose_machines_are_all_halted_is_not_taken_for_none(pool):
    pool.world.submit(S)
    for address in pool.kinds:
        pool[address].alive = False
    with pytest.raises(PoolError, match="its queue cannot be checked") as refused:
        pool.down()
    assert pool[S].queue
    assert M in pool.world.machines
    assert ("`kiso-htcondor up`, which starts it" in str(refused.value)) == pool.disposable


def commands_in(finding):
    return re.findall(r"`kiso-htcondor (.*?)`", finding.fix)


@pytest.mark.parametrize(
    ("runs", "commands"),
    [
        (["old", "new", "old"], ["cancel --run new", "cancel --run old"]),
        (["old", ""], ["ssh submit-1 -- sudo condor_rm -all"]),
    ],
)
@ENDINGS
def test_the_fix_names_what_removes_those_very_jobs(pool, end, runs, commands):
    pool[S].queue = [Job(60, run=run) for run in runs]
    if end is stop_submitting:
        commands = [command.replace("submit-1", "NAME") for command in commands]
    finding = refusal_of(end, pool)
    commands = [command.replace("NAME", finding.node) for command in commands]
    assert commands_in(finding) == [*commands, "down --force" if end is go_down else "up --force"]
    assert ("back in the file" in finding.fix) == (end is not go_down)


def test_down_sends_nobody_to_fetch_from_a_node_that_has_left(pool):
    pool[S].runs["one"] = False
    del pool.kinds[S]
    assert refusal_of(go_down, pool).fix.startswith("Put it back in the file as a submit node")
