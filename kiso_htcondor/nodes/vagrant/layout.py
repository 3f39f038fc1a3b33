"""Which Vagrant machines an experiment has. The Vagrantfile reads the same record."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from ipaddress import IPv4Network
from itertools import count
from pathlib import Path
from typing import Any

from kiso_htcondor.errors import InputError, Problem
from kiso_htcondor.login import SshLogin
from kiso_htcondor.model import Experiment, Node
from kiso_htcondor.state import read_state, state_folder, write_state

# The defaults and flavours are those of Kiso, so that one file means one thing.
DEFAULT_BOX = "generic/debian11"
DEFAULT_BACKENDS = ["libvirt", "virtualbox"]
FLAVOURS = {
    "tiny": {"core": 1, "mem": 512},
    "small": {"core": 1, "mem": 1024},
    "medium": {"core": 2, "mem": 2048},
    "big": {"core": 3, "mem": 3072},
    "large": {"core": 4, "mem": 4096},
    "extra-large": {"core": 6, "mem": 6144},
}
# The one range that VirtualBox allows without further setup.
DEFAULT_NETWORK = "192.168.56.0/24"
_SPARE_ADDRESSES = 10  # at each end of a network, for the host and its DHCP server


@dataclass
class Machine:
    node_id: str
    name: str
    box: str
    backends: list[str]
    cpus: int
    memory: int
    user: str | None
    config_extra_vm: str
    networks: list[str]
    addresses: list[str]
    booting: bool = False  # Vagrant was asked to start it, and has not reported success
    instance: str | None = None  # the provider's id for the machine that `login` leads to
    login: SshLogin | None = None


class Layout:
    def __init__(self, experiment: Experiment) -> None:
        self._nodes = experiment.nodes
        self.folder = state_folder(experiment.path) / "vagrant"
        stored = read_state(self.folder / "machines.json") or {"machines": [], "config_extra": ""}
        self.machines = {item["node_id"]: _from_json(item) for item in stored["machines"]}
        self._config_extra: str = stored["config_extra"]

    def instance(self, machine: Machine) -> str | None:
        """Return the provider's id for a machine, or None if Vagrant has not created it."""
        files = (self.folder / ".vagrant/machines" / machine.name).glob("*/id")
        return next((file.read_text(encoding="utf-8") for file in files), None)

    def follow_file(self) -> list[Node]:
        """Take in the file's machines. Return the nodes whose changes wait for their next boot."""
        wanted = {node.id for node in self._nodes}
        self.machines = {
            node_id: machine
            for node_id, machine in self.machines.items()
            if node_id in wanted or self.instance(machine)
        }
        config_extra = self._nodes[0].settings.get("config_extra", "")
        waiting = []
        for node in self._nodes:
            old = self.machines.get(node.id)
            if old and self.instance(old):
                new = _updated(old, node)
                if replace(new, user=old.user) != old or config_extra != self._config_extra:
                    waiting.append(node)
                if new.user != old.user:
                    new.login = None
            else:
                self.machines.pop(node.id, None)
                new = self._new(node)
            self.machines[node.id] = new
        self._config_extra = config_extra
        self.save()
        return waiting

    def save(self) -> None:
        write_state(
            self.folder / "machines.json",
            {
                "config_extra": self._config_extra,
                "machines": [asdict(machine) for machine in self.machines.values()],
                # libvirt's machine names are shared by all of a computer's experiments.
                "prefix": f"kiso-htcondor-{self.folder.parent.name}-",
            },
        )
        (self.folder / "Vagrantfile").write_bytes(
            Path(__file__).with_name("Vagrantfile").read_bytes()
        )

    def _new(self, node: Node) -> Machine:
        others = self.machines.values()
        taken = {address for machine in others for address in machine.addresses}
        wishes = _wishes(node)
        addresses = []
        for network in wishes["networks"]:
            addresses.append(_free_address(node, network, taken))
            taken.update(addresses)
        name = _free_name(node.name, {machine.name for machine in others})
        return Machine(node_id=node.id, name=name, addresses=addresses, **wishes)


def _from_json(stored: dict[str, Any]) -> Machine:
    return Machine(**{**stored, "login": stored["login"] and SshLogin(**stored["login"])})


def _wishes(node: Node) -> dict[str, Any]:
    settings = node.settings
    size = settings.get("flavour_desc") or FLAVOURS[settings.get("flavour", "tiny")]
    networks = [_network(node, item["cidr"]) for item in settings.get("networks", ())]
    return {
        "box": settings.get("box") or DEFAULT_BOX,
        "backends": [settings["backend"]] if settings.get("backend") else DEFAULT_BACKENDS,
        "cpus": int(size["core"]),
        "memory": int(size["mem"]),
        "user": settings.get("user") or None,
        "config_extra_vm": settings.get("config_extra_vm", ""),
        "networks": networks or [DEFAULT_NETWORK],
    }


def _updated(old: Machine, node: Node) -> Machine:
    new = replace(old, **_wishes(node))
    fixed = {
        "box": (old.box, new.box),
        "networks": (", ".join(old.networks), ", ".join(new.networks)),
    }
    if not set(old.backends) & set(new.backends):
        fixed["backend"] = (old.backends[0], new.backends[0])
    if problems := [
        Problem(
            node.place,
            f"{node.name} was created with {key} {then}, and the file now says {now}",
            f"Put {then} back, or run `kiso-htcondor down` to start afresh.",
        )
        for key, (then, now) in fixed.items()
        if then != now
    ]:
        raise InputError(problems)
    return new


def _network(node: Node, cidr: str) -> str:
    try:
        return str(IPv4Network(cidr, strict=False))
    except ValueError as error:
        problem = Problem(
            node.place, f"{cidr!r} is not an IPv4 network", f"Use one like {DEFAULT_NETWORK}."
        )
        raise InputError([problem]) from error


def _free_address(node: Node, cidr: str, taken: Collection[str]) -> str:
    """Count down from the top, as Kiso does, within the /24 that Vagrant gives each card."""
    network = IPv4Network(cidr)
    block = IPv4Network((network.broadcast_address, max(network.prefixlen, 24)), strict=False)
    for address in reversed(list(block)[_SPARE_ADDRESSES:-_SPARE_ADDRESSES]):
        if str(address) not in taken:
            return str(address)
    problem = Problem(
        node.place,
        f"network {cidr} has no address left for {node.name}",
        f"Use a larger network, like {DEFAULT_NETWORK}, or fewer machines.",
    )
    raise InputError([problem])


def _free_name(wanted: str, taken: Collection[str]) -> str:
    """Return a name that also serves as a host name."""
    stem = re.sub(r"[^a-z0-9]+", "-", wanted.lower())[:56].strip("-") or "node"
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if name not in taken)
