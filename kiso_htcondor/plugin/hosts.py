"""Kiso's hosts and Edge containers, as our nodes."""

from __future__ import annotations

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import Any

from kiso_htcondor.base.errors import Finding, Place, PoolError
from kiso_htcondor.load import zone_of
from kiso_htcondor.load.names import slug
from kiso_htcondor.load.schema import RUNTIMES
from kiso_htcondor.load.text import expand_home
from kiso_htcondor.model.experiment import Experiment, Node
from kiso_htcondor.model.login import EdgeLogin, Login, SshLogin
from kiso_htcondor.plan.digests import script_digest
from kiso_htcondor.plan.scripts import KISO_RAN
from kiso_htcondor.sites.kiso_record import ID_PREFIX, known_hosts_file

# Other plugins may put anything in `extra`, so only these keys are stored.
_KEPT = ("gateway", "management_ip", "name", "rc_file", "site", "slice", "slice_id")
_VIRTUALBOX_NAT = ip_address("10.0.2.15")  # the first address of every VirtualBox machine


class KisoHost:
    def __init__(self, host: Any) -> None:
        self.host = host
        self.labels: set[str] = set()
        self.extra: Mapping[str, Any] = host.extra
        self.testbed = str(host.extra["kind"])
        self.uuid: str | None = getattr(host, "uuid", None)
        self.name = f"edge-{self.uuid[:8]}" if self.uuid else str(host.alias)
        self.rc_file = _absolute(host.extra.get("rc_file") or getattr(host, "rc_file", ""))

    @property
    def addresses(self) -> list[tuple[IPv4Address | IPv6Address, dict[str, str]]]:
        """Return its addresses on the experiment's networks, each with that network's keys."""
        return [
            (item.ip.ip, _fabric_network(item.network, self.extra["site"]))
            for card in getattr(self.host, "net_devices", ())
            for item in card.addresses
            if item.network is not None
        ]


def gather(labels: Mapping[str, Iterable[Any]]) -> list[KisoHost]:
    """Turn Kiso's hosts by label inside out. It may hold one host as several objects."""
    found: dict[tuple[str, str, str], KisoHost] = {}
    for label, hosts in labels.items():
        for host in hosts:
            new = KisoHost(host)
            key = (new.testbed, new.extra["site"], new.name)
            found.setdefault(key, new).labels.add(label)
    return [found[key] for key in sorted(found, key=_in_natural_order)]


def undeclared(hosts: Sequence[KisoHost], path: Path) -> list[Node]:
    """Stand in for the file's machines when there is no file."""
    nodes: list[Node] = []
    for host in hosts:
        site, name = host.extra["site"], f"machine-{len(nodes) + 1}"
        settings = {
            "labels": sorted(host.labels),
            "site": site,
            "region": site,
            "rc_file": host.rc_file,
            "networks": [network for _, network in host.addresses],
        }
        site = host.testbed if host.testbed == "fabric" else site
        zone, labels = zone_of(host.testbed, site, settings), tuple(sorted(host.labels))
        nodes.append(Node(name, name, site, host.testbed, zone, labels, Place(str(path)), settings))
    return nodes


def software(hosts: Sequence[KisoHost]) -> dict[str, Any]:
    """Stand in for the file's `software` section, from the marks that Kiso's steps leave."""
    section: dict[str, Any] = {}
    for host in hosts:
        only_its = [label for label in host.labels if label.startswith(f"kiso.{host.testbed}.")]
        for runtime in RUNTIMES:
            if host.extra.get(f"has_{runtime}"):
                section.setdefault(runtime, {"labels": []})["labels"] += only_its
    return section


