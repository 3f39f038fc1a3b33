"""The machines that `kiso up` made. The plugin writes them down, so that no command needs Kiso."""

from __future__ import annotations

import pickletools
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from kiso_htcondor.base.errors import Place
from kiso_htcondor.base.state import read_record, state_folder, write_record
from kiso_htcondor.model.experiment import Experiment, Node
from kiso_htcondor.model.identity import Identity
from kiso_htcondor.model.login import EdgeLogin, SshLogin
from kiso_htcondor.model.migrations import in_numbered_order, inferred_identity
from kiso_htcondor.sites.identity import as_declared, recognise

ID_PREFIX = "kiso/"  # of the ids of its machines

_recording = threading.Lock()


@dataclass(frozen=True)
class KisoMachines:
    """What Kiso made, beside the file as it is now."""

    nodes: list[Node]
    declared: list[Node]  # what the file asks of Kiso, with its sites named as they were then
    machine_counts: dict[str, int]  # of the file as it was then
    vagrant_folder: Path = Path()  # where Kiso ran Vagrant


@dataclass(frozen=True)
class _StoredNode:
    name: str
    id: str
    site: str
    testbed: str
    zone: str
    address: str | None
    public_address: str | None
    declared_id: str | None
    labels: list[str]
    settings: dict[str, str]
    login: SshLogin | EdgeLogin | None


@dataclass(frozen=True)
class _Record:
    declared: dict[str, int]
    nodes: list[_StoredNode]
    saved_env: str | None
    vagrant_folder: str
    identities: list[Identity] = field(default_factory=list)  # of the file's machines


def known_hosts_file(experiment_file: Path) -> Path:
    return state_folder(experiment_file) / "kiso_known_hosts"


def remember(experiment: Experiment, nodes: Mapping[str, Node], saved_env: Path | None) -> None:
    """Record a `kiso up`. `saved_env` is the file in which Kiso keeps its providers.

    `nodes` are by the id of the file's machine that each was made for, with only Kiso's `settings`.
    """
    # Kiso may have rebuilt any machine at its old address, and checks no host key itself.
    known_hosts_file(experiment.path).unlink(missing_ok=True)
    record = _Record(
        declared=dict(machine_counts(_asked_of_kiso(experiment))),
        nodes=[_stored(node, declared_id) for declared_id, node in nodes.items()],
        saved_env=str(saved_env) if saved_env else None,
        vagrant_folder=str(Path.cwd() / ".vagrant"),
        identities=[as_declared(node) for node in _asked_of_kiso(experiment)],
    )
    write_record(_state_file(experiment.path), record)


def remember_login(experiment_file: Path, node: Node) -> None:
    with _recording:
        if record := read_record(_Record, _state_file(experiment_file)):
            nodes = [replace(n, login=node.login) if n.id == node.id else n for n in record.nodes]
            write_record(_state_file(experiment_file), replace(record, nodes=nodes))


def has_machines(experiment_file: Path) -> bool:
    """Tell whether `kiso up` made this file's machines, and `kiso down` has not run since."""
    return _read_if_current(experiment_file) is not None


def recorded_nodes(experiment_file: Path) -> list[Node]:
    """Return the machines as the last `kiso up` left them, whatever the file has now."""
    record, file = _read_if_current(experiment_file), Place(str(experiment_file))
    return [_node(stored, None, file) for stored in record.nodes] if record else []


def released_by_kiso(experiment_file: Path) -> Callable[[str], bool]:
    """Return a test for the ids of machines that `kiso down` or `kiso up --force` has destroyed."""
    record = _read_if_current(experiment_file)
    down = record is None and _state_file(experiment_file).exists()

    def released(node_id: str) -> bool:
        if record and node_id.startswith(f"{ID_PREFIX}vagrant/"):
            return not _vagrant_has(record, node_id.rpartition("/")[2])
        return down and node_id.startswith(ID_PREFIX)

    return released


def given_by_kiso(experiment: Experiment) -> KisoMachines | None:
    # A file of `ssh` sites alone may list the machines that Kiso once made for it.
    asked = _asked_of_kiso(experiment)
    record = _read_if_current(experiment.path) if asked else None
    if record is None:
        return None
    known = record.identities or in_numbered_order(
        inferred_identity(stored.declared_id, [], stored.site, stored.testbed)
        for stored in record.nodes
        if stored.declared_id
    )
    declared = recognise(asked, known)
    by_id: dict[str | None, Node] = {node.id: node for node in declared}
    file = Place(str(experiment.path))
    nodes = [_node(stored, by_id.get(stored.declared_id), file) for stored in record.nodes]
    return KisoMachines(nodes, declared, record.declared, Path(record.vagrant_folder).parent)


def machine_counts(nodes: Sequence[Node]) -> Counter[str]:
    return Counter(f"[{', '.join(sorted(n.settings['labels']))}] on {n.site}" for n in nodes)


def _asked_of_kiso(experiment: Experiment) -> list[Node]:
    return [node for node in experiment.nodes if node.testbed != "ssh"]


def _stored(node: Node, declared_id: str) -> _StoredNode:
    return _StoredNode(
        *(node.name, node.id, node.site, node.testbed, node.zone),
        *(node.address, node.public_address, declared_id),
        labels=list(node.labels),
        settings=dict(node.settings),
        login=node.login,
    )


def _node(stored: _StoredNode, declared: Node | None, file: Place) -> Node:
    return Node(
        *(stored.name, stored.id, stored.site, stored.testbed, stored.zone),
        labels=tuple(stored.labels),
        place=declared.place if declared else file,
        settings={**(declared.settings if declared else {}), **stored.settings},
        address=stored.address,
        public_address=stored.public_address,
        login=stored.login,
    )


def _state_file(experiment_file: Path) -> Path:
    return state_folder(experiment_file) / "kiso.json"


def _read_if_current(experiment_file: Path) -> _Record | None:
    """Read the record, unless `kiso down` has run. It calls no plugin, but it leaves traces."""
    record = read_record(_Record, _state_file(experiment_file))
    if record is None:
        return None
    if vagrant := [node.name for node in record.nodes if node.testbed == "vagrant"]:
        gone = not any(_vagrant_has(record, name) for name in vagrant)
    else:
        gone = record.saved_env is not None and _lost_its_providers(Path(record.saved_env))
    return None if gone else record


def _vagrant_has(record: _Record, name: str) -> bool:
    return any(Path(record.vagrant_folder, "machines", name).glob("*/id"))


def _lost_its_providers(saved_env: Path) -> bool:
    # Unpickling would import Kiso and run code, so this only reads the strings.
    try:
        return all(
            value != "providers" for _, value, _ in pickletools.genops(saved_env.read_bytes())
        )
    except (OSError, ValueError):
        return False
