"""Which zone and address each rehearsed node has. They stay the same while the file changes."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Network

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.model.experiment import Node
from kiso_htcondor.model.identity import Identity
from kiso_htcondor.model.migrations import in_numbered_order, inferred_identity
from kiso_htcondor.sites.identity import as_declared, recognise, traits_of
from kiso_htcondor.sites.local.network import FLOATING_RANGE, MAX_ZONES, Floating, Zone
from kiso_htcondor.sites.local.sandbox import Host

_MAX_NODES = 240
_FIRST_ADDRESS = 10


@dataclass(frozen=True)
class Seat:
    zone: str
    number: int


@dataclass
class Layout:
    zones: dict[str, Zone]  # by Node.zone
    seats: dict[str, Seat]  # by Node.id
    identities: list[Identity] = field(default_factory=list)
    memory_mb: int | None = None  # that the engine can give a node

    def recognise(self, nodes: Sequence[Node]) -> list[Node]:
        described = {identity.id for identity in self.identities}
        inferred = in_numbered_order(
            inferred_identity(node_id, traits_of({"zone": seat.zone}))
            for node_id, seat in self.seats.items()
            if node_id not in described
        )
        return recognise(nodes, [*self.identities, *inferred])

    def describe(self, nodes: Sequence[Node]) -> None:
        """Record the file's recognised nodes, before those that have left it and still run."""
        leaving = self.seats.keys() - {node.id for node in nodes}
        kept = [identity for identity in self.identities if identity.id in leaving]
        self.identities = [*map(as_declared, nodes), *kept]

    def name_of(self, node_id: str) -> str:
        return next((i.name for i in self.identities if i.id == node_id and i.name), node_id)

    def host(self, node: Node) -> Host | None:
        seat = self.seats.get(node.id)
        if seat is None or seat.zone != node.zone:
            return None
        return Host(seat.number, hostname(node.name), self.zones[seat.zone], self.address(seat))

    def address(self, seat: Seat) -> str:
        return str(IPv4Network(self.zones[seat.zone].subnet)[_FIRST_ADDRESS + seat.number])

    def place(self, node: Node) -> Host:
        """Return the node's host, giving it a seat unless it has one in its zone."""
        if host := self.host(node):
            return host
        if node.zone not in self.zones:
            taken = [zone.number for zone in self.zones.values()]
            number = _first_free(range(1, MAX_ZONES + 1), taken, "zones")
            self.zones[node.zone] = Zone(number, f"10.213.{number}.0/24")
        self.unseat(node.id)
        taken = [seat.number for seat in self.seats.values()]
        self.seats[node.id] = Seat(node.zone, _first_free(range(1, _MAX_NODES + 1), taken, "nodes"))
        return self.place(node)

    def unseat(self, node_id: str) -> None:
        if seat := self.seats.pop(node_id, None):
            zone, address = self.zones[seat.zone], self.address(seat)
            zone.floating = [item for item in zone.floating if item.private_address != address]

    def forget(self, node_id: str) -> None:
        self.unseat(node_id)
        self.identities = [identity for identity in self.identities if identity.id != node_id]

    def floating(self, node: Node) -> Floating | None:
        if host := self.host(node):
            for floating in host.zone.floating:
                if floating.private_address == host.address:
                    return floating
        return None

    def attach(self, node: Node, port: int) -> None:
        floating = self.floating(node)
        if floating is None:
            host = self.place(node)
            floating = Floating(str(FLOATING_RANGE[_FIRST_ADDRESS + host.number]), host.address)
            host.zone.floating.append(floating)
        floating.open_ports = [port]


def hostname(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower())[:63].strip("-") or "node"


def _first_free(candidates: range, taken: Collection[int], what: str) -> int:
    for candidate in candidates:
        if candidate not in taken:
            return candidate
    raise StepError(
        f"a rehearsal has room for {len(taken)} {what}",
        f"Rehearse a file with fewer {what}.",
        code="site_failed",
    )
