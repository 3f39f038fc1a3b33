"""A fault strikes each operation of a change in turn, and the next command finishes the change."""

import contextlib

import pytest

from kiso_htcondor.base.errors import PoolError
from tests.unit.simulated.checks import assert_converges, attempt_up
from tests.unit.simulated.laptop import E1, E2, EXECUTE, NEW, SUBMIT, S
from tests.unit.simulated.machine import CRASH
from tests.unit.simulated.world import Fault, Killed


def with_each_fault(laptop, command):
    """Yield once for each fault at each operation, with the laptop as it was before the command."""
    saved = laptop.save()
    command(laptop)
    for position, operation in enumerate(laptop.world.trace[:]):
        # A question changes nothing, so the other faults there are as those at the next change.
        is_question = operation[1] in ("observe", "count", "ads", "dial", "look", "vitals", "trial")
        for fault in [Fault.FAILS] if is_question else Fault:
            laptop.restore(saved)
            laptop.world.faults[position] = fault
            print(f"at {position}, {operation}: {fault.value}")
            yield operation


def busy(laptop):
    laptop.up()
    laptop.world.submit(S, runs_on=E1)
    laptop.world.submit(S, runs_on=E2)
    laptop.world.submit(S)


def fresh(laptop):
    del laptop.kinds[E2]


def grow(laptop):
    busy(laptop)
    laptop.kinds[NEW] = [EXECUTE]


def shrink(laptop):
    laptop.kinds[E2] = [SUBMIT, EXECUTE]
    busy(laptop)
    del laptop.kinds[E2]


def restart(laptop):
    busy(laptop)
    laptop.config[EXECUTE]["NUM_CPUS"] = "2"


def upgrade(laptop):
    busy(laptop)
    laptop.version = "25.0"


def roll_back(laptop):
    busy(laptop)
    laptop.config[SUBMIT]["SCHEDD_DEBUG"] = CRASH


OWN, DISPOSABLE = "own machines", "disposable machines"


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.mark.parametrize(
    ("change", "laptop"),
    [
        (shrink, DISPOSABLE),
        (restart, OWN),
        *(long(change, DISPOSABLE) for change in (fresh, grow)),
        *(long(change, OWN) for change in (busy, shrink, upgrade, roll_back)),
    ],
    indirect=["laptop"],
)
def test_up(laptop, change):
    change(laptop)
    for address, what in with_each_fault(laptop, attempt_up):
        error = attempt_up(laptop)
        assert not laptop.world.faults
        if what.isupper() and not isinstance(error, Killed):
            assert address in {finding.address for finding in error.findings}
        laptop.world.mend()
        laptop.config[SUBMIT].clear()
        assert_converges(laptop)


@pytest.mark.long
@pytest.mark.parametrize("laptop", [OWN], indirect=True)
def test_a_new_key(laptop):
    busy(laptop)
    for _ in with_each_fault(laptop, lambda laptop: laptop.up(rotate_key=True)):
        attempt_up(laptop, rotate_key=True)
        laptop.world.mend()
        assert_converges(laptop)


def test_down(pool):
    for _ in with_each_fault(pool, lambda laptop: laptop.down()):
        with contextlib.suppress(PoolError, Killed):
            pool.down()
        pool.world.mend()
        pool.down()
        assert not [m.address for m in pool.world.machines.values() if m.files or m.version]
