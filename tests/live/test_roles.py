"""The roles alone, over Ansible's own SSH: their molecule scenarios and the manual's playbooks."""

import os
import re
import sys
from pathlib import Path

import pytest
import yaml

from kiso_htcondor.bundled import ROLES
from tests.live.lab import USER, wait_until
from tests.manual import CHECKOUT, blocks

FIREWALLS = ("nftables", "ufw", "firewalld")


def inventory(lab, groups, **variables):
    """Write an inventory for `groups`, which maps each name to nodes."""
    known_hosts = lab.home / ".ssh/known_hosts"
    known_hosts.write_text(
        "".join(f"{node.address} {lab.sandbox.host_key(node.host.number)}\n" for node in lab.nodes)
    )
    login = {
        "ansible_user": USER,
        "ansible_ssh_private_key_file": str(lab.key),
        "ansible_ssh_common_args": f"-F /dev/null -o UserKnownHostsFile={known_hosts}",
        "ansible_control_path": str(lab.sandbox.folder / "ssh-%%h"),
        "ansible_python_interpreter": "/usr/bin/python3",
        **variables,
    }
    document = {
        name: {"hosts": {node.hostname: {"ansible_host": node.address, **login} for node in nodes}}
        for name, nodes in groups.items()
    }
    path = lab.folder / "inventory.yml"
    path.write_text(yaml.safe_dump(document))
    return path


def ansible(lab, *command, cwd=None, **environment):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment |= {"PATH": path, "NO_COLOR": "1", "ANSIBLE_HOME": lab.home / ".ansible"}
    return lab.run(*command, cwd=cwd, env=environment, check=True).stdout


def molecule(lab, role, nodes, **variables):
    config = CHECKOUT / ".config/molecule/config.yml"
    hosts = inventory(lab, {"nodes": nodes}, **variables)
    output = ansible(lab, "molecule", "-c", config, "test", "--", "-i", hosts, cwd=ROLES / role)
    # Ansible succeeds on an empty inventory too, so count each step's recap.
    for node in nodes:
        assert len(re.findall(rf"^{node.hostname} +: ok=[1-9]", output, re.MULTILINE)) == 4, output


@pytest.fixture(scope="module")
def node(module_lab):
    return module_lab.add("node")[0]


# In this order, HTCondor is installed only once.
@pytest.mark.parametrize(
    "role",
    [
        *(
            pytest.param(role, marks=pytest.mark.long)
            for role in ("host_name", "docker_for_jobs", "fence")
        ),
        "install",
        *(
            pytest.param(role, marks=pytest.mark.long)
            for role in ("configure", "service", "remove")
        ),
    ],
)
def test_scenario(module_lab, node, role):
    molecule(module_lab, f"htcondor_{role}", [node])


@pytest.mark.long
def test_public_interface_scenario(module_lab, node):
    address = node.add_interface("public")
    molecule(module_lab, "htcondor_public_interface", [node], public_address=address)


@pytest.mark.long
def test_firewall_scenario(module_lab):
    nodes = module_lab.add(*FIREWALLS)
    molecule(module_lab, "htcondor_firewall", nodes, firewall="{{ inventory_hostname }}")


@pytest.mark.long
def test_the_manuals_playbooks_make_and_remove_a_pool(module_lab):
    lab = module_lab
    deploy, remove = blocks("docs/reference/roles.md", "yaml")
    manager, worker = lab.add("head", "worker")
    hosts = inventory(lab, {"manager": [manager], "execute": [worker]})

    def play(text):
        (lab.folder / "play.yml").write_text(text)
        settings = {"ANSIBLE_ROLES_PATH": ROLES, "ANSIBLE_PIPELINING": "true"}
        return ansible(lab, "ansible-playbook", "-i", hosts, "play.yml", **settings)

    play(deploy)
    wait_until(lambda: manager.run("condor_status -af Name", check=False).stdout)
    job = "executable=/bin/hostname should_transfer_files=yes output=out log=log -queue 1"
    manager.run(f"condor_submit {job}", user=USER)
    assert re.findall(r"changed=\d+", play(deploy)) == ["changed=0", "changed=0"]
    manager.run("condor_wait -wait 90 log", user=USER)
    assert manager.run("cat out", user=USER).stdout == "worker\n"

    play(remove)
    leftovers = (
        "pgrep -l condor_; find /etc /root /usr/sbin /var/lib -name '*kiso*' -o -name condor_master"
    )
    for each in (manager, worker):
        assert each.run(f"set +e; {leftovers}").stdout == ""
