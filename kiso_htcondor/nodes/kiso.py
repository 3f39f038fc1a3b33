"""The machines that `kiso up` made. The plugin writes them down, so that no command needs Kiso."""

from __future__ import annotations

import pickletools
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kiso_htcondor.errors import InputError, Place, Problem
from kiso_htcondor.login import login_from_json, login_to_json
from kiso_htcondor.model import Experiment, Node
from kiso_htcondor.progress import Progress
from kiso_htcondor.state import read_state, state_folder, write_state

_COPIED = ("name", "id", "site", "testbed", "zone", "address", "public_address")


@dataclass(frozen=True)
class KisoNode:
    node: Node  # its `settings` are those that Kiso added
    declared_id: str | None  # the machine of the file that it was made for


def known_hosts_file(experiment_file: Path) -> Path:
    return state_folder(experiment_file) / "kiso_known_hosts"


def remember(experiment: Experiment, nodes: Sequence[KisoNode], saved_env: Path | None) -> None:
    """Record a `kiso up`. `saved_env` is the file in which Kiso keeps its providers."""
    # Kiso may have rebuilt any machine at its old address, and checks no host key itself.
    known_hosts_file(experiment.path).unlink(missing_ok=True)
    write_state(
        _state_file(experiment.path),
        {
            "declared": _census(experiment),
            "nodes": [_to_json(given) for given in nodes],
            "saved_env": saved_env and str(saved_env),
            "vagrant_folder": str(Path.cwd() / ".vagrant"),
        },
    )


def has_machines(experiment_file: Path) -> bool:
    return _read_if_current(experiment_file) is not None


class KisoMachines:
    disposable = False

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._place = Place(str(experiment.path))

    @staticmethod
    def knows(experiment: Experiment) -> bool:
        """Tell whether `kiso up` made this file's machines, and `kiso down` has not run since."""
        return has_machines(experiment.path)

    def find(self) -> list[Node]:
        state = _read_if_current(self._experiment.path)
        if state is None:
            return list(self._experiment.nodes)
        if change := self._change_since(state):
            Progress().warn(str(change))
        return [self._from_json(stored) for stored in state["nodes"]]

    def create(self, progress: Progress) -> list[Node]:
        state = _read_if_current(self._experiment.path)
        if state is None:
            raise InputError([self._never_made()])
        if change := self._change_since(state):
            raise InputError([change])
        return [self._from_json(stored) for stored in state["nodes"]]

    def prune(
        self, progress: Progress, *, retired: Collection[str] = (), force: bool = False
    ) -> None:
        """Leave the machines alone: they are Kiso's."""

    def destroy(self, progress: Progress) -> None:
        """Leave the machines alone: they are Kiso's."""

    def _never_made(self) -> Problem:
        nodes = self._experiment.nodes
        node = next((node for node in nodes if node.testbed != "vagrant"), nodes[0])
        return Problem(
            node.place,
            f"machines on {node.testbed} are made by Kiso, which has made none for this file",
            "Run `kiso up` first, or rehearse on this computer with `kiso-htcondor up --local`.",
        )

    def _change_since(self, state: dict[str, Any]) -> Problem | None:
        then, now = state["declared"], _census(self._experiment)
        changes = [
            f"{group}: {then.get(group, 0)} then, {now.get(group, 0)} now"
            for group in sorted({*then, *now})
            if then.get(group) != now.get(group)
        ]
        if not changes:
            return None
        return Problem(
            self._place,
            f"the machines have changed since `kiso up` ({'; '.join(changes)})",
            "Run `kiso up` again.",
        )

    def _from_json(self, stored: dict[str, Any]) -> Node:
        declared = next(
            (node for node in self._experiment.nodes if node.id == stored["declared_id"]), None
        )
        return Node(
            **{field: stored[field] for field in _COPIED},
            labels=tuple(stored["labels"]),
            place=declared.place if declared else self._place,
            settings={**(declared.settings if declared else {}), **stored["settings"]},
            login=stored["login"] and login_from_json(stored["login"]),
        )


def _to_json(given: KisoNode) -> dict[str, Any]:
    node = given.node
    return {
        **{field: getattr(node, field) for field in _COPIED},
        "declared_id": given.declared_id,
        "labels": node.labels,
        "settings": dict(node.settings),
        "login": node.login and login_to_json(node.login),
    }


def _census(experiment: Experiment) -> dict[str, int]:
    return Counter(
        f"[{', '.join(sorted(node.settings['labels']))}] on {node.site}"
        for node in experiment.nodes
    )


def _state_file(experiment_file: Path) -> Path:
    return state_folder(experiment_file) / "kiso.json"


def _read_if_current(experiment_file: Path) -> dict[str, Any] | None:
    """Read the record, unless `kiso down` has run. It calls no plugin, but it leaves traces."""
    state = read_state(_state_file(experiment_file))
    if state is None:
        return None
    if vagrant := [node["name"] for node in state["nodes"] if node["testbed"] == "vagrant"]:
        machines = Path(state["vagrant_folder"], "machines")
        gone = not any(any((machines / name).glob("*/id")) for name in vagrant)
    else:
        gone = bool(state["saved_env"]) and _lost_its_providers(Path(state["saved_env"]))
    return None if gone else state


def _lost_its_providers(saved_env: Path) -> bool:
    # Unpickling would import Kiso and run code, so this only reads the strings.
    try:
        return all(
            value != "providers" for _, value, _ in pickletools.genops(saved_env.read_bytes())
        )
    except (OSError, ValueError):
        return False
