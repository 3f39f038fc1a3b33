"""Nodes leave, and the pool goes down. No queue goes with them unless it is forced to."""

import copy

import pytest

from kiso_htcondor.base.errors import PoolError
from tests.unit.simulated.checks import (
    assert_as_in_file,
    assert_converges,
    attempt_up,
    losing_nothing,
)
from tests.unit.simulated.laptop import E1, E2, EXECUTE, MANAGER, NEW, SUBMIT, M, S
from tests.unit.simulated.world import Fault


@pytest.fixture
def pool(laptop):
    """It has a second submit node, so that the first may leave."""
    laptop.kinds[E1] = [SUBMIT, EXECUTE]
    laptop.up()
    return laptop


def is_gone(laptop, address):
    if laptop.disposable:
        return address not in laptop.world.machines
    machine = laptop[address]
    return not (machine.files or machine.version or machine.daemons)


def test_a_node_that_leaves_is_drained_cleaned_and_revoked(pool):
    job, before = pool.world.submit(S, runs_on=E2), copy.deepcopy(pool[E2])
    del pool.kinds[E2]
    assert pool.preview().departures == {"host4": "drain, stop and revoke"}
    assert pool.up().removed == ["host4"]
    assert (job.seconds, job.evicted_from) == (0, None)
    assert pool.steps().keys() == {M, E2}
    assert is_gone(pool, E2)
    assert not pool[M].admits(before, "READ")
    assert_as_in_file(pool)


def test_a_node_whose_job_outlasts_the_drain_stays(pool):
    job = pool.world.submit(S, runs_on=E2, seconds=9000)
    del pool.kinds[E2]
    with pytest.raises(PoolError, match=r"removed-execute-\d .* still run"):
        pool.up()
    assert job.runs_on == E2
    assert E2 in pool.recorded()
    assert pool[M].admits(pool[E2], "ADVERTISE_STARTD")


def test_a_dead_execute_node_is_revoked_and_its_ads_are_dropped(pool):
    pool[E2].alive = False
    del pool.kinds[E2]
    assert pool.up().removed == ["host4"]
    assert any("is dead" in line for line in pool.progress.lines)
    assert E2 not in {address for address, _ in pool[M].heard}


def leave(laptop):
    del laptop.kinds[S]


def stop_submitting(laptop):
    laptop.kinds[S] = [EXECUTE]


@pytest.mark.parametrize("edit", [leave, stop_submitting])
def test_a_queue_keeps_its_schedd_until_it_is_empty(pool, edit):
    job = pool.world.submit(S)
    edit(pool)
    assert "its queue still holds 1 job(s)" in str(attempt_up(pool))
    assert (pool[S], "schedd") in pool.world.advertised(pool[M])
    pool.world.finish([job])
    assert_converges(pool)


@pytest.mark.parametrize("edit", [leave, stop_submitting])
@pytest.mark.parametrize("question", ["observe", "count"])
@pytest.mark.parametrize("fault", [Fault.FAILS, Fault.ANSWER_LOST])
def test_a_queue_that_cannot_be_read_is_not_empty(pool, edit, question, fault):
    pool.world.submit(S)
    edit(pool)
    pool.world.faults.update({(S, question): fault})
    assert isinstance(attempt_up(pool), PoolError)


@pytest.mark.parametrize("edit", [leave, stop_submitting])
def test_force_gives_a_queue_up(pool, edit):
    pool.world.submit(S)
    edit(pool)
    pool.up(force=True)
    assert_as_in_file(pool)


@pytest.mark.parametrize("unchanged", [M, S])
def test_a_queue_is_kept_after_a_change_of_kinds_that_was_half_made(pool, unchanged):
    """The node and the manager's record then differ about its token."""
    pool.world.submit(S)
    pool.kinds[S] = [SUBMIT, EXECUTE]
    pool.world.faults[unchanged, "CONFIGURE"] = Fault.FAILS
    assert attempt_up(pool)
    del pool.kinds[S]
    assert "its queue still holds 1 job(s)" in str(attempt_up(pool))


def test_a_schedd_that_still_runs_after_a_change_of_kinds_keeps_what_it_then_took(pool):
    stop_submitting(pool)
    pool.world.faults[S, "START"] = Fault.FAILS
    assert attempt_up(pool)
    pool.world.submit(S)
    with pytest.raises(PoolError, match="its queue still holds 1 job"):
        pool.up()
    assert "schedd" in pool[S].daemons


