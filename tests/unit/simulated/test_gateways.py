"""Which nodes the file names as the way to others."""

import pytest

from kiso_htcondor.inventory.gateways import declared_gateways
from tests.unit.sites.files import group, loaded, site

WORKER = {"address": "10.0.0.2", "public_address": "203.0.113.2"}


def gateways(folder, *sites):
    experiment = loaded(folder, list(sites))
    return {node.name for node in experiment.nodes if node.id in declared_gateways(experiment)}


@pytest.mark.parametrize(
    ("gateway", "is_the_worker"),
    [
        ("10.0.0.2", True),
        ("me@203.0.113.2:22", True),
        ("bastion,10.0.0.2", True),
        ("203.0.113.2,inner", True),
        ("203.0.113.2:2201", False),  # a router, which forwards that port elsewhere
        ("bastion", False),
    ],
)
def test_any_hop_counts_by_either_address(tmp_path, gateway, is_the_worker):
    machines = group("manager", address="10.0.0.1", gateway=gateway), group("execute", **WORKER)
    assert gateways(tmp_path, site("ssh", *machines)) == ({"execute-1"} if is_the_worker else set())


def test_a_node_that_is_only_its_own_gateway_is_none(tmp_path):
    worker = group("execute", **WORKER, gateway="203.0.113.2")
    assert not gateways(tmp_path, site("ssh", group("manager", address="10.0.0.1"), worker))


def test_a_private_address_of_another_site_is_another_machine(tmp_path):
    manager = group("manager", address="10.0.0.1", public_address="203.0.113.1")
    near = site("ssh", manager, group("execute", address="10.0.0.2"), gateway="near")
    far = site("ssh", group("execute", address="10.0.0.3"), gateway="far,10.0.0.2")
    assert not gateways(tmp_path, near, far)
