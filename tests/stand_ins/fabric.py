"""FABRIC's orchestrator, behind the real fablib.

Only the class that makes fablib's HTTP calls is replaced, by its autospec. Slices, nodes, cards
and networks are fablib's own objects over real topology graphs, with all their caching.
"""

import itertools
import uuid
from ipaddress import IPv4Network
from unittest.mock import create_autospec

from fabrictestbed.external_api.credmgr_client import CredmgrClient
from fabrictestbed.external_api.orchestrator_client import (
    OrchestratorHTTPError,
    SliceDTO,
    SliverDTO,
)
from fabrictestbed.fabric_manager_v2 import FabricManagerV2
from fabrictestbed_extensions.fablib import fablib
from fim.slivers.capacities_labels import Labels, ReservationInfo
from fim.user import ComponentModelType, ServiceType
from fim.user.topology import ExperimentTopology

PROJECT = "project"


class Orchestrator:
    """One slice, and one public subnet that other slices share."""

    def __init__(self, patch, router, subnet, slice_name="fabric"):
        self.router, self.subnet, self.slice_name = router, IPv4Network(subnet), slice_name
        self.permissions = ["Net.FABNetv4Ext"]
        self.taken = set()  # by other slices
        self.state = "StableOK"
        self.lease_end = "2999-01-01 00:00:00 +0000"
        self.reads_until_done = 0  # how long a change takes
        self.stale_reads = 0  # how long the old topology is still served after that
        self.sliver_failure = None  # accept changes, then fail them with this notice
        self.modifications = 0
        self._machines, self._macs, self._plugged = {}, itertools.count(1), set()
        self._reads, self._old_model = 0, None
        self._model = None
        self._first_topology = ExperimentTopology()

        client_class = create_autospec(FabricManagerV2)
        self.client = client = client_class.return_value
        client.get_project_id.return_value = PROJECT
        client.list_slices.side_effect = self._list_slices
        client.list_slivers.side_effect = self._list_slivers
        client.modify_slice.side_effect = self._modify
        client.accept_modify.side_effect = self._accept
        client.credmgr = create_autospec(CredmgrClient, instance=True)
        client.credmgr.validate.side_effect = lambda **_: {
            "token": {"projects": [{"uuid": PROJECT, "tags": self.permissions}]}
        }
        self.is_reachable = create_autospec(fablib.Utils.is_reachable, return_value=True)
        patch.setattr(fablib, "FabricManagerV2", client_class)
        patch.setattr(fablib.Utils, "is_reachable", self.is_reachable)
        # fablib would download this list.
        patch.setattr(fablib.Config, "get_os_images", staticmethod(dict))
        # fablib would log to a folder in /tmp that all users share.
        patch.setattr(fablib.FablibManager, "setup_logging", lambda _: None)

    def write_rc_file(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        token = path.with_name("id_token.json")
        token.write_text("{}")
        hosts = ("ORCHESTRATOR", "CREDMGR", "CORE_API", "AM", "CEPH_MGR", "BASTION")
        values = {f"{host}_HOST": "127.0.0.1:9" for host in hosts}
        values |= {"PROJECT_ID": PROJECT, "TOKEN_LOCATION": token, "BASTION_USERNAME": "alice"}
        path.write_text("".join(f"export FABRIC_{k}={v}\n" for k, v in values.items()))
        return path

    def add_node(self, name, machine=None):
        self._machines[name] = machine or name
        self._first_topology.add_node(name=name, site="STAR")
        self._commit(self._first_topology)

    def add_public_network(self, name, nodes, addresses):
        """As Kiso does, for a FABNetv4Ext network in the file."""
        topology = self._first_topology
        model = ComponentModelType.SharedNIC_ConnectX_6
        cards = [
            topology.nodes[node].add_component(name=f"{node}-{name}", model_type=model)
            for node in nodes
        ]
        topology.add_network_service(
            name=name,
            nstype=ServiceType.FABNetv4Ext,
            interfaces=[card.interface_list[0] for card in cards],
            labels=Labels(ipv4=addresses),
        )
        self._commit(topology)

    def networks(self):
        return {network.name: _addresses(network) for network in _public(_load(self._model))}

    def _list_slices(self, *, name=None, exclude_states=None, **_):
        if name not in (None, self.slice_name) or self.state in (exclude_states or []):
            return []
        self._reads += 1
        if self.state == "Modifying" and self._reads > self.reads_until_done:
            self.state = "ModifyError" if self.sliver_failure else "ModifyOK"
        stale = self._old_model and self._reads <= self.reads_until_done + self.stale_reads
        model = self._old_model if stale else self._model
        return [
            SliceDTO("slice-id", self.slice_name, self.state, model, lease_end_time=self.lease_end)
        ]

    def _list_slivers(self, **_):
        gateway = {"ipv4": str(self.subnet[1]), "ipv4_subnet": str(self.subnet)}
        slivers = [
            SliverDTO(
                network.reservation_info.reservation_id,
                "slice-id",
                sliver={"Type": "FABNetv4Ext"},
                site="STAR",
                gateway=gateway,
            )
            for network in _public(_load(self._model))
        ]
        if self.sliver_failure and self.modifications:
            slivers.append(SliverDTO("failed", "slice-id", notice=self.sliver_failure))
        return slivers

    def _modify(self, *, slice_id, graph_model):
        if not self.state.startswith("Stable"):
            raise _refusal(500, f"Unable to modify Slice# {slice_id} that is not yet stable")
        topology = _load(graph_model)
        if _public(topology) and "Net.FABNetv4Ext" not in self.permissions:
            raise _refusal(500, "Policy Violation: Your project is lacking Net.FABNetv4Ext tag")
        self._grant_addresses(topology)
        self.modifications += 1
        self.state, self._reads, self._old_model = "Modifying", 0, self._model
        if not self.sliver_failure:
            self._commit(topology)
        return []

    def _accept(self, *, slice_id):
        self.state = "StableOK"
        return {}

    def _grant_addresses(self, topology):
        before = self.networks()
        for network in _public(topology):
            wished = _addresses(network)
            if wished == before.get(network.name, []):
                continue
            others = self.taken.union(*(a for name, a in before.items() if name != network.name))
            free = [a for a in map(str, list(self.subnet.hosts())[1:]) if a not in others]
            if len(free) < len(wished):
                raise _refusal(500, "No available v4 Public IPs")
            kept = [address for address in wished if address in free]
            swapped = [address for address in free if address not in kept]
            network.set_properties(labels=Labels(ipv4=(kept + swapped)[: len(wished)]))

    def _commit(self, topology):
        cards = {}
        for element in [*topology.nodes.values(), *_public(topology)]:
            if not element.reservation_info:
                reservation = ReservationInfo(reservation_id=str(uuid.uuid4()))
                element.set_properties(reservation_info=reservation)
        for node in topology.nodes.values():
            for interface in node.interface_list:
                if not interface.get_property("label_allocations"):
                    mac = f"02:FA:B0:00:00:{next(self._macs):02X}"
                    interface.set_properties(label_allocations=Labels(mac=mac))
                mac = interface.get_property("label_allocations").mac.lower()
                cards[mac] = self._machines[node.name]
        for mac in self._plugged - cards.keys():
            self.router.unplug(mac)
        for mac in cards.keys() - self._plugged:
            self.router.plug(cards[mac], mac)
        self._plugged, self._model = set(cards), topology.serialize()
        self.router.route([a for network in _public(topology) for a in _addresses(network)])


def _load(model):
    # Graphs with one id share their storage, so fablib's unsent changes would show here.
    topology = ExperimentTopology()
    topology.load(graph_string=model, new_graph_id=str(uuid.uuid4()))
    return topology


def _public(topology):
    return [n for n in topology.network_services.values() if n.type == ServiceType.FABNetv4Ext]


def _addresses(network):
    return list(network.labels.ipv4 or []) if network.labels else []


def _refusal(status, text):
    return OrchestratorHTTPError(status, "HTTP request failed", text)
