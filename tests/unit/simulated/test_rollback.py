"""A configuration that does not work is refused beforehand, or taken back."""

import pytest

from kiso_htcondor.base.errors import InputError, PoolError
from tests.unit.simulated.checks import assert_as_in_file, assert_converges, attempt_up
from tests.unit.simulated.laptop import E1, E2, EXECUTE, MANAGER, NEW, SUBMIT, M, S
from tests.unit.simulated.machine import CRASH, UNPARSABLE
from tests.unit.simulated.world import Fault


def test_a_line_that_htcondor_rejects_changes_no_node(pool):
    pool.config[SUBMIT]["RANK"], pool.config[EXECUTE]["RANK"] = "1", UNPARSABLE
    del pool.kinds[E2]
    with pytest.raises(InputError, match="HTCondor rejects this line") as refusal:
        pool.up()
    assert pool.steps() == {}
    [problem] = refusal.value.problems
    assert UNPARSABLE in pool.path.read_text().splitlines()[problem.place.line - 1]


@pytest.mark.parametrize(
    ("kind", "daemon", "cause", "names"),
    [
        (EXECUTE, "STARTD", "condor_startd keeps crashing", "execute-1, execute-2"),
        (EXECUTE, "STARTER", "a test job from submit-1 failed here", "execute-1, execute-2"),
        (SUBMIT, "SCHEDD", "condor_schedd keeps crashing", "submit-1"),
        (MANAGER, "COLLECTOR", "condor_collector keeps crashing", "central-manager-1"),
    ],
)
def test_a_change_that_breaks_the_pool_is_taken_back(pool, kind, daemon, cause, names):
    pool.world.submit(S, runs_on=E1)
    pool.config[kind][f"{daemon}_DEBUG"] = CRASH
    message = str(attempt_up(pool))
    assert cause in message
    assert f"put back on {names}, and their daemons are back" in message
    pool.config[kind].clear()
    assert_as_in_file(pool)
    assert not pool.up().changed


def test_a_node_on_which_the_change_works_keeps_it(pool):
    pool.config[SUBMIT]["RANK"], pool.config[EXECUTE]["STARTD_DEBUG"] = "1", CRASH
    assert "put back on execute-1, execute-2," in str(attempt_up(pool))
    assert pool[S].settings["RANK"] == "1"
    assert M not in pool.steps()


def test_a_changed_manager_takes_all_changed_nodes_back_and_no_other(pool):
    pool.config[MANAGER]["NEGOTIATOR_DEBUG"], pool.config[SUBMIT]["RANK"] = CRASH, "1"
    assert "put back on central-manager-1, submit-1," in str(attempt_up(pool))
    assert "RANK" not in pool[S].settings
    assert pool.steps().keys() == {M, S}


def test_the_way_back_restores_no_revoked_token(pool):
    token = pool[E2].token
    del pool.kinds[E2]
    pool.config[MANAGER]["NEGOTIATOR_DEBUG"] = CRASH
    assert "put back on central-manager-1," in str(attempt_up(pool))
    assert pool[M].admits(pool[E1], "READ")
    pool[E1].token = token
    assert not pool[M].admits(pool[E1], "READ")


def test_a_new_node_has_nothing_to_go_back_to(pool):
    pool.kinds[NEW], pool.config[EXECUTE]["STARTD_DEBUG"] = [EXECUTE], CRASH
    assert "put back on execute-1, execute-2," in str(attempt_up(pool))
    assert pool.steps()[NEW].count("CONFIGURE") == 1


def test_a_node_whose_kinds_changed_does_not_go_back_to_its_revoked_token(pool):
    pool.kinds[S], pool.config[EXECUTE]["STARTD_DEBUG"] = [SUBMIT, EXECUTE], CRASH
    assert "put back on execute-1, execute-2," in str(attempt_up(pool))
    assert pool[M].admits(pool[S], "ADVERTISE_SCHEDD")


def test_a_node_that_the_change_never_reached_is_not_taken_back(pool):
    pool.config[MANAGER]["NEGOTIATOR_DEBUG"], pool.config[SUBMIT]["RANK"] = CRASH, "1"
    pool.world.faults[S, "CONFIGURE"] = Fault.FAILS
    assert "put back on central-manager-1, and" in str(attempt_up(pool))
    assert pool.steps()[S] == ["CONFIGURE"]


def test_a_way_back_that_fails_does_not_say_that_the_daemons_are_back(pool):
    pool.config[SUBMIT]["SCHEDD_DEBUG"] = CRASH
    saved = pool.save()
    attempt_up(pool)
    last = max(n for n, entry in enumerate(pool.world.trace) if entry == (S, "CONFIGURE"))
    pool.restore(saved)
    pool.world.faults[last] = Fault.FAILS
    with pytest.raises(PoolError, match="CONFIGURE failed") as failure:
        pool.up()
    assert "daemons are back" not in str(failure.value)
    assert "was put back" not in str(failure.value)
    pool.config[SUBMIT].clear()
    assert_converges(pool)
