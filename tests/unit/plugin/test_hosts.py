import copy
import json
from pathlib import Path

import pytest
import yaml

from kiso_htcondor.base.errors import PoolError
from kiso_htcondor.load import load
from kiso_htcondor.model.login import EdgeLogin
from kiso_htcondor.plugin import hosts
from tests.stand_ins import kiso_hosts
from tests.stand_ins.kiso_hosts import environment, fabric_network, host, network, vagrant_host

pytestmark = pytest.mark.kiso


def nodes_for(path, *labelled):
    given = hosts.gather(environment(*labelled)["labels"])
    return list(hosts.as_nodes(given, load(path)).values())


def write_sites(path, *sites):
    entries = [{"kind": "personal", "labels": ["node"]}]
    path.write_text(yaml.safe_dump({"sites": list(sites), "deployment": {"htcondor": entries}}))


def site(kind, region, machine=None, networks=(), **keys):
    rc_file = Path(f"{region}.sh")
    rc_file.write_text(f"export OS_REGION_NAME={region}\n")
    resources = {"machines": [{"labels": ["node"], **(machine or {})}], "networks": list(networks)}
    return {"kind": kind, "rc_file": str(rc_file), "resources": resources, **keys}


def test_a_vagrant_host_keeps_its_login_and_all_its_labels(experiment_file):
    given = vagrant_host("enos-0", "192.168.56.245")
    given.extra["ansible_become_password"] = "hunter2"
    [node] = nodes_for(experiment_file, (given, ["manager"]), (copy.deepcopy(given), ["submit"]))
    login = node.login
    assert (login.host, login.user, login.port) == ("127.0.0.1", "vagrant", 2222)
    assert (login.key, login.use_ssh_config) == (given.keyfile, True)
    assert {"manager", "submit", "vagrant", "kiso.submit.1"} <= set(node.labels)
    assert "hunter2" not in json.dumps(node.settings)


def test_virtualboxs_address_is_not_taken_though_the_network_covers_it(experiment_file):
    wide = network("10.0.0.0/16")
    given = host("enos-0", "vagrant", {"10.0.2.15": wide, "10.0.255.245": wide})
    [node] = nodes_for(experiment_file, (given, ["execute"]))
    assert node.address == "10.0.255.245"


def test_a_vagrant_pool_without_a_network_is_refused(experiment_file):
    with pytest.raises(PoolError, match="enos-0: the machine has no address on a network"):
        nodes_for(experiment_file, (host("enos-0", "vagrant", {"10.0.2.15": None}), ["execute"]))


def test_a_host_that_the_file_does_not_name_is_refused(experiment_file):
    with pytest.raises(PoolError, match="enos-7: Kiso has this machine"):
        nodes_for(experiment_file, (vagrant_host("enos-7", "192.168.56.9"), ["stranger"]))


def test_chameleon_sites_may_share_names_and_addresses(experiment_file):
    write_sites(experiment_file, site("chameleon", "CHI@UC"), site("chameleon", "CHI@TACC"))
    labelled = []
    for region in ("CHI@TACC", "CHI@UC"):
        extra = {"rc_file": str(Path(f"{region}.sh").resolve()), "gateway": "203.0.113.5"}
        addresses = {"10.52.0.7": network("10.52.0.0/24")}
        login = {"address": "10.52.0.7", "user": "cc", "extra": extra | {"gateway_user": "hop"}}
        labelled.append((host("enos--0", "chameleon", addresses, site=region, **login), ["node"]))

    tacc, uc = nodes_for(experiment_file, *labelled)

    assert (tacc.name, tacc.site, tacc.zone) == (
        "enos--0-chi-tacc",
        "chameleon-2",
        "chameleon-chi-tacc",
    )
    assert (uc.name, uc.site, uc.zone) == ("enos--0-chi-uc", "chameleon", "chameleon-chi-uc")
    assert tacc.id != uc.id
    assert tacc.login.host_key_alias != uc.login.host_key_alias
    assert (uc.address, uc.public_address) == ("10.52.0.7", None)
    assert uc.login.gateway == "hop@203.0.113.5"
    assert (uc.settings["alias"], uc.settings["gateway"]) == ("enos--0", "203.0.113.5")


