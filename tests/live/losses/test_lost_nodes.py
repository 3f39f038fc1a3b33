"""Execute nodes that die under their jobs, seen from a submit node that is not the manager."""

import json
from types import SimpleNamespace

import pytest

from tests.live.lab import wait_until
from tests.live.living.test_changes import read_until
from tests.live.pool import EXECUTE, MANAGER, SUBMIT, Job, command, entries, up
from tests.live.runs.folders import job, results

pytestmark = pytest.mark.long

# It ends where the flag is, and a reboot takes that away.
UNTIL_FLAG = "until [ -e /run/flag ]; do sleep 0.2; done; hostname"


@pytest.fixture(scope="module")
def pool(module_lab):
    lab = module_lab
    lab.install()
    manager, submit, near = lab.add("manager", "submit", "near")
    [far] = lab.add("far", site="far")
    manager.attach_floating()
    submit.attach_floating()
    labels = {manager: [MANAGER], submit: [SUBMIT], near: [EXECUTE], far: [EXECUTE]}
    lab.write_experiment(labels, entries(execute={"config": {"NUM_CPUS": 4}}))
    up(lab)
    near.run("touch /run/flag")
    return SimpleNamespace(**locals())


def detached_on_far(pool):
    """Return a run whose job runs on `far`, though any node may have it afterwards."""
    where = 'requirements = Machine == "far" || NumShadowStarts > 0'
    run = command(pool.lab, "run", job(pool.lab, UNTIL_FLAG, more=where), "--detach")
    started = f"grep -qs '^001 ' /var/lib/kiso-htcondor/runs/{run['run']}/1/jobs.log"
    wait_until(lambda: not pool.submit.run(started, check=False).returncode)
    return run["run"]


def lost(pool):
    nodes = json.loads(pool.lab.cli("status", "--json").stdout)["nodes"]
    return [each for node in nodes for each in node["lost"]]


def test_a_partition_is_named_and_costs_no_job(pool):
    running = Job.running(pool.submit, pool.far)
    pool.far.partition()
    try:
        [node] = wait_until(lambda: lost(pool))
    finally:
        pool.far.heal()
    assert (node["machine"], node["jobs"], node["restarted"]) == ("far", [running.id], False)
    wait_until(lambda: not lost(pool))
    assert running.finishes_undisturbed()


def test_a_dead_node_is_named_and_its_jobs_are_moved_cancelled_or_run_at_its_return(pool):
    lab, far = pool.lab, pool.far
    moved, cancelled = detached_on_far(pool), detached_on_far(pool)
    unwatched = Job.running(pool.submit, far)
    far.partition()  # first, so that its connections do not close, as when the power fails
    far.kill()

    assert command(lab, "cancel", "--run", cancelled, timeout=30)["run"] == cancelled

    watching = lab.start_cli("fetch", "--wait", "--run", moved)
    read_until(watching, f"({far.address}): it has stopped answering")
    watching.kill()
    assert f"{unwatched.id} of submit-1 count as running there" in lab.cli("status").stdout
    findings = command(lab, "doctor", status=1)["findings"]
    [finding] = [each for each in findings if unwatched.id in each["evidence"]]
    assert finding["address"] == far.address

    assert results(command(lab, "resume", "--run", moved, timeout=60))["out.0"] == "near\n"

    far.reboot()
    wait_until(lambda: unwatched.log().count("Job executing") == 2, seconds=60)
    unwatched.let_finish()
    assert unwatched.output() == "finished"
