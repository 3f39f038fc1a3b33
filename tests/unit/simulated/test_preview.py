"""`plan --live` predicts what `up` does, and changes nothing."""

import pytest

from kiso_htcondor.base.errors import InputError, PoolError
from kiso_htcondor.commands.revoke import revoke_holder
from tests.unit.simulated.checks import attempt_up, changes_of
from tests.unit.simulated.laptop import E1, E2, EXECUTE, NEW, SUBMIT, M, S
from tests.unit.simulated.machine import UNPARSABLE

disposable_machines = pytest.mark.parametrize("laptop", ["disposable machines"], indirect=True)


def destroyed_as_previewed(pool):
    before = set(pool.world.made)
    predicted = pool.preview().destroyed
    assert not any(what in ("close", "destroy") or what.isupper() for _, what in pool.world.trace)
    attempt_up(pool)
    assert set(predicted) == before - set(pool.world.made)
    return predicted


def test_the_changes_are_those_that_up_reports(pool):
    pool.config[EXECUTE] = {"WORD": "new"}
    predicted = changes_of(pool.preview())
    assert predicted["execute-1"]
    assert predicted == {node.name: list(node.changes) for node in pool.up().nodes}


@disposable_machines
@pytest.mark.parametrize("busy", [False, True])
def test_no_machine_is_destroyed_while_a_node_must_stay(pool, busy):
    if busy:
        pool.world.submit(S)
    pool.kinds[E1] = [SUBMIT, EXECUTE]
    del pool.kinds[S], pool.kinds[E2]
    assert len(destroyed_as_previewed(pool)) == (0 if busy else 2)


@disposable_machines
def test_a_queue_that_no_manager_remembers_is_not_destroyed(pool):
    pool.world.submit(S)
    pool.kinds[NEW] = [*pool.kinds.pop(M), *pool.kinds.pop(S)]
    assert destroyed_as_previewed(pool) == [f"lab/{M}"]


def test_a_line_that_htcondor_rejects_is_refused(pool):
    pool.config[EXECUTE] = {"WORD": UNPARSABLE}
    with pytest.raises(InputError) as predicted:
        pool.preview()
    with pytest.raises(InputError) as refused:
        pool.up()
    assert predicted.value.problems == refused.value.problems


def test_a_pool_whose_last_submit_node_is_revoked_fails(pool):
    revoke_holder(*pool.begin(), pool.progress, "submit-1")
    with pytest.raises(PoolError) as predicted:
        pool.preview()
    assert [finding.code for finding in predicted.value.findings] == ["revoked"]
    with pytest.raises(PoolError) as failed:
        pool.up()
    assert predicted.value.findings == failed.value.findings