def test_a_submit_node_outlives_its_place_in_the_record(pool):
    """Were it destroyed first, the next `up` would keep it for a queue that nobody can read."""
    leave(pool)
    pool.world.faults[M, "CONFIGURE"] = Fault.FAILS
    assert attempt_up(pool)
    assert_converges(pool)
    assert is_gone(pool, S)


@pytest.mark.parametrize("laptop", ["own machines"], indirect=True)
def test_a_machine_that_another_pool_has_taken_is_left_alone(laptop):
    laptop.up()
    kinds, laptop.kinds = laptop.kinds, {NEW: [MANAGER, SUBMIT], E2: [EXECUTE]}
    with laptop.using_file("other.yml"):
        laptop.up()
    laptop.kinds = {address: own for address, own in kinds.items() if address != E2}
    assert laptop.up().removed == ["host4"]
    assert (laptop[E2], "startd") in laptop.world.advertised(laptop[NEW])


@pytest.mark.parametrize("laptop", ["own machines"], indirect=True)
def test_a_machine_under_another_address_has_not_left(pool):
    pool.world.machines[NEW], pool.kinds[NEW] = pool[E2], pool.kinds.pop(E2)
    pool.up()
    assert E2 not in pool.steps()
    assert pool[M].admits(pool[NEW], "ADVERTISE_STARTD")


def test_down_removes_every_node_even_one_that_has_left_the_file(pool):
    del pool.kinds[E2]
    pool.down()
    assert all(is_gone(pool, address) for address in (M, S, E1, E2))
    assert pool.down().cleaned == []


@pytest.mark.parametrize("edit", [lambda _: None, leave, stop_submitting])
def test_down_spares_a_pool_with_jobs_unless_forced(pool, edit):
    pool.world.submit(S, runs_on=E2)
    edit(pool)
    with losing_nothing(pool), pytest.raises(PoolError, match="its queue still holds 1 job"):
        pool.down()
    assert pool.steps() == {}
    pool.down(force=True)
    assert all(is_gone(pool, address) for address in (M, S, E1, E2))


@pytest.mark.parametrize("edit", [lambda _: None, leave, stop_submitting])
@pytest.mark.parametrize("question", ["observe", "count"])
def test_down_spares_a_pool_whose_queue_cannot_be_read(pool, question, edit):
    edit(pool)
    pool.world.faults[S, question] = Fault.FAILS
    with pytest.raises(PoolError, match="its queue cannot be checked"):
        pool.down()
    assert pool.steps() == {}
    assert pool[S].daemons


@pytest.mark.parametrize("laptop", ["disposable machines"], indirect=True)
def test_a_queue_that_no_manager_remembers_is_destroyed_only_once_it_is_empty(pool):
    job = pool.world.submit(S)
    leave(pool)
    pool.kinds[NEW] = pool.kinds.pop(M)
    pool.up()
    assert (is_gone(pool, M), is_gone(pool, S)) == (True, False)
    with pytest.raises(PoolError, match="it has left the file, but its queue still holds 1 job"):
        pool.down()
    assert pool[S].queue == [job]
    pool.world.finish([job])
    pool.down()
    assert is_gone(pool, S)


@pytest.mark.parametrize("laptop", ["own machines"], indirect=True)
def test_down_names_a_removed_node_that_it_cannot_clean(pool):
    del pool.kinds[E2]
    pool[E2].alive = False
    assert len(pool.down().cleaned) == 3
    [warning] = pool.progress.lines
    assert f"({E2}) has left the file, and is not cleaned: it does not answer" in warning
    pool[E2].alive = True
    assert len(pool.down().cleaned) == 1
    assert is_gone(pool, E2)


@pytest.mark.parametrize("edit", [leave, stop_submitting])
def test_a_submit_node_stays_until_its_results_are_fetched(pool, edit):
    pool[S].runs.update(old=True, new=False)
    edit(pool)
    assert "nobody has fetched the results of run new" in str(attempt_up(pool))
    pool[S].runs["new"] = True
    assert_converges(pool)


@pytest.mark.parametrize("question", [None, "any run", "run_records"])
def test_down_spares_results_that_may_be_unfetched_unless_forced(pool, question):
    pool[S].runs["one"] = question is not None
    pool.world.faults[S, question] = Fault.FAILS
    with pytest.raises(PoolError, match="queue cannot be checked" if question else "--run one"):
        pool.down()
    assert pool.steps() == {}
    pool.down(force=True)
    assert is_gone(pool, S)
