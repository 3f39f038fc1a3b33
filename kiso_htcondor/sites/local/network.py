"""A small Internet made of network namespaces, with no route out of it.

    node -- bridge, router with NAT -- hub -- router with NAT, bridge -- node

The hub is both the Internet and the user's laptop. Each zone's bridge lies in a namespace of its
own, so that two zones may use the same private range.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from ipaddress import IPv4Network
from pathlib import Path

from kiso_htcondor.sites.local.tools import run

# Ranges reserved for documentation, so that none of these addresses is anyone's.
LAPTOP = "198.51.100.1"
NAT_RANGE = IPv4Network("198.51.100.0/24")
FLOATING_RANGE = IPv4Network("203.0.113.0/24")
MAX_ZONES = 250

_NAMESPACES = Path("/run/netns")


@dataclass
class Floating:
    """A public address, translated one to one to a node's private address."""

    address: str
    private_address: str
    open_ports: list[int] | None = None  # TCP ports that the router lets in; None is everything


@dataclass
class Zone:
    number: int  # from 1 to MAX_ZONES
    subnet: str
    direct: bool = True  # the laptop reaches the private addresses, as over a VPN
    hairpin: bool = False  # the zone's nodes reach its own floating addresses
    partitioned: bool = False  # only the laptop gets in or out
    floating: list[Floating] = field(default_factory=list)

    @property
    def router_address(self) -> str:
        return str(IPv4Network(self.subnet)[1])

    @property
    def nat_address(self) -> str:
        """Where other zones see connections come from, unless the node has a floating address."""
        return str(NAT_RANGE[1 + self.number])

    def with_prefix(self, address: str) -> str:
        return f"{address}/{IPv4Network(self.subnet).prefixlen}"


def router_rules(zone: Zone) -> str:
    inbound, outbound, forward = [], [], []
    if zone.partitioned:
        forward.append(f'iifname "uplink" ip saddr != {LAPTOP} drop')
        forward.append(f'oifname "uplink" ip daddr != {LAPTOP} drop')
    forward.append("ct state established,related accept")
    for floating in zone.floating:
        public, private = floating.address, floating.private_address
        inbound.append(f'iifname "uplink" ip daddr {public} dnat to {private}')
        outbound.append(f'oifname "uplink" ip saddr {private} snat to {public}')
        if not zone.hairpin:
            forward.append(f'iifname "lan" ip daddr {public} drop')
        ports = floating.open_ports
        for match in [""] if ports is None else [f"tcp dport {port}" for port in ports]:
            forward.append(f"ct status dnat ip daddr {private} {match} accept")
    outbound.append(f'oifname "uplink" ip saddr {zone.subnet} snat to {zone.nat_address}')
    forward.append('iifname "lan" accept')
    if zone.direct:
        forward.append(f"ip saddr {LAPTOP} ct original ip daddr {zone.subnet} accept")
    return _ruleset(
        _chain("inbound", "type nat hook prerouting priority -100", inbound),
        _chain("outbound", "type nat hook postrouting priority 100", outbound),
        _chain("transit", "type filter hook forward priority 0; policy drop", forward),
    )


def _hub_rules() -> str:
    public = f"ip daddr {{ {NAT_RANGE}, {FLOATING_RANGE} }} accept"
    return _ruleset(_chain("transit", "type filter hook forward priority 0; policy drop", [public]))


def _chain(name: str, hook: str, rules: list[str]) -> str:
    return "\n".join([f"chain {name} {{", f"{hook};", *rules, "}"])


def _ruleset(*chains: str) -> str:
    return "\n".join(["flush ruleset", "table ip router {", *chains, "}", ""])


