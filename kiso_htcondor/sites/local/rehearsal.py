"""`--local`: an experiment's nodes as containers, whatever its sites are."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

from kiso_htcondor.base.errors import PoolError, StepError
from kiso_htcondor.base.file_lock import locked
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.base.state import format_record, read_record, state_folder, write_record
from kiso_htcondor.condor.holdings import close_if_empty, holdings, reason_to_keep
from kiso_htcondor.model.experiment import Experiment, Node
from kiso_htcondor.model.login import NOT_RUNNING, Login
from kiso_htcondor.model.rehearsal import REHEARSED
from kiso_htcondor.sites.base import Provider, PublicAddress
from kiso_htcondor.sites.local.containers import HUB, RUNNING, Container
from kiso_htcondor.sites.local.earlier import EarlierSandbox
from kiso_htcondor.sites.local.image import ensure_image
from kiso_htcondor.sites.local.layout import Layout
from kiso_htcondor.sites.local.sandbox import LAYOUT_FILE, Sandbox
from kiso_htcondor.sites.local.sizes import check_engine, memory_for_a_node, size_in_file


class Rehearsal(Provider):
    """Stands for each of the file's sites. Only members get a container."""

    disposable = True
    lends_addresses = True

    def __init__(self, experiment: Experiment, *, bare: bool = False) -> None:
        self._bare = bare
        self._declared = experiment.nodes
        # These are ids as declared.
        self._member_ids = {m.node.id for pool in experiment.all_pools for m in pool.members}
        self._chosen_ids = {member.node.id for member in experiment.members}
        self._may_sleep = {m.node.id for m in experiment.members if m.may_sleep}
        state = state_folder(experiment.path, local=True)
        self.sandbox = EarlierSandbox.find(state.name) or Sandbox(state.name, state / "rehearsal")
        self._layout_file = self.sandbox.folder / LAYOUT_FILE
        self._has_asked_hub = False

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
            self._revive_hub(layout)
            states = self._states(nodes, layout)
            may_sleep = {node.id for node in self._recognised(layout, self._may_sleep)}
            asleep = {i for i in may_sleep & states.keys() if states[i] != RUNNING}
            members = [n for n in self._recognised(layout, self._chosen_ids) if n.id not in asleep]
            layout.describe(nodes)
            if missing := [node for node in members if states.get(node.id) != RUNNING]:
                check_engine(self.sandbox.engine, len(members))
                # One that may sleep holds no queue.
                holders = [node for node in missing if node.id not in may_sleep]
                _refuse_to_lose(holders, layout, self.unwanted_logins())
                self._start(missing, layout, progress)
            elif layout != self._read_layout():
                self._commit(layout)
            # An interrupted run may have left nodes that are still booting.
            self.sandbox.wait_for_logins(map(layout.place, members))
            return self._located(nodes, layout)

    def start(self, node: Node, seconds: float) -> Node:
        if not self._exists():
            raise StepError(
                "the rehearsal is down", "Run `kiso-htcondor up`.", code="machine_missing"
            )
        with self._changing() as layout:
            if self._states([node], layout).get(node.id) != RUNNING:
                self._start([node], layout, Progress())
        self.sandbox.wait_for_logins([layout.place(node)])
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
            node_id: self.sandbox.login(layout.address(seat), found[seat.number])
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
                del layout.zones[name]
            self._commit(layout)
        if not layout.seats:
            self.destroy(progress)

    def destroy(self, progress: Progress) -> None:
        progress.note("removing the local containers and their network")
        with locked(self.sandbox.folder / "layout.lock"):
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
                self.sandbox.start_hub(None)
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
        sandbox, found = self.sandbox, self.sandbox.containers.find()
        old = [host for node in nodes if (host := layout.host(node)) and host.number in found]
        new = [node for node in nodes if layout.host(node) not in old]
        image = ensure_image(sandbox.engine, progress, bare=self._bare) if new else None
        sandbox.start_hub(image)
        for node in nodes:
            progress.step(node.name, f"starting {'a' if node in new else 'its'} container")
        # A node that moved to another zone gives up its container before its seat.
        moved = {layout.seats[node.id].number for node in new if node.id in layout.seats}
        hosts = [layout.place(node) for node in new]
        sandbox.remove((moved | {host.number for host in hosts}) & found.keys())
        layout.memory_mb = memory_for_a_node(sandbox.engine)
        write_record(self._layout_file, layout)
        with ThreadPoolExecutor(1) as meanwhile:
            connected = meanwhile.submit(self._commit, layout)
            for host in old:
                sandbox.containers.power_on(found[host.number])
            sandbox.start(hosts, image or "")
            connected.result()

    def _revive_hub(self, layout: Layout) -> None:
        """The engine may have restarted, or a command have been killed as it laid the network."""
        if layout.seats and HUB in self.sandbox.containers.with_hub():
            self.sandbox.start_hub(None)
            self._commit(layout)

    @contextmanager
    def _changing(self) -> Iterator[Layout]:
        self._exists()  # which says so if no engine can be used, before anything is made
        with locked(self.sandbox.folder / "layout.lock"):
            self.sandbox.settle()
            yield self._read_layout()

    def _commit(self, layout: Layout) -> None:
        """A hub that is not running gets its network from the next `create`."""
        write_record(self._layout_file, layout)
        hub = self.sandbox.containers.with_hub().get(HUB)
        if hub and hub.running:
            self.sandbox.connect(layout.zones.values(), format_record(layout))

    def _exists(self) -> bool:
        if not (self._layout_file.exists() or self._has_asked_hub):
            self.sandbox.recover()
            self._has_asked_hub = True
        return self._layout_file.exists()

    def _read_layout(self) -> Layout:
        return (self._exists() and read_record(Layout, self._layout_file)) or Layout({}, {})

    def _recognised(self, layout: Layout, declared_ids: set[str]) -> list[Node]:
        pairs = zip(self._declared, layout.recognise(self._declared), strict=True)
        return [node for declared, node in pairs if declared.id in declared_ids]

    def _states(self, nodes: Sequence[Node], layout: Layout) -> dict[str, str]:
        """By node id, for those that have a container."""
        found = self.sandbox.containers.find() if layout.seats else {}
        return {
            node.id: found[host.number].state
            for node in nodes
            if (host := layout.host(node)) and host.number in found
        }

    def _located(self, nodes: Sequence[Node], layout: Layout) -> list[Node]:
        found = self.sandbox.containers.with_hub() if layout.seats else {}
        return [self._node(node, layout, found) for node in nodes]

    def _node(self, node: Node, layout: Layout, found: Mapping[int, Container]) -> Node:
        host = layout.host(node)
        container = found.get(host.number) if host else None
        # The key says that its public address is seen to: `attach_public` lends it.
        settings = {**node.settings, "offline": True, "public_address": None}
        settings[REHEARSED] = {"memory_mb": layout.memory_mb} | size_in_file(node)
        settings.pop(NOT_RUNNING, None)
        login = None
        if host and container:
            # Without the hub, it is as good as off.
            state = found.get(HUB, container).state if container.running else container.state
            if state == RUNNING:
                login = self.sandbox.login(host.address, container)
            else:
                settings[NOT_RUNNING] = state
        address = host.address if host else None
        return replace(node, address=address, public_address=None, settings=settings, login=login)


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
