"""Ordinary submit files give the same results on personal, combined and separate nodes."""

import pytest

from tests.live.lab import wait_until
from tests.live.ordinary.forms import APART, FORMS, IN_PLACE, PLAIN, script_that_submits

PLACES = {"solo": FORMS | IN_PLACE, "head": FORMS | APART, "worker": FORMS | APART}


def submit_node(pools, machine):
    return pools.solo if machine == "solo" else pools.head


def waiting(node):
    return node.run("condor_q -all -constraint 'JobStatus != 5' -af ClusterId").stdout


@pytest.fixture(scope="module")
def finished(pools):
    for machine, forms in PLACES.items():
        script = script_that_submits(forms, machine, machine)
        submit_node(pools, machine).run(script, user="alice")
    pools.solo.run(script_that_submits(IN_PLACE, "/tmp/work", "solo"), user="alice")
    for node in (pools.solo, pools.head):
        wait_until(lambda node=node: not waiting(node), 240)


@pytest.fixture
def measured(pools):
    """A starter sends its address with a job's usage, which 25.14 reads from the job's cgroup.

    A container may have no memory controller, and then `condor_tail` can wait for minutes.
    """
    file, nodes = "/etc/condor/config.d/50-no-cgroup", (pools.solo, pools.head, pools.worker)
    for node in nodes:
        node.run(f"grep -qw memory /sys/fs/cgroup/cgroup.controllers || echo BASE_CGROUP= >{file}")
    yield
    for node in nodes:
        node.run(f"rm -f {file}")


def results(node, folder, form):
    def read(name):
        return node.run(f"cat {folder}/{name}", user="alice", check=False).stdout.strip()

    found = {name: read(name) for name in form.expected}
    assert found == form.expected, read("log")


@pytest.mark.parametrize(
    ("machine", "name"), [(machine, name) for machine, forms in PLACES.items() for name in forms]
)
def test_form(pools, finished, machine, name):
    results(submit_node(pools, machine), f"{machine}/{name}", PLACES[machine][name])


@pytest.mark.parametrize("name", IN_PLACE)
def test_a_personal_pool_runs_jobs_in_place_below_tmp_too(pools, finished, name):
    results(pools.solo, f"/tmp/work/{name}", IN_PLACE[name])


@pytest.mark.long
@pytest.mark.parametrize("machine", PLACES)
def test_a_running_job_can_be_entered_and_its_output_followed(pools, measured, machine):
    node = submit_node(pools, machine)
    node.write("long/job.sh", "#!/bin/sh\necho begun; touch mark; sleep 300", user="alice")
    job = node.run(
        "cd long; chmod +x job.sh; condor_submit -terse -",
        stdin=f'{PLAIN}should_transfer_files = YES\nrequirements = Machine == "{machine}"\nqueue',
        user="alice",
    ).stdout.split()[0]
    try:
        runner = getattr(pools, machine)
        wait_until(
            lambda: runner.run("find /var/lib/condor/execute -name mark", check=False).stdout
        )
        # condor_tail waits for the starter's first update, 8 s into the job.
        assert node.run(f"timeout 90 condor_tail {job}", user="alice").stdout == "begun\n"
        inside = node.run(f"timeout 90 condor_ssh_to_job {job} 'hostname; ls mark'", user="alice")
        assert inside.stdout.split() == [machine, "mark"]
    finally:
        node.run(f"condor_rm {job}")


@pytest.mark.long
@pytest.mark.parametrize(
    "machine", [*(pytest.param(m, marks=pytest.mark.long) for m in ("solo", "head")), "worker"]
)
def test_an_interactive_job_gives_a_shell(pools, measured, machine):
    submit = f"timeout 60 condor_submit -interactive 'requirements = Machine == \"{machine}\"'"
    shell = submit_node(pools, machine).run(
        submit, stdin="echo on $(hostname); exit\n", user="alice"
    )
    assert f"on {machine}" in shell.stdout, shell.stderr