@pytest.mark.parametrize("with_file", [True, False])
def test_a_fabric_host_has_its_fabnet_address_and_its_bastion(experiment_file, with_file):
    networks = [{"labels": ["net"], "kind": kind} for kind in ("FABNetv4Ext", "FABNetv4")]
    write_sites(experiment_file, site("fabric", "fabric", networks=networks))
    addresses = {
        "10.20.4.136": None,
        "10.134.142.2": fabric_network("FABNetv4", "10.134.142.0/24"),
        "203.0.113.9": fabric_network("FABNetv4Ext", "203.0.113.0/24"),
    }
    extra = {
        "ansible_ssh_common_args": f'-o Port=22 -o ProxyCommand="{kiso_hosts.FABRIC_PROXY}" ',
        "kiso_preferred_ip": "203.0.113.9",
        "is_kiso_preferred_ip_private": False,
        "slice": "mine",
    }
    given = host("fabric-sUCSD-m1-n1", "fabric", addresses, site="UCSD", extra=extra)

    if with_file:
        [node] = nodes_for(experiment_file, (given, ["node"]))
        assert (node.address, node.public_address) == ("10.134.142.2", "203.0.113.9")
        assert node.login.proxy_command == kiso_hosts.FABRIC_PROXY
        assert node.settings["slice"] == "mine"
    else:
        [node] = hosts.undeclared(hosts.gather({"node": [given]}), experiment_file)
    assert node.zone == "fabric"


@pytest.mark.parametrize("reused", [False, True])
def test_a_slice_at_several_locations_has_the_same_addresses_when_reused(experiment_file, reused):
    subnets = {"UCSD": "10.134.142", "STAR": "10.129.130", "TACC": "10.130.3"}
    fabric = site("fabric", "fabric")
    fabric["resources"] = {
        "machines": [{"labels": ["node"], "site": at} for at in subnets],
        "networks": [{"labels": ["net"], "kind": "FABNetv4", "site": at} for at in subnets],
    }
    write_sites(experiment_file, fabric)
    networks = [
        fabric_network("FABNetv4", None if reused else f"{subnet}.0/24", at)
        for at, subnet in subnets.items()
    ]
    given = []
    for at, subnet in subnets.items():
        card = {"device": "eth1", "type": "ether"}
        card["ipv4"] = {"address": f"{subnet}.2", "netmask": "255.255.255.0"}
        facts = {"ansible_interfaces": ["eth1"], "ansible_eth1": card}
        machine = host(f"fabric-s{at}-m1-n1", "fabric", {}, site=at)
        given.append(machine.sync_from_ansible({"net": networks}, facts))

    nodes = nodes_for(experiment_file, *[(machine, ["node"]) for machine in given])
    without_file = hosts.undeclared(hosts.gather({"node": given}), experiment_file)

    assert {n.settings["site"]: n.address for n in nodes} == {
        at: f"{subnet}.2" for at, subnet in subnets.items()
    }
    assert {node.zone for node in [*nodes, *without_file]} == {"fabric"}


def test_an_edge_container_is_named_after_its_uuid(experiment_file):
    machine = {
        "machine_name": "raspberrypi4-64",
        "container": {"name": "a", "image": "rockylinux:9"},
    }
    write_sites(experiment_file, site("chameleon-edge", "CHI@Edge", machine))
    uuid = "0f3a9c1e-1111-4222-8333-444455556666"
    [node] = nodes_for(
        experiment_file, (kiso_hosts.container(uuid, "192.168.70.3", "CHI@Edge.sh"), ["node"])
    )
    assert (node.name, node.address, node.settings["uuid"]) == (
        "edge-0f3a9c1e",
        "192.168.70.3",
        uuid,
    )
    assert node.login == EdgeLogin(uuid, str(Path("CHI@Edge.sh").resolve()))
