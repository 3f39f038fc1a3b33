"""Our own command, and the Vagrantfile at the top, on real Vagrant."""

import json
import shutil

import pytest
import yaml

from tests.live.vagrant_lab import docker_lab, example, machines, vagrant  # noqa: F401
from tests.manual import CHECKOUT, commands

# ruff: noqa: F811 - the fixtures are imported


def addresses(vagrant):
    status = json.loads(vagrant.cli("status", "--json").stdout)
    assert status["healthy"]
    return {node["name"]: node["address"] for node in status["nodes"]}


@pytest.mark.long
def test_up_makes_the_machines_and_down_destroys_them(vagrant):
    file = vagrant.write(example("distributed", workers=1))
    up, condor_status, down = commands("docs/guides/vagrant.md", "kiso-htcondor up")

    vagrant.run(*up)

    assert "slot1@execute-1" in vagrant.run(*condor_status).stdout
    assert addresses(vagrant) == {"manager-1": "192.168.56.245", "execute-1": "192.168.56.244"}
    advertised = vagrant.cli("ssh", "submit", "--", "condor_status", "-af", "MyAddress").stdout
    assert advertised.startswith("<192.168.56.244:9618")
    assert vagrant.run_job("manager-1", "vagrant") == "execute-1"
    assert list(vagrant.folder.iterdir()) == [file]

    [log] = vagrant.state.rglob("vagrant.log")
    logged = log.read_text()
    vagrant.cli("up")
    assert log.read_text() == logged, "running machines need no call to Vagrant"

    vagrant.run(*down)
    assert vagrant.containers() == {}
    assert not list(vagrant.state.rglob("private_key"))


@pytest.mark.long
def test_machines_come_and_go_and_the_others_stay(vagrant):
    document = example("distributed", workers=1)
    del document["sites"][0]["user"]
    vagrant.write(document)
    vagrant.cli("up")
    manager = vagrant.containers()["manager-1"]

    machines(document).pop()
    machines(document).insert(0, {"labels": ["new", "execute"], "user": "root"})
    vagrant.write(document)
    vagrant.run("docker", "stop", "--timeout=0", manager)
    vagrant.cli("up")

    assert addresses(vagrant) == {"manager-1": "192.168.56.245", "new-1": "192.168.56.243"}
    assert vagrant.containers().keys() == {"manager-1", "new-1"}
    assert vagrant.containers()["manager-1"] == manager
    assert vagrant.cli("ssh", "new", "--", "whoami").stdout.strip() == "root"
    assert vagrant.cli("ssh", "manager", "--", "whoami").stdout.strip() == "vagrant"


@pytest.mark.long
def test_a_removed_personal_node_is_kept_while_it_holds_jobs(vagrant):
    document = example("distributed")
    document["deployment"]["htcondor"] = [{"kind": "personal", "labels": ["a"], "source": "distro"}]
    machines(document)[:] = [{"labels": ["old", "a"]}]
    vagrant.write(document)
    vagrant.cli("up")
    job = "condor_submit executable=/bin/true hold=true -queue 1 </dev/null"
    vagrant.on("old-1", job, user="vagrant")
    vagrant.on("old-1", "systemctl stop condor")

    machines(document)[:] = [{"labels": ["new", "a"]}]
    vagrant.write(document)
    assert "old-1 has left the file, but is kept" in vagrant.cli("up").stderr
    vagrant.on("old-1", "systemctl start condor; until condor_rm -all; do sleep 0.5; done")
    vagrant.cli("up")
    assert vagrant.containers().keys() == {"new-1"}


@pytest.mark.long
def test_a_halted_or_suspended_machine_keeps_its_queue(vagrant):
    document = example("distributed")
    document["deployment"]["htcondor"] = [{"kind": "personal", "labels": ["a"], "source": "distro"}]
    machines(document)[:] = [{"labels": ["a"]}]
    vagrant.write(document)
    vagrant.cli("up")
    job = "condor_submit executable=/bin/true hold=true -queue 1 </dev/null"
    vagrant.on("a-1", job, user="vagrant")
    made = vagrant.containers()

    for off in (["pause"], ["stop", "--timeout=0"]):
        vagrant.run("docker", *off, made["a-1"])
        refused = vagrant.cli("down", check=False)
        assert (refused.returncode, vagrant.containers()) == (1, made)
        assert "its queue cannot be checked" in refused.stderr
        assert "`kiso-htcondor up`, which starts it" in refused.stderr
        vagrant.run("docker", "unpause", made["a-1"], check=False)

    for user, status in (("lost", 1), ("root", 0)):
        document["sites"][0]["user"] = user
        vagrant.write(document)
        assert vagrant.cli("up", check=False).returncode == status
        assert vagrant.cli("down", check=False).returncode == 1
    assert vagrant.cli("ssh", "a", "--", "whoami").stdout.strip() == "root"
    assert "still holds 1 job" in vagrant.cli("down", check=False).stderr
    vagrant.cli("down", "--force")
    assert vagrant.containers() == {}


@pytest.mark.long
def test_plain_vagrant_up_ends_with_a_working_pool(vagrant):
    shutil.copy(CHECKOUT / "Vagrantfile", vagrant.folder)
    file = vagrant.folder / "examples/distributed/experiment.yml"
    file.parent.mkdir(parents=True)
    file.write_text(yaml.safe_dump(example("distributed", workers=1)))
    up, condor_status, destroy = commands("docs/guides/vagrant.md", "vagrant up")

    vagrant.run(*up)

    assert "slot1@execute-1" in vagrant.run(*condor_status).stdout
    assert vagrant.run_job("manager-1", "vagrant") == "execute-1"
    assert vagrant.cli("status", file).returncode == 0
    vagrant.run(*destroy)
    assert vagrant.containers() == {}
    assert vagrant.cli("status", file, check=False).returncode == 1
