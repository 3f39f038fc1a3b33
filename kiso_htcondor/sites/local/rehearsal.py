"""`--local`: an experiment's nodes as containers, whatever its sites are."""

from __future__ import annotations

import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from kiso_htcondor.base.errors import PoolError, StepError
from kiso_htcondor.base.files import atomic_write
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.base.state import read_record, state_folder, write_record
from kiso_htcondor.condor.holdings import close_if_empty, holdings, reason_to_keep
from kiso_htcondor.model.experiment import Experiment, Node
from kiso_htcondor.model.login import NOT_RUNNING, Login, SshLogin
from kiso_htcondor.sites.base import Provider, PublicAddress
from kiso_htcondor.sites.local.containers import RUNNING
from kiso_htcondor.sites.local.image import USER, ensure_image, ensure_image_with_condor
from kiso_htcondor.sites.local.layout import Layout
from kiso_htcondor.sites.local.sandbox import Host, Sandbox
from kiso_htcondor.sites.local.tools import check_this_machine, locked


class Rehearsal(Provider):
    """Stands for each of the file's sites. Only members get a container."""

    disposable = True
    lends_addresses = True

    def __init__(self, experiment: Experiment, *, bare: bool = False) -> None:
        check_this_machine()
        self._ensure_image = ensure_image if bare else ensure_image_with_condor
        self._declared = experiment.nodes
        # These are ids as declared.
        self._member_ids = {m.node.id for pool in experiment.all_pools for m in pool.members}
        self._chosen_ids = {member.node.id for member in experiment.members}
        self._may_sleep = {m.node.id for m in experiment.members if m.may_sleep}
        self.sandbox = Sandbox(state_folder(experiment.path, local=True).name)
        self._layout_file = self.sandbox.folder / "layout.json"
        self._known_hosts = self.sandbox.folder / "known_hosts"
        self._saved = state_folder(experiment.path, local=True) / "sandbox"

    def find(self) -> list[Node]:
        layout = self._read_layout()
        return self._located(layout.recognise(self._declared), layout)

    def find_public(self, nodes: Sequence[Node]) -> dict[str, PublicAddress]:
        layout = self._read_layout()
        return {
            node.name: PublicAddress(floating.address, ours=True)
            for node in nodes
            if (floating := layout.floating(node))
        }

    def create(self, progress: Progress) -> list[Node]:
        with self._changing() as layout:
            nodes = layout.recognise(self._declared)
            states = self._states(nodes, layout)
            may_sleep = {node.id for node in self._recognised(layout, self._may_sleep)}
            asleep = {i for i in may_sleep & states.keys() if states[i] != RUNNING}
            members = [n for n in self._recognised(layout, self._chosen_ids) if n.id not in asleep]
            layout.describe(nodes)
            if missing := [node for node in members if states.get(node.id) != RUNNING]:
                # One that may sleep holds no queue.
                holders = [node for node in missing if node.id not in may_sleep]
                _refuse_to_lose(holders, layout, self.unwanted_logins())
                self._start(missing, layout, progress)
            elif layout != self._read_layout():
                write_record(self._layout_file, layout)
            self._write_known_hosts(layout)
            # An interrupted run may have left nodes that are still booting.
            self.sandbox.containers.wait_for_logins(layout.place(n).number for n in members)
            return self._located(nodes, layout)

    def start(self, node: Node, seconds: float) -> Node:
        if not self._exists():
            raise StepError(
                "the rehearsal is down", "Run `kiso-htcondor up`.", code="machine_missing"
            )
        with self._changing() as layout:
            if self._states([node], layout).get(node.id) != RUNNING:
                self._start([node], layout, Progress())
            self._write_known_hosts(layout)
        self.sandbox.containers.wait_for_logins([layout.place(node).number])
        return self._located([node], layout)[0]

    def stop(self, node: Node, seconds: float) -> None:
        host, found = self._read_layout().host(node), self.sandbox.containers.find()
        if host and host.number in found:
            self.sandbox.containers.power_off(found[host.number])

    def unwanted(self) -> dict[str, str]:
        layout = self._read_layout()
        wanted = {node.id for node in self._recognised(layout, self._member_ids)}
        return {i: layout.name_of(i) for i in sorted(layout.seats.keys() - wanted)}

    def unwanted_logins(self) -> dict[str, Login]:
        """Also of those that have moved to another network, and so get a new container."""
        layout = self._read_layout()
        members = self._recognised(layout, self._member_ids)
        staying = {node.id for node in members if layout.host(node)}
        seats = {node_id: seat for node_id, seat in layout.seats.items() if node_id not in staying}
        found = self.sandbox.containers.find() if seats else {}
        return {
            node_id: self._login(layout.address(seat))
            for node_id, seat in seats.items()
            if seat.number in found
        }

    def remove(self, node_ids: Collection[str], progress: Progress) -> None:
        if not (node_ids and self._exists()):
            return
        with self._changing() as layout:
            for node_id in sorted(layout.seats.keys() & node_ids):
                seat = layout.seats[node_id]
                progress.note(f"removing the container at {layout.address(seat)}")
                self.sandbox.remove([seat.number])
                layout.forget(node_id)
            for name in layout.zones.keys() - {seat.zone for seat in layout.seats.values()}:
                self.sandbox.network.remove_zone(layout.zones.pop(name))
            self._commit(layout)
        if not layout.seats:
            self.destroy(progress)

    def destroy(self, progress: Progress) -> None:
        progress.note("removing the local containers and their network")
        with locked(self.sandbox.folder / "layout.lock"):
            shutil.rmtree(self._saved, ignore_errors=True)
            self.sandbox.destroy()

    def attach_public(
        self, nodes: Sequence[Node], port: int, progress: Progress
    ) -> dict[str, PublicAddress]:
        with self._changing() as layout:
            for node in nodes:
                if not layout.floating(node):
                    progress.step(node.name, "attaching a public address")
                layout.attach(node, port)
            if layout != self._read_layout():
                self._commit(layout)
        return self.find_public(nodes)

    def release_public(self, nodes: Sequence[Node], progress: Progress) -> list[str]:
        if not self._exists():
            return []
        released = []
        with self._changing() as layout:
            for name in layout.zones.keys() & {node.zone for node in nodes}:
                released += [floating.address for floating in layout.zones[name].floating]
                layout.zones[name].floating = []
            if released:
                self._commit(layout)
        return sorted(released)

    def _start(self, nodes: Sequence[Node], layout: Layout, progress: Progress) -> None:
        """A container that is paused or has stopped keeps its disk, and so its queue and runs."""
        found = self.sandbox.containers.find()
        old = [host for node in nodes if (host := layout.host(node)) and host.number in found]
        new = [node for node in nodes if layout.host(node) not in old]
        image = self._ensure_image(progress) if new else ""
        for node in nodes:
            progress.step(node.name, f"starting {'a' if node in new else 'its'} container")
        # A node that moved to another zone gives up its container before its seat.
        self.sandbox.remove([layout.seats[n.id].number for n in new if n.id in layout.seats])
        hosts = [layout.place(node) for node in new]
        self._commit(layout)
        for host in old:
            self.sandbox.revive(host, found[host.number])
        self.sandbox.start(hosts, image)

    @contextmanager
    def _changing(self) -> Iterator[Layout]:
        with locked(self.sandbox.folder / "layout.lock"):
            self.sandbox.settle()
            try:
                yield self._read_layout()
            finally:
                if self._layout_file.exists():
                    self.sandbox.save(self._saved)

    def _commit(self, layout: Layout) -> None:
        """Build the layout's network first, so that a stored layout is one that exists."""
        self.sandbox.prepare()
        for zone in layout.zones.values():
            self.sandbox.network.add_zone(zone)
        write_record(self._layout_file, layout)

    def _exists(self) -> bool:
        lost = not self._layout_file.exists() and self._saved.exists()
        if lost and self.sandbox.containers.find():
            self.sandbox.restore(self._saved)
        return self._layout_file.exists()

    def _read_layout(self) -> Layout:
        return (self._exists() and read_record(Layout, self._layout_file)) or Layout({}, {})

    def _recognised(self, layout: Layout, declared_ids: set[str]) -> list[Node]:
        pairs = zip(self._declared, layout.recognise(self._declared), strict=True)
        return [node for declared, node in pairs if declared.id in declared_ids]

    def _states(self, nodes: Sequence[Node], layout: Layout) -> dict[str, str]:
        """By node id, for those that have a container."""
        found = self.sandbox.containers.find()
        return {
            node.id: found[host.number].state
            for node in nodes
            if (host := layout.host(node)) and host.number in found
        }

    def _write_known_hosts(self, layout: Layout) -> None:
        found = self.sandbox.containers.find()
        with atomic_write(self._known_hosts) as file:
            for seat in layout.seats.values():
                if seat.number in found:
                    file.write(f"{layout.address(seat)} {self.sandbox.host_key(seat.number)}\n")

    def _located(self, nodes: Sequence[Node], layout: Layout) -> list[Node]:
        states = self._states(nodes, layout)
        return [self._node(node, layout.host(node), states.get(node.id)) for node in nodes]

    def _login(self, address: str) -> SshLogin:
        return SshLogin(
            address,
            user=USER,
            key=str(self.sandbox.key),
            known_hosts=str(self._known_hosts),
            network_namespace=str(self.sandbox.network.hub),
            use_ssh_config=False,
        )

    def _node(self, node: Node, host: Host | None, state: str | None) -> Node:
        # The key says that its public address is seen to: `attach_public` lends it.
        settings = {**node.settings, "offline": True, "public_address": None}
        settings.pop(NOT_RUNNING, None)
        if state not in (None, RUNNING):
            settings[NOT_RUNNING] = state
        return replace(
            node,
            address=host.address if host else None,
            public_address=None,
            settings=settings,
            login=self._login(host.address) if host and state == RUNNING else None,
        )


def _refuse_to_lose(nodes: Sequence[Node], layout: Layout, logins: Mapping[str, Login]) -> None:
    if refusals := [
        node.finding(
            f"it has moved to another network, and so needs a new container, but {reason}",
            f"Put it back in the network {layout.seats[node.id].zone}, and fetch what it holds. "
            "Or `kiso-htcondor down --force` gives up the whole rehearsal.",
            code="queue_not_empty",
        )
        for node in nodes
        if node.id in logins and (reason := _reason_to_keep(logins[node.id]))
    ]:
        raise PoolError(refusals)


def _reason_to_keep(login: Login) -> str | None:
    from kiso_htcondor.remote.connect import host_at  # late, because it is slow to load

    try:
        with host_at(login) as host:
            held = holdings(host) or close_if_empty(host)
    except StepError as error:
        return reason_to_keep(error)
    return reason_to_keep(held) if held else None
