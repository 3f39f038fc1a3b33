"""What must hold, judged by the simulated machines and not by what the engine says of them."""

import contextlib

from kiso_htcondor.base.errors import KisoHTCondorError
from tests.unit.simulated.laptop import EXECUTE, MANAGER, SUBMIT
from tests.unit.simulated.world import Killed

DAEMONS = {MANAGER: {"collector", "negotiator"}, SUBMIT: {"schedd"}, EXECUTE: {"startd"}}


def assert_as_in_file(laptop):
    manager = laptop[laptop.manager]
    listed = {(machine.address, daemon) for machine, daemon in laptop.world.advertised(manager)}
    assert listed == {
        (address, daemon)
        for address, kinds in laptop.kinds.items()
        for daemon in {"master"}.union(*map(DAEMONS.get, kinds))
    }
    assert laptop.recorded() == laptop.kinds.keys()
    for address, kinds in laptop.kinds.items():
        machine = laptop[address]
        asked = {name: value for kind in kinds for name, value in laptop.config[kind].items()}
        assert asked.items() <= machine.settings.items()
        assert machine.settings == machine.settings_on_disk()
        assert machine.running_version == f"{laptop.version}.13"
        if EXECUTE in kinds:
            assert machine.settings_at_start.get("NUM_CPUS") == asked.get("NUM_CPUS")


@contextlib.contextmanager
def losing_nothing(laptop):
    """A queue keeps its machine, its schedd and its place in the pool. No member evicts a job."""
    queues = {address: m.queue[:] for address, m in laptop.world.machines.items() if m.queue}
    executors = [m for m in laptop.world.machines.values() if "startd" in m.daemons]
    running = [
        j for m in executors if m.address in laptop.kinds for j in laptop.world.running_on(m)
    ]
    members = laptop.recorded()
    schedds = {address for address in queues if _starts_a_schedd(laptop[address])}
    unfetched = [a for a, m in laptop.world.machines.items() if not all(m.runs.values())]
    yield
    for address in unfetched:
        assert address in laptop.world.machines, "results were destroyed"
        assert laptop[address].runs, "a run was forgotten"
    for address in (a for a, jobs in queues.items() if any(job.seconds for job in jobs)):
        assert address in laptop.world.machines, "a queue was destroyed"
        assert laptop[address].version, "a queue lost HTCondor"
        if address in schedds:
            assert _starts_a_schedd(laptop[address]), "a queue lost its schedd"
        assert address in laptop.recorded() or address not in members, "a queue was forgotten"
    assert all(job.runs_on or not job.seconds for job in running), "a job was evicted"


def _starts_a_schedd(machine):
    return "SCHEDD" in machine.settings_on_disk().get("DAEMON_LIST", "")


def attempt_up(laptop, **policy):
    """Return the error, if any. "Ready" must be true, unless a machine has died since its proof."""
    with losing_nothing(laptop):
        try:
            laptop.up(**policy)
        except (KisoHTCondorError, Killed) as error:
            return error
    if all(machine.alive for machine in laptop.world.machines.values()):
        assert_as_in_file(laptop)
    return None


def assert_converges(laptop):
    with losing_nothing(laptop):
        laptop.up()
    assert_as_in_file(laptop)
    assert not laptop.up().changed
    assert laptop.steps() == {}
    assert set(laptop.world.made.values()) <= laptop.kinds.keys()


def changes_of(preview):
    return {node.name: node.changes for node in preview.nodes}
