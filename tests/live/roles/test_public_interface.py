"""The role htcondor_public_interface on its own, run by plain ansible-playbook."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from kiso_htcondor.bundled import ROLES
from tests.live.lab import LAPTOP, wait_until
from tests.stand_ins.lab_router import LabRouter

MAC, FIRST, SECOND = "02:fa:b0:00:00:01", "203.0.113.130", "203.0.113.131"
CARD = {"mac": MAC.upper(), "address": FIRST, "prefix_length": 28, "gateway": "203.0.113.129"}
DIAL = "import socket, sys; print(socket.create_connection((sys.argv[1], 22), 2).getsockname()[0])"


@pytest.fixture(scope="module")
def node(module_lab):
    [node] = module_lab.add("fabric")
    router = LabRouter(module_lab)
    router.plug(node, MAC)
    router.route([FIRST, SECOND])
    return node


def apply(node, check=True, **values):
    lab = node.lab
    play = {
        "hosts": "all",
        "gather_facts": False,
        "roles": ["htcondor_public_interface"],
        "vars": {f"htcondor_public_interface_{key}": value for key, value in values.items()},
    }
    (lab.folder / "play.yml").write_text(json.dumps([play]))
    settings = {
        "ANSIBLE_ROLES_PATH": ROLES,
        "ANSIBLE_PIPELINING": "true",
        "ANSIBLE_SSH_ARGS": f"-o UserKnownHostsFile={lab.home}/hosts -o StrictHostKeyChecking=no",
        "ANSIBLE_PYTHON_INTERPRETER": "/usr/bin/python3",
    }
    playbook = Path(sys.executable).with_name("ansible-playbook")
    login = (f"--inventory={node.address},", "--user=root", f"--private-key={lab.key}")
    return lab.run(playbook, *login, "play.yml", env=settings, check=check).stdout


def answers(node, address):
    return node.lab.run(sys.executable, "-c", DIAL, address).returncode == 0


def routing(node):
    return node.run("ip -4 -o address; ip rule; ip -4 route show table all").stdout


def source_towards_the_internet(node):
    return json.loads(node.run(f"ip -json route get {LAPTOP}").stdout)[0]["prefsrc"]


@pytest.mark.long
def test_the_address_comes_survives_a_power_cut_moves_and_goes(node):
    before = routing(node)
    assert not answers(node, FIRST)

    assert "changed=1" in apply(node, **CARD)
    wait_until(lambda: answers(node, FIRST))
    assert source_towards_the_internet(node) == node.address
    assert "changed=0" in apply(node, **CARD)

    node.kill()
    namespace = node.lab.sandbox.node_namespace(node.host.number)
    forget = "ip address flush dev eth1; ip link set eth1 down; ip rule del table 9618"
    subprocess.run(["nsenter", f"--net={namespace}", "sh", "-ec", forget], check=True)
    node.reboot()
    wait_until(lambda: answers(node, FIRST))

    # Where management is IPv6, the node has no IPv4 default route of its own.
    node.run("ip route del default dev eth0")
    assert source_towards_the_internet(node) == FIRST
    node.run(f"ip route add default via {node.site.zone.router_address}")

    node.run("ip rule del table 9618")
    assert not answers(node, FIRST), "without source routing the lab must lose the replies"
    assert "changed=1" in apply(node, **CARD)
    wait_until(lambda: answers(node, FIRST))

    apply(node, **CARD | {"address": SECOND})
    wait_until(lambda: answers(node, SECOND))
    assert FIRST not in routing(node)

    assert "changed=1" in apply(node, state="absent")
    assert routing(node) == before
    assert node.run("find /etc /usr/local -name '*htcondor-public*'").stdout == ""


@pytest.mark.long
def test_values_that_are_not_addresses_never_reach_the_script(node):
    output = apply(node, check=False, **CARD | {"mac": "$(touch /oops)"})

    assert "is not a hardware address" in output
    node.run("test ! -e /oops")
    assert node.run("find /etc /usr/local -name '*htcondor-public*'").stdout == ""
