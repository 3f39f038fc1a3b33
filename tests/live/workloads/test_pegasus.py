"""Pegasus's habits in the layouts that test_jobs.py lacks. The tests run in order."""

from types import SimpleNamespace

import pytest

from tests.live.lab import USER
from tests.live.pool import (
    EXECUTE,
    MANAGER,
    SUBMIT,
    changed,
    command,
    entries,
    turn_on_nftables,
    up,
)
from tests.live.workloads.jobs import Job
from tests.live.workloads.pegasus import CUSTOM_ATTRIBUTE, check_pegasus_habits

pytestmark = pytest.mark.long

# Docker cannot run in a container. test_machines.py has the real one.
DOCKER_STAND_IN = """
groupadd --system docker
install -m 660 -g docker /dev/null /srv/docker.sock
cat >/usr/bin/docker <<'END'
#!/bin/sh
[ -w /srv/docker.sock ] && exec id -un
echo 'permission denied while trying to connect to the docker API at unix:///srv/docker.sock' >&2
exit 1
END
chmod 755 /usr/bin/docker
"""


@pytest.fixture(scope="module")
def pools(module_lab):
    """A manager that also submits and executes, a worker behind NAT, and a personal pool."""
    module_lab.install()
    head, alone = module_lab.add("head", "alone")
    [far] = module_lab.add("far", site="far")
    head.attach_floating()
    turn_on_nftables(far)
    alone.run(DOCKER_STAND_IN)

    def deploy(**personal_keys):
        own = [
            {"kind": EXECUTE, "labels": ["far"], "config": CUSTOM_ATTRIBUTE},
            {"kind": "personal", "labels": ["alone"], "config": CUSTOM_ATTRIBUTE, **personal_keys},
        ]
        labels = {head: [MANAGER, SUBMIT, EXECUTE], far: ["far"], alone: ["alone"]}
        module_lab.write_experiment(labels, entries() + own)
        return up(module_lab)

    deploy()
    return SimpleNamespace(lab=module_lab, head=head, far=far, alone=alone, deploy=deploy)


def test_a_worker_behind_nat_and_a_firewall(pools):
    check_pegasus_habits(pools.head, USER, pools.far)


def test_a_personal_pool(pools):
    check_pegasus_habits(pools.alone, USER, pools.alone)


def test_docker_for_jobs_on_a_personal_pool(pools):
    def refusals():
        findings = command(pools.lab, "doctor")["findings"]
        return [finding["job"] for finding in findings if "docker_for_jobs" in finding["fix"]]

    def call_docker(folder):
        return Job(pools.alone, USER, folder, "/usr/bin/docker ps")

    refused = call_docker("before")
    assert "(return value 1)" in refused.wait()
    assert refusals() == [f"{refused.cluster}.0"]

    report = pools.deploy(docker_for_jobs=True)
    assert changed(report) == {pools.alone.address: ["let jobs call Docker"]}
    assert "any job is root on alone-1" in report["stderr"]
    assert call_docker("allowed").output() == [USER]
    assert refusals() == []

    assert changed(pools.deploy()) == {pools.alone.address: ["stop jobs from calling Docker"]}
    assert "(return value 1)" in call_docker("after").wait()
