"""Vagrant's machines start and stop by themselves, whoever made them."""

import json

import pytest

from tests.live.vagrant_lab import docker_lab, example, vagrant  # noqa: F401

# ruff: noqa: F811 - the fixtures are imported

pytestmark = pytest.mark.long


def write(vagrant):
    document = example("distributed", workers=1)
    document["deployment"]["htcondor"][2]["autoscale"] = {}
    vagrant.write(document)
    (vagrant.folder / "job.sub").write_text(
        "executable = /bin/hostname\ntransfer_executable = false\noutput = out\nqueue\n"
    )


def inspect(vagrant, machine):
    return json.loads(vagrant.run("docker", "inspect", vagrant.containers()[machine]).stdout)[0]


def run_on_a_sleeping_pool(vagrant, worker):
    """Docker gives the worker's address to another container meanwhile."""
    old = inspect(vagrant, worker)["NetworkSettings"]["Networks"]["bridge"]["IPAddress"]
    vagrant.cli("run", "job.sub")
    assert not inspect(vagrant, worker)["State"]["Running"]
    nodes = json.loads(vagrant.cli("status", "--json").stdout)["nodes"]
    assert [node["state"] for node in nodes] == ["ready", "asleep"]

    vagrant.run("docker", "run", "--detach", "--hostname=other", vagrant.lab.image, "sleep", "600")
    assert inspect(vagrant, "other")["NetworkSettings"]["Networks"]["bridge"]["IPAddress"] == old
    done = vagrant.cli("run", "job.sub", "--json")
    print(done.stderr)
    assert [row["node"] for row in json.loads(done.stdout)["jobs"]] == [worker]
    assert not inspect(vagrant, worker)["State"]["Running"]
    vagrant.run("docker", "rm", "--force", vagrant.containers()["other"])


def test_our_own_machines(vagrant):
    write(vagrant)
    vagrant.cli("up")
    run_on_a_sleeping_pool(vagrant, "execute-1")
    vagrant.cli("up")
    assert not inspect(vagrant, "execute-1")["State"]["Running"]
    vagrant.cli("down")
    assert vagrant.containers() == {}


@pytest.mark.kiso
def test_the_machines_of_kiso(vagrant):
    write(vagrant)
    vagrant.kiso("up")
    run_on_a_sleeping_pool(vagrant, "enos-1")
    vagrant.kiso("up")
    assert vagrant.run_job("enos-0", "kiso") == "enos-1"
    vagrant.kiso("down")
    assert vagrant.containers() == {}
