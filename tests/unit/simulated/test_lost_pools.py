"""Whole pools leave the file, and `--pool` keeps a command away from the other pools."""

import contextlib
import copy

import pytest

from kiso_htcondor.base.errors import PoolError
from tests.unit.simulated.checks import assert_as_in_file
from tests.unit.simulated.laptop import E1, E2, EXECUTE, MANAGER, NEW, PERSONAL, SUBMIT, M, S
from tests.unit.simulated.test_every_step import with_each_fault
from tests.unit.simulated.test_removal import is_gone
from tests.unit.simulated.world import Killed

HEAD, WORKER, SPARE, ALONE = (f"10.0.0.{number}" for number in range(11, 15))
SOUTH = (HEAD, WORKER, SPARE)

own_machines = pytest.mark.parametrize("laptop", ["own machines"], indirect=True)
disposable_machines = pytest.mark.parametrize("laptop", ["disposable machines"], indirect=True)
up_and_down = pytest.mark.parametrize("command", ["up", "down"])


@pytest.fixture
def pools(laptop, monkeypatch):
    """The usual pool, a second one, and a personal node."""
    monkeypatch.setattr("kiso_htcondor.plan.network.LOOPBACK", ALONE)  # the machines have none
    laptop.others["south"] = {HEAD: [MANAGER, SUBMIT], WORKER: [EXECUTE], SPARE: [EXECUTE]}
    laptop.others["alone"] = {ALONE: [PERSONAL]}
    laptop.up()
    return laptop


def first_pool(laptop):
    return laptop.path.parent.name


def asked(laptop):
    return {address for address, _ in laptop.world.trace}


def said(laptop):
    return "\n".join(laptop.progress.lines)


def machines(laptop, *addresses):
    return copy.deepcopy([laptop.world.machines.get(address) for address in addresses])


def test_up_cleans_a_pool_and_a_personal_node_that_have_left(pools):
    pools.others.clear()
    preview = pools.preview()
    assert pools[HEAD].daemons
    shown = 3 if pools.disposable else 4  # a machine that is a pool by itself is just destroyed
    assert preview.departures.keys() == {f"host{number}" for number in range(11, 11 + shown)}
    assert len(preview.destroyed) == (4 if pools.disposable else 0)

    assert set(pools.up().removed) == preview.departures.keys()

    assert all(is_gone(pools, address) for address in (*SOUTH, ALONE))
    assert_as_in_file(pools)
    assert not pools.up().changed
    assert asked(pools) == {M, S, E1, E2}


def test_down_cleans_them_too(pools):
    pools.others.clear()
    pools.down()
    assert all(is_gone(pools, address) for address in (M, S, E1, E2, *SOUTH, ALONE))
    pools.down()
    assert asked(pools) <= {M, S, E1, E2}


@up_and_down
@pytest.mark.parametrize("treasure", ["job", "results", "unreadable"])
def test_a_pool_that_has_left_stays_whole_for_its_queue(pools, command, treasure):
    del pools.others["south"]
    if treasure == "job":
        pools.world.submit(HEAD, runs_on=WORKER)
    elif treasure == "results":
        pools[HEAD].runs["one"] = False
    else:
        pools.world.always_failing.add((HEAD, "count"))
    before = machines(pools, *SOUTH)

    with pytest.raises(PoolError, match=r"removed-south-central-manager-1 .*(queue|results)"):
        getattr(pools, command)()
    assert machines(pools, *SOUTH) == before

    getattr(pools, command)(force=True)
    assert all(is_gone(pools, address) for address in SOUTH)


@own_machines
@up_and_down
def test_a_personal_node_that_has_left_is_cleaned_once_its_queue_is_empty(pools, command):
    job = pools.world.submit(ALONE)
    del pools.others["alone"]
    assert "its queue still holds 1 job" in pools.preview().departures["host14"]
    with pytest.raises(PoolError, match="its queue still holds 1 job"):
        getattr(pools, command)()
    assert "schedd" in pools[ALONE].daemons
    pools.world.finish([job])
    getattr(pools, command)()
    assert is_gone(pools, ALONE)


@own_machines
@up_and_down
@pytest.mark.parametrize("force", [False, True])
def test_a_dead_node_is_named_and_remembered_until_it_is_cleaned(pools, command, force):
    del pools.others["south"]
    pools[WORKER].alive = False
    getattr(pools, command)(force=force)
    assert f"({WORKER}) has left the file, and is not cleaned" in said(pools)
    assert is_gone(pools, HEAD)

    pools[WORKER].alive = True
    getattr(pools, command)()
    assert is_gone(pools, WORKER) != force


@own_machines
def test_a_manager_that_was_replaced_is_cleaned(pools):
    pools.kinds[NEW] = pools.kinds.pop(M)
    assert pools.up().removed == ["host1"]
    assert is_gone(pools, M)
    assert_as_in_file(pools)


@own_machines
def test_nodes_that_another_computer_added_go_with_their_pool(pools):
    _, names = pools.save()
    pools.others["south"][NEW] = [EXECUTE]
    pools.up()
    pools.restore((pools.save()[0], names))
    del pools.others["south"]
    pools.up()
    assert is_gone(pools, NEW)


