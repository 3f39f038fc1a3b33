"""Machines that already exist. The file says all there is to know about them."""

from __future__ import annotations

from collections.abc import Collection

from kiso_htcondor.model import Experiment, Node
from kiso_htcondor.progress import Progress


class SshMachines:
    disposable = False

    def __init__(self, experiment: Experiment) -> None:
        self._nodes = experiment.nodes

    def find(self) -> list[Node]:
        return list(self._nodes)

    def create(self, progress: Progress) -> list[Node]:
        return self.find()

    def prune(
        self, progress: Progress, *, retired: Collection[str] = (), force: bool = False
    ) -> None:
        """Leave the machines alone: they are the user's."""

    def destroy(self, progress: Progress) -> None:
        """Leave the machines alone: they are the user's."""
