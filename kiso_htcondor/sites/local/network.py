"""A small Internet inside the hub, a container that has no network of the engine's.

    node -- bridge -- router with NAT -- hub -- router with NAT -- bridge -- node

The hub is both the Internet and the user's laptop. Each router has a namespace of its own, and the
bridges have no address, so two zones may use the same private range.
"""

from __future__ import annotations

import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Network

from kiso_htcondor.sites.local.image import FORWARD

# Ranges reserved for documentation, so that none of these addresses is anyone's.
LAPTOP = "198.51.100.1"
NAT_RANGE = IPv4Network("198.51.100.0/24")
FLOATING_RANGE = IPv4Network("203.0.113.0/24")
MAX_ZONES = 250
# For the hub to run as ssh's ProxyCommand. Without `nodelay`, each command waits 40 ms for an ACK.
RELAY = "socat - TCP:%h:%p,nodelay"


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

    @property
    def bridge(self) -> str:
        return f"lan{self.number}"

    @property
    def router(self) -> str:
        """The name of its namespace, and of the hub's link to it."""
        return f"zone{self.number}"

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
    bridged = 'iifname "lan*" oifname "lan*" accept'  # which br_netfilter shows it
    hook = "type filter hook forward priority 0; policy drop"
    return _ruleset(_chain("transit", hook, [public, bridged]))


def _chain(name: str, hook: str, rules: list[str]) -> str:
    return "\n".join([f"chain {name} {{", f"{hook};", *rules, "}"])


def _ruleset(*chains: str) -> str:
    return "\n".join(["flush ruleset", "table ip router {", *chains, "}", ""])


def script(zones: Collection[Zone]) -> str:
    """For the hub's shell: make its network match the zones. It can be repeated safely."""
    wanted = " ".join(zone.router for zone in zones)
    return f"""\
ip -4 address show dev lo | grep -q {LAPTOP} || {{
    {_feeding(_hub_rules(), "nft --file -")}
    {_ip("", "link set lo up", f"address add {LAPTOP}/32 dev lo")}
}}
for router in $(ls /run/netns 2>/dev/null | grep ^zone); do
    case " {wanted} " in *" $router "*) continue ;; esac
    ip link delete "$router"; ip link delete "lan${{router#zone}}"; ip netns delete "$router"
done
{"".join(map(zone_script, zones))}"""


def zone_script(zone: Zone) -> str:
    """Nodes wait for the bridge, so that comes last."""
    router, far_end, port = zone.router, _uplink_address(zone), f"router{zone.number}"
    inside, mac = _inside(zone), _mac(zone, zone.router_address)
    # Linux takes up to a second to bring up a pair whose ends have the same index.
    index = 1_000_000 + 2 * zone.number
    links = _ip(
        "",
        f"link add {router} index {index} type veth peer name uplink netns {router}",
        f"link add {port} index {index + 1} type veth peer name lan address {mac} netns {router}",
        f"address add {LAPTOP} peer {far_end} dev {router}",
        f"link set {router} up",
    )
    addresses = _ip(
        inside,
        f"address add {zone.with_prefix(zone.router_address)} dev lan",
        f"address add {far_end} peer {LAPTOP} dev uplink",
        *(f"link set {link} up" for link in ("lo", "lan", "uplink")),
        f"route add default via {LAPTOP}",
    )
    bridge = _ip(
        "", f"link add {zone.bridge} up type bridge", f"link set {port} master {zone.bridge} up"
    )
    targets = [zone.nat_address, *(floating.address for floating in zone.floating)]
    targets += [zone.subnet] if zone.direct else []
    return f"""\
if ! ip link show {zone.bridge} >/dev/null 2>&1; then
    for link in {router} {port}; do ip link delete $link 2>/dev/null || true; done
    [ -e /run/netns/{router} ] || ip netns add {router}
    {links}
    {addresses}
    {inside}{FORWARD} lan uplink
    {bridge}
fi
{_feeding(router_rules(zone), f"{inside}nft --file -")}
{_ip("", *(f"route replace {target} via {far_end}" for target in targets))}
"""


def cable(node: int, zone: Zone, address: str, card: int = 0) -> dict[str, str]:
    """What a node needs to know to plug itself in, as `boot.sh` calls it."""
    return {
        "PORT": f"node{node}-{card}",
        "BRIDGE": zone.bridge,
        "MAC": _mac(zone, address),
        "ADDRESS": zone.with_prefix(address),
        "ROUTER": zone.router_address,
    }


def await_sshd(places: Mapping[int, tuple[Zone, str]], seconds: int) -> str:
    """For the hub's shell: print the number of each node that listens within that time.

    A call before its cable is in would wait a second for ARP's next try.
    """
    waits = (
        f"timeout {seconds} sh -c 'until grep -qs 1 /sys/class/net/node{number}-0/carrier; do "
        f"sleep 0.1; done; {_inside(zone)}socat -u /dev/null "
        f"TCP:{address}:22,connect-timeout=1,forever,interval=0.03 && echo {number}' &\n"
        for number, (zone, address) in places.items()
    )
    return f"{''.join(waits)}wait\n"


def _inside(zone: Zone) -> str:
    return f"nsenter --net=/run/netns/{zone.router} "


def _ip(inside: str, *commands: str) -> str:
    return _feeding("\n".join(commands), f"{inside}ip -batch -")


def _feeding(text: str, command: str) -> str:
    return f"printf '%s\\n' {shlex.quote(text)} | {command}"


def _uplink_address(zone: Zone) -> str:
    return f"169.254.0.{zone.number}"


def _mac(zone: Zone, address: str) -> str:
    """Follow the address, so that neighbours' ARP caches stay right when a node is replaced."""
    return ":".join(f"{int(byte):02x}" for byte in ["2", str(zone.number), *address.split(".")])
