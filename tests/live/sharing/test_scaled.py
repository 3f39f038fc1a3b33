"""Two pools of one file, each with a worker that sleeps."""

import pytest

from tests.live.autoscale.scaled import Scaled
from tests.live.lab import wait_until
from tests.live.pool import EXECUTE, MANAGER, SUBMIT, Job, command, up
from tests.live.runs.folders import job, results

pytestmark = pytest.mark.long


def test_one_command_scales_both_and_a_run_only_its_own(lab):
    lab.install()
    north, south, *workers = lab.add("north", "south", "north-worker", "south-worker")
    scaled = Scaled(lab, north, workers)
    entries = [
        entry
        for name in ("north", "south")
        for entry in (
            {"pool": name, "kind": MANAGER, "labels": [name]},
            {"pool": name, "kind": SUBMIT, "labels": [name]},
            {"pool": name, "kind": EXECUTE, "labels": [f"{name}-worker"]}
            | {"autoscale": {"idle_seconds": 2}},
        )
    ]
    switches = {worker: {"start": "./power start", "stop": "./power stop"} for worker in workers}
    lab.write_experiment({n: [n.hostname] for n in lab.nodes}, entries, machine_keys=switches)
    up(lab)
    controller = scaled.controller()
    wait_until(lambda: len(controller.nodes("asleep")) == 2, 120)
    jobs = [Job.shell(head, "hostname") for head in (north, south)]
    assert [each.output() for each in jobs] == ["north-worker", "south-worker"]
    woken = {(d["pool"], d["node"]) for d in controller.decisions if d["action"] == "wake"}
    assert woken == {("north", "north-worker-1"), ("south", "south-worker-1")}
    wait_until(lambda: len(controller.nodes("asleep")) == 4, 120)
    controller.end()

    report = command(lab, "run", job(lab, "hostname"), "--on", "south")
    assert results(report)["out.0"] == "south-worker\n"
