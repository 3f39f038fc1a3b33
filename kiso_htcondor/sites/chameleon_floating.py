"""Floating addresses, which Chameleon and Chameleon Edge both lend through Neutron."""

from __future__ import annotations

import hashlib
import json
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.model.experiment import Node
from kiso_htcondor.remote.chameleon_api import ApiError, sign_in
from kiso_htcondor.sites.base import PublicAddress

Resource = dict[str, Any]

ACTIVATION_SECONDS = 30.0
POLL_SECONDS = 1.0


class FloatingSite(ABC):
    """An address of ours has the description `TAG on PORT`, set by the call that allocates it.

    The port is there because Kiso takes any idle address of the project for its SSH gateway.
    One that has moved to another port is someone else's for as long as it stays there.
    Blazar tags the addresses that a lease has reserved, and takes them back when it ends.
    """

    default_lease: str  # EnOSlib's

    def __init__(self, rc_file: Path, experiment_name: str, nodes: Sequence[Node]) -> None:
        self._cloud = sign_in(rc_file)
        self._gateways = {node.settings.get("gateway") for node in nodes}
        self._lease = nodes[0].settings.get("lease_name") or self.default_lease
        owner = [self._cloud.user_id, experiment_name, nodes[0].settings.get("lease_name")]
        # Addresses outlive releases of this package, so the tag's recipe must never change.
        self._tag = "kiso-htcondor-" + hashlib.sha256(json.dumps(owner).encode()).hexdigest()[:16]

    @abstractmethod
    def _network_port(self, node: Node) -> Resource | None:
        """Return the node's Neutron port, or None when the node is gone."""

    @abstractmethod
    def _admit(self, node: Node, network_port: Resource, port: int, progress: Progress) -> None:
        """See that the testbed lets outsiders connect to `port`."""

    def lease_end(self) -> datetime:
        """Ended leases stay listed, and a project's members may have used the same name."""
        leases = self._leases()
        leases = [each for each in leases if each.get("user_id") == self._cloud.user_id] or leases
        begun = [each for each in leases if each["status"] not in ("PENDING", "ERROR")]
        if not begun:
            raise StepError(
                f"{self._cloud.region} has no lease {self._lease} that has begun",
                "Run `kiso up` again.",
                code="lease_ended",
            )
        running = [_end(each) for each in begun if each["status"] != "TERMINATED"]
        return min(running) if running else max(map(_end, begun))

    def find(self, node: Node) -> PublicAddress | None:
        network_port = self._network_port(node)
        attached = network_port and _attached_to(network_port, self._list())
        return self._describe(attached) if attached else None

    def attach(self, node: Node, port: int, progress: Progress) -> PublicAddress:
        network_port = self._network_port(node)
        if network_port is None:
            raise StepError(
                f"{self._cloud.region} no longer has this node on a network",
                "Its lease may have ended. Run `kiso up` again.",
                code="machine_missing",
            )
        self._admit(node, network_port, port, progress)
        addresses = self._list()
        floating = _attached_to(network_port, addresses)
        if floating is None:
            progress.step(node.name, f"getting a public address from {self._cloud.region}")
            floating = self._await(self._bind(network_port, addresses))
        if floating["status"] == "ERROR":
            raise StepError(
                f"{self._cloud.region} failed to route {floating['floating_ip_address']}",
                "Release that floating IP in the dashboard, and run `kiso-htcondor up` again.",
                code="site_failed",
            )
        return self._describe(floating)

    def release(self, progress: Progress) -> list[str]:
        released = []
        for floating in filter(self._is_tagged, self._list()):
            address = floating["floating_ip_address"]
            if not self._is_ours(floating):
                progress.warn(f"{address} is kept: it now serves another machine, or as a gateway")
                continue
            try:
                with self._cloud.asking(f"release {address}"):
                    if _is_reserved(floating):
                        self._update(floating, {"port_id": None, "description": ""})
                        progress.note(f"{address} is detached, and stays with its lease")
                        continue
                    self._cloud.neutron.delete_floatingip(floating["id"])
            except ApiError as error:
                if error.status != 404:
                    raise
            released.append(address)
        return released

    def _list(self) -> list[Resource]:
        with self._cloud.asking("list floating IPs"):
            reply = self._cloud.neutron.list_floatingips(project_id=self._cloud.project_id)
        return list(reply["floatingips"])

    def _bind(self, network_port: Resource, addresses: list[Resource]) -> Resource:
        """Allocate, tag and attach in one call, so that no crash can leave an address untagged."""
        wanted = {"port_id": network_port["id"], "description": self._mark(network_port["id"])}
        idle = [address for address in addresses if not address["port_id"]]
        usable = [*self._in_our_lease(idle), *filter(self._is_tagged, idle)]
        with self._cloud.asking("get a floating IP"):
            if usable:
                return self._update(usable[0], wanted)
            wanted["floating_network_id"] = self._public_network()
            return dict(self._cloud.neutron.create_floatingip({"floatingip": wanted})["floatingip"])

    def _update(self, floating: Resource, fields: Resource) -> Resource:
        # With the revision, Neutron refuses if someone took the address meanwhile.
        reply = self._cloud.neutron.update_floatingip(
            floating["id"], {"floatingip": fields}, revision_number=floating.get("revision_number")
        )
        return dict(reply["floatingip"])

    def _in_our_lease(self, addresses: list[Resource]) -> list[Resource]:
        """The project's other leases are other people's."""
        reserved = list(filter(_is_reserved, addresses))
        if not reserved:
            return []
        tags = {
            f"reservation:{reservation['id']}"
            for lease in self._leases()
            for reservation in lease["reservations"]
        }
        return [address for address in reserved if tags.intersection(address["tags"])]

    def _leases(self) -> list[Resource]:
        with self._cloud.asking(f"read the lease {self._lease}"):
            leases = self._cloud.blazar.get("/leases").json()["leases"]
        return [lease for lease in leases if lease["name"] == self._lease]

    def _public_network(self) -> str:
        networks = self._cloud.neutron.list_networks(**{"router:external": True})["networks"]
        candidates = [network for network in networks if network["name"] == "public"] or networks
        if len(candidates) != 1:
            raise StepError(
                f"{self._cloud.region} shows no external network named `public`",
                "Attach a floating IP to this node in the dashboard, and run `kiso-htcondor up` "
                "again.",
                "external networks: " + (", ".join(n["name"] for n in networks) or "none"),
                code="no_public_address",
            )
        return str(candidates[0]["id"])

    def _await(self, floating: Resource) -> Resource:
        """Wait for a verdict, but not for ever: the engine tests the address in any case."""
        deadline = time.monotonic() + ACTIVATION_SECONDS
        while floating["status"] == "DOWN" and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            with self._cloud.asking("read a floating IP"):
                floating = self._cloud.neutron.show_floatingip(floating["id"])["floatingip"]
        return floating

    def _mark(self, port_id: str) -> str:
        return f"{self._tag} on {port_id}"

    def _is_tagged(self, floating: Resource) -> bool:
        return (floating.get("description") or "").startswith(self._mark(""))

    def _is_ours(self, floating: Resource) -> bool:
        if not floating["port_id"]:
            return self._is_tagged(floating)
        return (
            floating.get("description") == self._mark(floating["port_id"])
            and floating["floating_ip_address"] not in self._gateways
        )

    def _describe(self, floating: Resource) -> PublicAddress:
        address = floating["floating_ip_address"]
        if _is_reserved(floating):
            return PublicAddress(address, reserved=self._is_ours(floating))
        return PublicAddress(address, ours=self._is_ours(floating))


def _end(lease: Resource) -> datetime:
    """Blazar's times are in UTC, and do not say so."""
    return datetime.fromisoformat(lease["end_date"]).replace(tzinfo=timezone.utc)


def _is_reserved(floating: Resource) -> bool:
    return "blazar" in floating.get("tags", ())


def _attached_to(network_port: Resource, addresses: list[Resource]) -> Resource | None:
    return next((a for a in addresses if a["port_id"] == network_port["id"]), None)
