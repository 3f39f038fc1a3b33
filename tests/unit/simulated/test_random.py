"""Random edits, jobs and faults lose no queue, and a last `up` converges."""

import contextlib
import random

import pytest

from kiso_htcondor.base.errors import KisoHTCondorError
from tests.unit.simulated.checks import assert_converges, attempt_up, losing_nothing
from tests.unit.simulated.laptop import EXECUTE, MANAGER, SUBMIT, M
from tests.unit.simulated.machine import CRASH, UNPARSABLE
from tests.unit.simulated.world import Fault, Killed

SEEDS = [*range(5), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(5, 15))]
ROUNDS = 8
ADDRESSES = [f"10.0.0.{number}" for number in range(1, 7)]
SOUND = [("NUM_CPUS", "2"), ("NUM_CPUS", "3"), ("RANK", "1"), ("RANK", "2")]
BROKEN = [
    ("RANK", UNPARSABLE),
    *((f"{name}_DEBUG", CRASH) for name in ("COLLECTOR", "SCHEDD", "STARTD", "STARTER")),
]


def change_kinds(laptop, chance):
    address = chance.choice(ADDRESSES)
    own = chance.choice([[], [], [SUBMIT], [EXECUTE], [SUBMIT, EXECUTE]])
    machine = laptop.world.machines.get(address)
    unrecorded = machine and machine.files and address not in laptop.recorded()
    if unrecorded and not (own or laptop.disposable):
        return  # it joined while its manager failed, so nothing would know that it has left
    kinds = {**laptop.kinds, address: [MANAGER, *own] if address == M else own}
    if {SUBMIT, EXECUTE} <= {kind for each in kinds.values() for kind in each}:
        laptop.kinds = {address: each for address, each in kinds.items() if each}


def reorder(laptop, chance):
    laptop.kinds = dict(chance.sample(list(laptop.kinds.items()), len(laptop.kinds)))


def configure(laptop, chance):
    kind = chance.choice(list(laptop.config))
    laptop.config[kind] = dict([chance.choice(SOUND * 2 + BROKEN)])


def change_version(laptop, chance):
    laptop.version = chance.choice(["24.0", "25.0"])


def submit(laptop, chance):
    def running(daemon):
        machines = laptop.world.machines.values()
        return [m.address for m in machines if m.alive and daemon in m.daemons]

    for address in running("schedd"):
        runs_on = chance.choice([None, *running("startd")])
        laptop.world.submit(address, seconds=chance.choice([60, 9000]), runs_on=runs_on)


def empty_a_queue(laptop, chance):
    laptop.world.finish(chance.choice(list(laptop.world.machines.values())).queue)


def leave_results(laptop, chance):
    for machine in laptop.world.machines.values():
        if "schedd" in machine.daemons:
            machine.runs["one"] = chance.random() < 0.5


def lose_a_machine(laptop, chance):
    chance.choice(list(laptop.world.machines.values())).alive = False


EVENTS = [*[change_kinds] * 5, reorder, configure, configure, change_version]
EVENTS += [submit, submit, empty_a_queue, leave_results, lose_a_machine]


def play_round(laptop, chance):
    for event in chance.choices(EVENTS, k=3):
        event(laptop, chance)
    faults = {chance.randrange(30): chance.choice(list(Fault)) for _ in range(chance.randrange(3))}
    laptop.world.faults = dict(faults)
    print(laptop.kinds, laptop.config, laptop.version, faults, sep="\n")
    command = chance.choice([*["up"] * 7, "rotate-key", "only", "down"])
    if command in ("up", "rotate-key"):
        print(command, attempt_up(laptop, rotate_key=command == "rotate-key"))
    elif command == "only" or any(
        m.queue or not all(m.runs.values()) for m in laptop.world.machines.values()
    ):
        with losing_nothing(laptop), contextlib.suppress(KisoHTCondorError, Killed):
            print(command)
            laptop.up_only("execute-1") if command == "only" else laptop.down()
    print(laptop.world.trace, end="\n\n")
    if chance.random() < 0.7:
        laptop.world.mend()


@pytest.mark.parametrize("seed", SEEDS)
def test_no_queue_is_lost_and_a_last_up_converges(pool, seed):
    chance = random.Random(f"{seed} {pool.disposable}")
    for _ in range(ROUNDS):
        play_round(pool, chance)
    pool.world.mend()
    for settings in pool.config.values():
        for name, value in BROKEN:
            if settings.get(name) == value:
                del settings[name]
    for address, machine in pool.world.machines.items():
        pool.world.finish(pool.world.running_on(machine))
        if SUBMIT not in pool.kinds.get(address, ()):
            pool.world.finish(machine.queue)
            machine.runs.clear()
    assert_converges(pool)
