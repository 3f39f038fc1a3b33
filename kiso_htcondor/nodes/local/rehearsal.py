"""`--local`: an experiment's nodes as containers, whatever its sites are."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import overload

from kiso_htcondor.login import SshLogin
from kiso_htcondor.model import Experiment, Node
from kiso_htcondor.nodes.base import PublicAddress
from kiso_htcondor.nodes.local.image import USER, ensure_image
from kiso_htcondor.nodes.local.layout import Layout
from kiso_htcondor.nodes.local.sandbox import Host, Sandbox
from kiso_htcondor.nodes.local.tools import check_this_machine, locked
from kiso_htcondor.progress import Progress
from kiso_htcondor.state import read_state, state_folder, write_state


class Rehearsal:
    """Both the Machines and the PublicAddresses of an experiment. Only members get a container."""

    disposable = True

    def __init__(self, experiment: Experiment) -> None:
        check_this_machine()
        self._experiment = experiment
        self._members = [member.node for member in experiment.members]
        self.sandbox = Sandbox(state_folder(experiment.path, local=True).name)
        self._layout_file = self.sandbox.folder / "layout.json"
        self._known_hosts = self.sandbox.folder / "known_hosts"

    @overload
    def find(self) -> list[Node]: ...
    @overload
    def find(self, nodes: Sequence[Node]) -> dict[str, PublicAddress]: ...

    def find(self, nodes: Sequence[Node] | None = None) -> list[Node] | dict[str, PublicAddress]:
        """Return the nodes, as Machines do; or the given nodes' public addresses."""
        layout = self._read_layout()
        if nodes is None:
            return self._nodes(layout, self._running())
        return {
            node.name: PublicAddress(floating.address, ours=True)
            for node in nodes
            if (floating := layout.floating(node))
        }

    def create(self, progress: Progress) -> list[Node]:
        with self._changing() as layout:
            running = self._running()
            missing = [node for node in self._members if not _runs(layout.host(node), running)]
            if missing:
                image = ensure_image(progress)
                for node in missing:
                    progress.step(node.name, "starting a container")
                running |= self._start(missing, layout, image)
            self._write_known_hosts(layout, running)
            # An interrupted run may have left nodes that are still booting.
            self.sandbox.containers.wait_for_logins(layout.place(n).number for n in self._members)
            return self._nodes(layout, running)

    def prune(
        self, progress: Progress, *, retired: Collection[str] = (), force: bool = False
    ) -> None:
        wanted = {node.id for node in self._members}
        if self._read_layout().seats.keys() <= wanted:
            return
        with self._changing() as layout:
            for node_id in layout.seats.keys() - wanted:
                progress.note(f"removing the container at {layout.address(layout.seats[node_id])}")
                self.sandbox.remove([layout.seats[node_id].number])
                layout.unseat(node_id)
            for name in layout.zones.keys() - {seat.zone for seat in layout.seats.values()}:
                self.sandbox.network.remove_zone(layout.zones.pop(name))
            self._commit(layout)

    def destroy(self, progress: Progress) -> None:
        progress.note("removing the local containers and their network")
        with locked(self.sandbox.folder / "layout.lock"):
            self.sandbox.destroy()

    def attach(
        self, nodes: Sequence[Node], port: int, progress: Progress
    ) -> dict[str, PublicAddress]:
        with self._changing() as layout:
            for node in nodes:
                if not layout.floating(node):
                    progress.step(node.name, "attaching a public address")
                layout.attach(node, port)
            if layout != self._read_layout():
                self._commit(layout)
        return self.find(nodes)

    def release(self, nodes: Sequence[Node], progress: Progress) -> list[str]:
        if not self._layout_file.exists():
            return []
        released = []
        with self._changing() as layout:
            for name in layout.zones.keys() & {node.zone for node in nodes}:
                released += [floating.address for floating in layout.zones[name].floating]
                layout.zones[name].floating = []
            if released:
                self._commit(layout)
        return sorted(released)

    def _start(self, nodes: Sequence[Node], layout: Layout, image: str) -> set[int]:
        # A node that moved to another zone gives up its container before its seat.
        self.sandbox.remove([layout.seats[n.id].number for n in nodes if n.id in layout.seats])
        hosts = [layout.place(node) for node in nodes]
        self._commit(layout)
        self.sandbox.start(hosts, image)
        return {host.number for host in hosts}

    @contextmanager
    def _changing(self) -> Iterator[Layout]:
        with locked(self.sandbox.folder / "layout.lock"):
            self.sandbox.settle()
            yield self._read_layout()

    def _commit(self, layout: Layout) -> None:
        """Build the layout's network first, so that a stored layout is one that exists."""
        self.sandbox.prepare()
        for zone in layout.zones.values():
            self.sandbox.network.add_zone(zone)
        write_state(self._layout_file, layout.to_json())

    def _read_layout(self) -> Layout:
        stored = read_state(self._layout_file)
        return Layout.from_json(stored) if stored else Layout()

    def _running(self) -> set[int]:
        return {number for number, found in self.sandbox.containers.find().items() if found.running}

    def _write_known_hosts(self, layout: Layout, running: set[int]) -> None:
        draft = self._known_hosts.with_suffix(".new")
        draft.write_text(
            "".join(
                f"{layout.address(seat)} {self.sandbox.host_key(seat.number)}\n"
                for seat in layout.seats.values()
                if seat.number in running
            )
        )
        draft.replace(self._known_hosts)

    def _nodes(self, layout: Layout, running: set[int]) -> list[Node]:
        return [self._node(node, layout.host(node), running) for node in self._experiment.nodes]

    def _node(self, node: Node, host: Host | None, running: set[int]) -> Node:
        login = None
        if host and host.number in running:
            login = SshLogin(
                host.address,
                user=USER,
                key=str(self.sandbox.key),
                known_hosts=str(self._known_hosts),
                network_namespace=str(self.sandbox.network.hub),
                use_ssh_config=False,
            )
        return replace(
            node,
            address=host.address if host else None,
            public_address=None,
            settings={**node.settings, "offline": True},
            login=login,
        )


def _runs(host: Host | None, running: set[int]) -> bool:
    return host is not None and host.number in running
