"""A pool that sizes itself, while another pool's jobs fill its one awake worker."""

import pytest

from tests.live.autoscale.scaled import Scaled
from tests.live.lab import wait_until
from tests.live.pool import EXECUTE, MANAGER, SUBMIT, Job, up

pytestmark = pytest.mark.long


def test_the_owners_job_wakes_a_node_and_the_visitors_runs_on(lab):
    lab.install()
    owner, visitor, *workers = lab.add("owner", "visitor", "worker-a", "worker-b")
    scaled = Scaled(lab, owner, workers)
    entries = [
        *({"pool": "owner", "kind": kind, "labels": ["owner"]} for kind in (MANAGER, SUBMIT)),
        {"pool": "owner", "kind": EXECUTE, "labels": [EXECUTE], "config": {"NUM_CPUS": 1}}
        | {"autoscale": {"min": 1, "idle_seconds": 2}},
        {"pool": "visitor", "kind": MANAGER, "labels": ["visitor"], "flock_to": ["owner"]},
        {"pool": "visitor", "kind": SUBMIT, "labels": ["visitor"]},
    ]
    switches = {worker: {"start": "./power start", "stop": "./power stop"} for worker in workers}
    labels = {owner: ["owner"], visitor: ["visitor"]} | {worker: [EXECUTE] for worker in workers}
    lab.write_experiment(labels, entries, machine_keys=switches)
    up(lab)
    controller = scaled.controller()
    sleeper = scaled.workers[controller.says("asleep")["node"]]
    [awake] = (worker for worker in workers if worker is not sleeper)
    visit = Job.running(visitor, awake)
    wait_until(lambda: "Claimed" in owner.run("condor_status -af State").stdout)

    assert Job.shell(owner, "hostname").output() == sleeper.hostname

    assert scaled.workers[controller.says("asleep")["node"]] is sleeper
    assert not controller.nodes("keep")
    assert visit.finishes_undisturbed()