@own_machines
@up_and_down
def test_a_node_that_has_moved_to_another_file_is_left_alone(pools, command):
    south = pools.others.pop("south")
    kinds, others, pools.kinds, pools.others = pools.kinds, pools.others, south, {}
    with pools.using_file("south.yml"):
        pools.up()
    pools.kinds, pools.others = kinds, others
    before = machines(pools, *SOUTH)

    getattr(pools, command)(force=True)

    assert machines(pools, *SOUTH) == before
    assert "south.yml has it now" in said(pools)


@own_machines
def test_a_node_that_moves_to_another_pool_of_the_file_is_not_leaving(pools):
    del pools.others["south"][SPARE]
    pools.kinds[SPARE] = [EXECUTE]
    del pools.others["alone"]
    pools.kinds[ALONE] = [SUBMIT]
    job = pools.world.submit(ALONE)
    assert pools.up().removed == []
    assert not any("UNINSTALL" in steps or "REMOVE" in steps for steps in pools.steps().values())
    assert pools[ALONE].queue == [job]
    assert pools.recorded(HEAD) == {HEAD, WORKER}
    assert_as_in_file(pools)


@own_machines
def test_a_fault_anywhere_leaves_the_rest_of_a_lost_pool_to_the_next_up(pools):
    pools.kinds = {M: [MANAGER, SUBMIT, EXECUTE]}
    del pools.others["alone"], pools.others["south"][SPARE]
    pools.up()
    del pools.others["south"]
    for address, _ in with_each_fault(pools, lambda laptop: laptop.up()):
        if address in SOUTH:
            with contextlib.suppress(PoolError, Killed):
                pools.up()
            pools.world.mend()
            pools.up()
            assert all(is_gone(pools, address) for address in SOUTH)


def test_up_of_one_pool_touches_no_other(pools):
    del pools.kinds[E2], pools.others["south"][SPARE], pools.others["alone"]
    pools.others["south"][NEW] = [EXECUTE]
    assert pools.preview(first_pool(pools)).destroyed == [f"lab/{E2}"] * pools.disposable

    assert pools.up(first_pool(pools), force=True).removed == ["host4"]

    assert is_gone(pools, E2)
    assert asked(pools).isdisjoint([*SOUTH, ALONE, NEW])
    assert pools[SPARE].daemons
    assert pools[ALONE].daemons
    assert NEW not in pools.world.made.values()
    assert (f"without --pool: lab/{SPARE}, lab/{ALONE}" in said(pools)) == pools.disposable
    pools.up()
    assert is_gone(pools, SPARE)
    assert is_gone(pools, ALONE)


@pytest.mark.parametrize("force", [False, True])
def test_down_of_one_pool_touches_no_other(pools, force):
    pools.world.submit(S, runs_on=E1)
    del pools.kinds[E2], pools.others["south"][SPARE], pools.others["alone"]
    before = machines(pools, M, S, E1, E2, ALONE)

    report = pools.down("south", force=force)

    assert len(report.destroyed if pools.disposable else report.cleaned) == 3
    assert all(is_gone(pools, address) for address in SOUTH)
    assert machines(pools, M, S, E1, E2, ALONE) == before
    pools.down(force=True)
    assert is_gone(pools, E2)
    assert is_gone(pools, ALONE)


@pytest.mark.parametrize("command", ["up", "down"])
@pytest.mark.parametrize("answers", [True, False])
def test_a_node_on_a_stale_record_is_not_that_pools_to_remove(pools, command, answers):
    del pools.kinds[E2]
    pools.others["south"][E2] = [SUBMIT]
    pools.up("south")
    job = pools.world.submit(E2)
    del pools.others["south"][E2]
    pools[E2].alive = answers

    getattr(pools, command)(first_pool(pools))

    assert pools[E2].queue == [job]
    assert "schedd" in pools[E2].daemons


def test_of_two_records_that_have_a_node_the_true_one_counts(pools):
    del pools.others["south"][SPARE]
    pools.kinds[SPARE] = [SUBMIT]
    pools.up(first_pool(pools))
    job = pools.world.submit(SPARE)
    del pools.kinds[SPARE]
    with pytest.raises(PoolError, match="its queue still holds 1 job"):
        pools.up()
    pools.world.finish([job])
    pools.up()
    assert is_gone(pools, SPARE)


@own_machines
def test_a_personal_pool_is_chosen_by_the_name_that_it_was_given(laptop, monkeypatch):
    for address in (HEAD, ALONE):
        monkeypatch.setattr("kiso_htcondor.plan.network.LOOPBACK", address)
        laptop.others["alone"] = {address: [PERSONAL], **laptop.others.get("alone", {})}
        laptop.up(f"alone-personal-{len(laptop.others['alone'])}")

    assert laptop.down("alone-personal-1").cleaned == ["alone-personal-1"]

    assert is_gone(laptop, HEAD)
    assert laptop[ALONE].daemons


@own_machines
@up_and_down
def test_a_submit_node_that_another_computer_removed_may_since_have_been_turned_off(pools, command):
    pools.kinds[E1] = [SUBMIT, EXECUTE]
    _, names = pools.save()
    del pools.kinds[S]
    pools.up()
    pools.restore((pools.save()[0], names))
    pools[S].alive = False

    getattr(pools, command)()

    assert f"({S}) has left the file, and is not cleaned" in said(pools)
    getattr(pools, command)()
    assert S not in asked(pools)
