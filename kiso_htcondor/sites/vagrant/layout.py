"""Which Vagrant machines an experiment has. The Vagrantfile reads the same record."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from ipaddress import IPv4Network
from itertools import count
from pathlib import Path
from typing import Any

from kiso_htcondor.base.errors import InputError, Problem
from kiso_htcondor.base.files import atomic_write
from kiso_htcondor.base.state import read_record, state_folder, write_record
from kiso_htcondor.model.experiment import Experiment, Node
from kiso_htcondor.model.identity import Identity, stem
from kiso_htcondor.model.login import SshLogin
from kiso_htcondor.model.migrations import in_numbered_order, refuse_to_guess
from kiso_htcondor.sites.identity import recognise, traits_of
from kiso_htcondor.sites.vagrant import boxes

# The backends and flavours are those of Kiso, so that one file means one thing.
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
_TRAITS = ("box", "backends", "cpus", "memory", "user", "config_extra_vm")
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
    labels: list[str] | None = None  # None in a record from before they were kept
    box_setup: str = ""  # Ruby of ours, which says where the box is
    has_new_user: bool = False  # `login` is the old one's meanwhile, or its queue would go unseen


@dataclass(frozen=True)
class _Record:
    config_extra: str
    machines: list[Machine]  # in the file's order, then those that have left it
    prefix: str  # libvirt's machine names are shared by all of a computer's experiments


class Layout:
    def __init__(self, experiment: Experiment) -> None:
        self.folder = state_folder(experiment.path) / "vagrant"
        stored = read_record(_Record, self.folder / "machines.json") or _Record("", [], "")
        self.machines = {machine.node_id: machine for machine in stored.machines}
        self._config_extra = stored.config_extra
        known = in_numbered_order(map(_identity, stored.machines))
        self.declared = [node for node in experiment.nodes if node.testbed == "vagrant"]
        self._experiment_folder = experiment.path.parent
        # A pool that an earlier release made without `box` grows with the same system.
        grows = any(m.box == boxes.KISOS_DEFAULT and self.instance(m) for m in stored.machines)
        self._default_box = boxes.KISOS_DEFAULT if grows else boxes.OWN_BOX
        self.nodes = recognise(self.declared, known, self._described)

    def new_boxes(self) -> dict[str, str]:
        """Return the box of each machine that is yet to be made, by the id that it declares."""
        return {
            declared.id: self._box(node)
            for declared, node in zip(self.declared, self.nodes, strict=True)
            if not (node.id in self.machines and self.instance(self.machines[node.id]))
        }

    def kept_boxes(self) -> dict[str, str]:
        """Return, by node name, the boxes that machines have in place of the file's."""
        machines = ((node, self.machines[node.id]) for node in self.nodes)
        return {n.name: m.box for n, m in machines if n.settings.get("box", m.box) != m.box}

    def unwanted(self) -> list[Machine]:
        wanted = {node.id for node in self.nodes}
        return [machine for machine in self.machines.values() if machine.node_id not in wanted]

    def instance(self, machine: Machine) -> str | None:
        """Return the provider's id for a machine, or None if Vagrant has not created it."""
        files = (self.folder / ".vagrant/machines" / machine.name).glob("*/id")
        return next((file.read_text(encoding="utf-8") for file in files), None)

    def follow_file(self) -> list[Node]:
        """Take in the file's machines. Return the nodes whose changes wait for their next boot."""
        self.refuse_to_guess()
        leaving = {m.node_id: m for m in self.unwanted() if self.instance(m)}
        staying = {n.id: self.machines[n.id] for n in self.nodes if n.id in self.machines}
        self.machines = staying | leaving
        # The machines of a site that has left the file still need its Ruby, to be destroyed.
        site = self.nodes[0].settings if self.nodes else {"config_extra": self._config_extra}
        config_extra = site.get("config_extra", "")
        waiting = []
        for node in self.nodes:
            old = self.machines.get(node.id)
            if old and self.instance(old):
                new = _updated(old, node)
                if (
                    replace(new, user=old.user, labels=old.labels) != old
                    or config_extra != self._config_extra
                ):
                    waiting.append(node)
                new.has_new_user |= new.user != old.user
            else:
                self.machines.pop(node.id, None)
                new = self._new(node)
                # After a boot that made no machine, Vagrant would stay with that boot's box.
                for note in (self.folder / ".vagrant/machines" / new.name).glob("*/box_meta"):
                    note.unlink()
            self.machines[node.id] = new
        self.machines = {node.id: self.machines[node.id] for node in self.nodes} | leaving
        self._config_extra = config_extra
        self.save()
        return waiting

    def save(self) -> None:
        prefix = f"kiso-htcondor-{self.folder.parent.name}-"
        record = _Record(self._config_extra, list(self.machines.values()), prefix)
        write_record(self.folder / "machines.json", record)
        with atomic_write(self.folder / "Vagrantfile") as file:  # another Vagrant may be reading it
            file.write(Path(__file__).with_name("Vagrantfile").read_text(encoding="utf-8"))

    def refuse_to_guess(self) -> None:
        staying = [(n, _identity(self.machines[n.id])) for n in self.nodes if n.id in self.machines]
        refuse_to_guess((_identity(m) for m in self.unwanted() if self.instance(m)), staying)

    def _new(self, node: Node) -> Machine:
        others = self.machines.values()
        taken = {address for machine in others for address in machine.addresses}
        requested = _requested(node)
        addresses = []
        for network in requested["networks"]:
            addresses.append(_free_address(node, network, taken))
            taken.update(addresses)
        name = _free_name(node.name, {machine.name for machine in others})
        box = self._box(node)
        ruby = node.settings.get("config_extra", "") + requested["config_extra_vm"]
        setup = boxes.setup(box, requested["backends"], ruby, self._experiment_folder, node.place)
        return Machine(node.id, name, box, addresses=addresses, box_setup=setup, **requested)

    def _box(self, node: Node) -> str:
        return node.settings.get("box") or self._default_box

    def _described(self, node: Node) -> Identity:
        # Its networks tell nothing, and one that cannot serve must not stop `down`.
        requested = _requested(replace(node, settings={**node.settings, "networks": ()}))
        return _identity(Machine(node.id, node.name, self._box(node), addresses=[], **requested))


def _identity(machine: Machine) -> Identity:
    traits = traits_of({key: getattr(machine, key) for key in _TRAITS}, machine.labels or ())
    name = machine.node_id
    return Identity(name, name, stem(name), traits, partial=machine.labels is None)


def _requested(node: Node) -> dict[str, Any]:
    settings = node.settings
    size = settings.get("flavour_desc") or FLAVOURS[settings.get("flavour", "tiny")]
    networks = [_network(node, item["cidr"]) for item in settings.get("networks", ())]
    return {
        "backends": [settings["backend"]] if settings.get("backend") else DEFAULT_BACKENDS,
        "cpus": int(size["core"]),
        "memory": int(size["mem"]),
        "user": settings.get("user") or None,
        "config_extra_vm": settings.get("config_extra_vm", ""),
        "networks": networks or [DEFAULT_NETWORK],
        "labels": list(settings["labels"]),
    }


def _updated(old: Machine, node: Node) -> Machine:
    new = replace(old, **_requested(node))
    fixed = {"networks": (", ".join(old.networks), ", ".join(new.networks))}
    # A file must be able to leave the registry, for its next machines, and keep those it has.
    box = node.settings.get("box") or old.box
    if boxes.is_registry_name(box) or not boxes.is_registry_name(old.box):
        fixed["box"] = (old.box, box)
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
