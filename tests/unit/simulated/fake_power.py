"""The simulated machines' side of `autoscale`. The manager's book is the real program."""

import json
from types import SimpleNamespace

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.model import node_files
from kiso_htcondor.on_node import power
from tests.unit.simulated.fake_provider import API

CPUS = 4
VISITOR = "10.9.0.1"  # the address of another pool's submit node


def switch(world, *command, env, **_):
    """In place of the site's `start` and `stop`."""
    with world.operation(API, command[-1]):
        machine = world.machines[env["NODE_ADDRESS"]]
        if (command[-1], machine.address) in world.broken_switches:
            raise StepError(f"its `{command[-1]}` command failed", "Mend it.", code="power_failed")
        if command[-1] == "off":
            world.stop(machine)
        elif not machine.alive and machine.enabled:
            machine.start(world.now)
        machine.alive = command[-1] == "on"


def book(world, manager, function, **arguments):
    """Its two records are on the real disk only during the call."""
    power.time = SimpleNamespace(time=lambda: world.now, monotonic=lambda: world.now)
    listed = [m.hostname for m, daemon in world.advertised(manager) if daemon == "startd"]
    ads = "\n\n".join(f'Machine = "{name}"\nTotalSlotCpus = {CPUS}' for name in listed)
    power.tool_output = lambda *_: ads
    power.LEASE.write_text(world.lease)
    for name in (node_files.POOL_RECORD, node_files.POWER_RECORD):
        (power.STATE / name).unlink(missing_ok=True)
        if text := manager.state(name):
            (power.STATE / name).write_text(text)
    answer = json.loads(json.dumps(getattr(power, function)(**arguments)))
    world.lease = power.LEASE.read_text()
    if (record := power.STATE / node_files.POWER_RECORD).exists():
        manager.files[f"{node_files.STATE_FOLDER}/{record.name}"] = record.read_bytes()
    if function == "main" and answer:
        answer["roster_version"] = hash(manager.state(node_files.POOL_RECORD))
    return answer


def waiting_jobs(world, machine, **_):
    if "schedd" not in machine.daemons:
        raise StepError(
            "a check could not run on the node",
            "Run `kiso-htcondor up`.",
            "condor_q: no schedd",
            code="command_failed",
        )
    running = [
        f"slot1@{world.machines[job.runs_on].hostname}" for job in machine.queue if job.runs_on
    ]
    idle = len(machine.queue) - len(running)
    return {
        "in_slots": running,
        "shapes": [{"ad": "", "count": idle, "overdue": False}] * bool(idle),
    }


def visited_slots(world, manager):
    """The ads of the slots that hold jobs of a queue outside the pool."""
    visitors = world.machines[VISITOR].queue if VISITOR in world.machines else []
    return [
        {
            "Machine": machine.hostname,
            "Name": f"slot1@{machine.hostname}",
            "Age": 0,
            "Daemon": "startd",
            "MyType": "Machine",
            "SlotType": "Dynamic",
            "State": "Claimed",
            "RemoteUser": "ann@elsewhere",
            "UidDomain": node_files.LONE_DOMAIN,
            "GlobalJobId": "elsewhere#1.0#1",
        }
        for machine, daemon in world.advertised(manager)
        for job in visitors
        if daemon == "startd" and job.runs_on == machine.address
    ]


def pairs(world, manager, jobs, listed, stored, in_slots, **_):
    used = {node: (in_slots or []).count(f"slot1@{name}") for node, name in listed.items()}
    slots = [
        {
            "node": n,
            "size": [CPUS, 9, 99],
            "free": [CPUS - used.get(n, 0), 9, 99],
            "partitionable": True,
        }
        for n in (*listed, *stored)
    ]
    matches = [[[0, len(slots)]]] * len(jobs)
    return {"slots": slots, "requests": [[1, 0, 0]] * len(jobs), "matches": matches, "read": []}