def as_nodes(hosts: Sequence[KisoHost], experiment: Experiment) -> dict[str, Node]:
    """Return them by the id of the file's machine that each was made for."""
    unmatched = list(experiment.nodes)
    # Each Chameleon site numbers its servers from 0.
    uses = Counter(host.name for host in hosts)
    pools = [pool for pool in experiment.pools if len(pool.members) > 1]
    networked = {member.node.id for pool in pools for member in pool.members}
    nodes = {}
    for host in hosts:
        declared = _declaration(host, unmatched, experiment)
        unmatched.remove(declared)
        name = host.name if uses[host.name] == 1 else f"{host.name}-{slug(host.extra['site'])}"
        public = host.extra.get("is_kiso_preferred_ip_private") is False
        identity = {"uuid": host.uuid} if host.uuid else {"alias": host.name}
        ran = (s for s in experiment.scripts if not host.labels.isdisjoint(s.labels))
        own = identity | {KISO_RAN: " ".join(map(script_digest, ran))}
        node = replace(
            declared,
            name=name,
            id=f"{ID_PREFIX}{host.testbed}/{host.extra['site']}/{host.uuid or host.name}",
            labels=tuple(dict.fromkeys([*declared.settings["labels"], *sorted(host.labels)])),
            settings={key: str(host.extra[key]) for key in _KEPT if key in host.extra} | own,
            address=_address(host, declared),
            public_address=host.extra["kiso_preferred_ip"] if public else None,
            login=_login(host, name, known_hosts_file(experiment.path)),
        )
        if node.testbed == "vagrant" and not node.address and declared.id in networked:
            # Its first address would do for SSH, but under VirtualBox every machine has that one.
            cause = "the machine has no address on a network of the experiment"
            fix = "Add one under `networks`, such as 192.168.56.0/24, and run `kiso up --force`."
            raise PoolError([node.finding(cause, fix, code="wrong_address")])
        nodes[declared.id] = node
    return nodes


def _declaration(host: KisoHost, candidates: Sequence[Node], experiment: Experiment) -> Node:
    def similarity(node: Node) -> tuple[bool, bool, int]:
        return (
            _absolute(node.settings.get("rc_file", "")) == host.rc_file,
            node.settings.get("site") == host.extra["site"],
            len(node.settings["labels"]),
        )

    if possible := [
        node
        for node in candidates
        if node.testbed == host.testbed and host.labels.issuperset(node.settings["labels"])
    ]:
        return max(possible, key=similarity)
    finding = Finding(
        f"Kiso has this machine, and {experiment.path.name} does not name it",
        "Run `kiso up` again. If that does not help, `kiso up --force` rebuilds the machines.",
        f"its labels are {', '.join(sorted(host.labels))}",
        node=host.name,
        code="pool_conflict",
    )
    raise PoolError([finding])


def _address(host: KisoHost, declared: Node) -> str | None:
    """Return the address at which the other nodes of its zone reach a host."""

    def in_its_zone(network: dict[str, str]) -> bool:
        alone = {**declared.settings, "networks": [network]}
        return zone_of(declared.testbed, declared.site, alone) == declared.zone

    candidates = [ip for ip, network in host.addresses if in_its_zone(network)]
    if host.testbed == "vagrant" and _VIRTUALBOX_NAT in candidates:
        candidates.remove(_VIRTUALBOX_NAT)
    if candidates:
        # Every node must choose the same network, and Kiso's order is that of a set.
        return str(min(candidates, key=lambda ip: (ip.version, int(ip))))
    return str(host.host.address) if host.testbed.startswith("chameleon") else None


def _fabric_network(network: Any, location: str) -> dict[str, str]:
    """Describe a network as the file does. Those of other testbeds have no such keys."""
    config = getattr(network, "config", None)
    keys = ("kind", "site", "site_1", "site_2")
    described = {key: getattr(config, key) for key in keys if hasattr(config, key)}
    if described.get("kind", "").startswith("FABNet"):
        # In a slice that it reuses, EnOSlib gives each of these FABRIC's whole range, and so
        # puts every host on the last one. A host can only be on that of its own location.
        described["site"] = location
    return described


def _login(host: KisoHost, name: str, known_hosts: Path) -> Login:
    given, extra = host.host, host.extra
    if host.uuid:
        return EdgeLogin(host.uuid, host.rc_file)
    gateway = None
    if extra.get("gateway"):
        user = extra.get("gateway_user") or given.user
        port = f":{extra['gateway_port']}" if extra.get("gateway_port") else ""
        gateway = f"{user}@{extra['gateway']}{port}"
    options = shlex.split(extra.get("ansible_ssh_common_args", ""))
    proxies = (word.partition("=")[2] for word in options if word.startswith("ProxyCommand="))
    return SshLogin(
        host=str(given.address),
        user=given.user,
        port=int(given.port) if given.port else None,
        key=_absolute(given.keyfile) if given.keyfile else None,
        gateway=gateway,
        proxy_command=next(proxies, None),
        known_hosts=str(known_hosts),
        host_key_alias=name,  # sites reuse private addresses
    )


def _absolute(path: str | Path) -> str:
    return str(expand_home(path).resolve())


def _in_natural_order(key: tuple[str, ...]) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), " ".join(key))