class Network:
    """The namespaces whose names start with `name`. Each change can be repeated safely."""

    def __init__(self, name: str, busy_lock: Path) -> None:
        self._name = name
        self._busy_lock = busy_lock
        self.hub = self._namespace("hub")

    def node_namespace(self, node: int) -> Path:
        return self._namespace(f"node{node}")

    def namespaces(self) -> list[Path]:
        return sorted(_NAMESPACES.glob(f"{self._name}-*"))

    def add_hub(self) -> None:
        self._add_namespace(self.hub)
        self._ip(self.hub, f"address replace {LAPTOP}/32 dev lo")
        self._route(self.hub, _hub_rules())

    def add_zone(self, zone: Zone) -> None:
        router, link, far_end = self._router(zone), f"zone{zone.number}", _uplink_address(zone)
        self._add_namespace(router)
        if "lan" not in self._links(router):
            # A bridge with no address of its own changes it as ports come and go.
            self._ip(router, f"link add lan address {_mac(zone, zone.router_address)} type bridge")
        if link not in self._links(self.hub):
            self._ip(self.hub, f"link add {link} type veth peer name uplink netns {router.name}")
        self._ip(
            self.hub, f"address replace {LAPTOP} peer {far_end} dev {link}", f"link set {link} up"
        )
        self._ip(
            router,
            f"address replace {zone.with_prefix(zone.router_address)} dev lan",
            f"address replace {far_end} peer {LAPTOP} dev uplink",
            "link set lan up",
            "link set uplink up",
            f"route replace default via {LAPTOP}",
        )
        self.update_zone(zone)

    def update_zone(self, zone: Zone) -> None:
        """Make the router's NAT and the hub's routes match the zone."""
        self._route(self._router(zone), router_rules(zone))
        targets = [zone.nat_address, *(floating.address for floating in zone.floating)]
        if zone.direct:
            targets.append(zone.subnet)
        self._ip(self.hub, *(f"route replace {to} via {_uplink_address(zone)}" for to in targets))

    def remove_zone(self, zone: Zone) -> None:
        self._remove_link(self.hub, f"zone{zone.number}")
        self._remove_namespace(self._router(zone))

    def plug(self, node: int, zone: Zone, address: str, card: int = 0) -> None:
        """Give the node the interface eth<card>. The first one has the default route."""
        namespace, router, port = self.node_namespace(node), self._router(zone), _port(node, card)
        self._add_namespace(namespace)
        self._ip(
            router,
            f"link add {port} type veth peer name eth{card} "
            f"address {_mac(zone, address)} netns {namespace.name}",
            f"link set {port} master lan up",
        )
        self._ip(
            namespace,
            f"address add {zone.with_prefix(address)} dev eth{card}",
            f"link set eth{card} up",
            *([f"route add default via {zone.router_address}"] if card == 0 else []),
        )

    def set_connected(self, node: int, zone: Zone, connected: bool, card: int = 0) -> None:
        """Pass or silently drop all traffic of one interface."""
        master = "master lan" if connected else "nomaster"
        self._ip(self._router(zone), f"link set {_port(node, card)} {master}")

    def remove_node(self, node: int) -> None:
        namespace = self.node_namespace(node)
        # The kernel frees a namespace's links late, and a successor needs their names now.
        for link in self._links(namespace):
            if link.startswith("eth"):
                self._remove_link(namespace, link)
        self._remove_namespace(namespace)

    def destroy(self) -> None:
        for namespace in self.namespaces():
            run("ip", "netns", "delete", namespace.name)

    def _namespace(self, part: str) -> Path:
        return _NAMESPACES / f"{self._name}-{part}"

    def _router(self, zone: Zone) -> Path:
        return self._namespace(f"zone{zone.number}")

    def _add_namespace(self, namespace: Path) -> None:
        if not namespace.exists():
            run("ip", "netns", "add", namespace.name, holding=self._busy_lock)
        self._ip(namespace, "link set lo up")

    def _remove_namespace(self, namespace: Path) -> None:
        if namespace.exists():
            run("ip", "netns", "delete", namespace.name, holding=self._busy_lock)

    def _links(self, namespace: Path) -> list[str]:
        if not namespace.exists():
            return []
        listing = run("nsenter", f"--net={namespace}", "ip", "-brief", "link")
        return [line.split()[0].partition("@")[0] for line in listing.splitlines()]

    def _remove_link(self, namespace: Path, link: str) -> None:
        if link in self._links(namespace):
            self._ip(namespace, f"link delete {link}")

    def _route(self, namespace: Path, rules: str) -> None:
        script = "nft --file - && echo 1 >/proc/sys/net/ipv4/ip_forward"
        self._inside(namespace, "sh", "-c", script, stdin=rules)

    def _ip(self, namespace: Path, *commands: str) -> None:
        self._inside(namespace, "ip", "-batch", "-", stdin="\n".join(commands) + "\n")

    def _inside(self, namespace: Path, *command: str, stdin: str) -> None:
        run("nsenter", f"--net={namespace}", *command, stdin=stdin, holding=self._busy_lock)


def _uplink_address(zone: Zone) -> str:
    return f"169.254.0.{zone.number}"


def _port(node: int, card: int) -> str:
    return f"node{node}-{card}"


def _mac(zone: Zone, address: str) -> str:
    """Follow the address, so that neighbours' ARP caches stay right when a node is replaced."""
    return ":".join(f"{int(byte):02x}" for byte in ["2", str(zone.number), *address.split(".")])
