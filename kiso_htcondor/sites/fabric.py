"""FABRIC's public addresses, each on an extra network card.

Every node gets a FABNetv4Ext network of its own. FABRIC keeps one unlabelled list of addresses
per network and replaces it whole, so on a shared one nothing says which address is whose.
"""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable, Sequence
from datetime import datetime, timezone
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import Any, TypeVar

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.model.experiment import Node
from kiso_htcondor.sites.base import PublicAddress, PublicInterface
from kiso_htcondor.sites.fabric_api import Fabric, refusal

REREADS = 5  # just after a change, FABRIC may still answer with the slice as it was
POLL_SECONDS = 2.0

Outcome = TypeVar("Outcome")


class FabricSite:
    def __init__(self, rc_file: Path, experiment_name: str, nodes: Sequence[Node]) -> None:
        self._fabric = Fabric(rc_file)
        settings = nodes[0].settings
        self._slice_name = settings.get("slice") or settings.get("name_prefix") or "fabric"
        # A slice is one user's. The tag names our cards and networks, so it must never change.
        self._tag = "htcondor-" + hashlib.sha256(experiment_name.encode()).hexdigest()[:8]

    def lease_end(self) -> datetime:
        with self._fabric.asking("read the slice's lease"):
            if fabric_slice := self._fabric.slice(self._slice_name):
                end = datetime.strptime(fabric_slice.get_lease_end(), "%Y-%m-%d %H:%M:%S %z")
                return end.astimezone(timezone.utc)
        raise StepError(
            f"you have no FABRIC slice {self._slice_name}, so it may have ended",
            "Run `kiso up` again.",
            code="lease_ended",
        )

    def find(self, node: Node) -> PublicAddress | None:
        with self._fabric.asking("read the slice"):
            fabric_slice = self._fabric.slice(self._slice_name)
            return self._attached(fabric_slice, node) if fabric_slice else None

    def attach(self, node: Node, port: int, progress: Progress) -> PublicAddress:
        """FABRIC filters no ports outside the node, so there is none to open."""
        with self._fabric.asking("get a public address"):
            fabric_slice = self._slice_with(node)
            if attached := self._attached(fabric_slice, node):
                return attached
            self._fabric.require_permission()
            if self._own_network(fabric_slice, node) is None:
                progress.step(node.name, "adding a public network card; FABRIC takes minutes")
                self._add_card(fabric_slice, node)
            network = self._confirm("add a public network", lambda s: self._routed_network(s, node))
            if not network.get_public_ips():
                progress.step(node.name, "getting a public address; FABRIC takes minutes")
                # Only a wish: FABRIC swaps an address that is taken for a free one.
                network.make_ip_publicly_routable(ipv4=[str(network.get_available_ips(1)[0])])
                self._fabric.submit(network.get_slice())
            return self._confirm("get a public address", lambda s: self._attached(s, node))

    def release(self, progress: Progress) -> list[str]:
        with self._fabric.asking("change the slice"):
            fabric_slice = self._fabric.slice(self._slice_name, settled=True)
            if fabric_slice is None:
                return []  # its addresses went with it
            networks = [n for n in fabric_slice.get_networks() if self._is_ours(n)]
            cards = [card for vm in fabric_slice.get_nodes() for card in self._own_cards(vm)]
            if not networks and not cards:
                return []
            progress.note(f"releasing public addresses in slice {self._slice_name}")
            released = [str(ip) for network in networks for ip in network.get_public_ips() or []]
            # Networks first: fablib logs in to a node to take a card off its network.
            for network in networks:
                network.delete()
            fabric_slice.get_networks()  # makes it forget them
            for card in cards:
                card.delete()
            self._fabric.submit(fabric_slice)
            self._confirm(
                "remove a network", lambda s: not any(map(self._is_ours, s.get_networks()))
            )
            return released

    def _slice_with(self, node: Node) -> Any:
        fabric_slice = self._fabric.slice(self._slice_name, settled=True)
        name = node.settings["name"]
        if fabric_slice is None or name not in [vm.get_name() for vm in fabric_slice.get_nodes()]:
            raise StepError(
                f"you have no FABRIC slice {self._slice_name} with a node {name}",
                "Its lease may have ended. Run `kiso up` again.",
                code="machine_missing",
            )
        return fabric_slice

    def _add_card(self, fabric_slice: Any, node: Node) -> None:
        vm = fabric_slice.get_node(node.settings["name"])
        cards = self._own_cards(vm) or [vm.add_component(model="NIC_Basic", name=self._tag)]
        fabric_slice.add_l3network(
            name=self._network_name(node), interfaces=cards[0].get_interfaces()[:1], type="IPv4Ext"
        )
        self._fabric.submit(fabric_slice)

    def _confirm(self, to: str, look: Callable[[Any], Outcome | None]) -> Outcome:
        """Wait for a change to show, since fablib can return normally from one that failed."""
        slivers = []
        for _ in range(REREADS):
            if fabric_slice := self._fabric.slice(self._slice_name, settled=True):
                if outcome := look(fabric_slice):
                    return outcome
                slivers = fabric_slice.get_slivers()
            time.sleep(POLL_SECONDS)
        raise refusal(to, "\n".join(sliver.notice for sliver in slivers if sliver.notice))

    def _routed_network(self, fabric_slice: Any, node: Node) -> Any:
        network = self._own_network(fabric_slice, node)
        return network if network and _route(network) else None

    def _attached(self, fabric_slice: Any, node: Node) -> PublicAddress | None:
        networks = [n for n in fabric_slice.get_networks() if str(n.get_type()) == "FABNetv4Ext"]
        for network in sorted(networks, key=self._is_ours, reverse=True):
            interfaces = network.get_interfaces()
            own = [i for i in interfaces if i.get_node().get_name() == node.settings["name"]]
            addresses = [str(address) for address in network.get_public_ips() or []]
            if own and node.address in addresses and not self._is_ours(network):
                return PublicAddress(str(node.address))  # declared in the file, set up by Kiso
            if own and len(interfaces) == len(addresses) == 1:
                route, mac = _route(network), own[0].get_mac()
                if route and mac:
                    card = PublicInterface(mac.lower(), *route)
                    return PublicAddress(addresses[0], card, ours=self._is_ours(network))
        return None

    def _network_name(self, node: Node) -> str:
        return f"{self._tag}-{node.settings['name']}"

    def _own_network(self, fabric_slice: Any, node: Node) -> Any:
        name = self._network_name(node)
        return next((n for n in fabric_slice.get_networks() if n.get_name() == name), None)

    def _own_cards(self, vm: Any) -> list[Any]:
        names = (self._tag, f"{vm.get_name()}-{self._tag}")
        return [card for card in vm.get_components(refresh=True) if card.get_name() in names]

    def _is_ours(self, network: Any) -> bool:
        return bool(network.get_name().startswith(f"{self._tag}-"))


def _route(network: Any) -> tuple[int, str] | None:
    """Return the prefix length and the gateway, once FABRIC has chosen them."""
    # Until it is told so, fablib answers with placeholders. This changes only its own copy.
    network.set_instantiated(True)
    subnet, gateway = network.get_subnet(), network.get_gateway()
    if isinstance(subnet, IPv4Network) and isinstance(gateway, IPv4Address):
        return subnet.prefixlen, str(gateway)
    return None
