"""What the engine needs from a testbed."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

from kiso_htcondor.model import Node
from kiso_htcondor.progress import Progress


class Machines(Protocol):
    """Where an experiment's nodes come from."""

    disposable: bool  # `destroy` deletes the machines, so `down` need not clean them

    def find(self) -> list[Node]:
        """Return the experiment's nodes, creating nothing. One that is missing has no login."""

    def create(self, progress: Progress) -> list[Node]:
        """Create or start the missing nodes, and return all, each with a login and an address."""

    def prune(
        self, progress: Progress, *, retired: Collection[str] = (), force: bool = False
    ) -> None:
        """Destroy the machines of ours that the file no longer names.

        The queues of the `retired` node ids have been seen to. Any other machine that holds jobs,
        or cannot say, is kept unless `force`.
        """

    def destroy(self, progress: Progress) -> None:
        """Destroy every machine of ours, and never anyone else's."""


@dataclass(frozen=True)
class PublicInterface:
    """A network card that carries a public address, and that the node must set up itself."""

    mac: str
    prefix_length: int
    gateway: str


@dataclass(frozen=True)
class PublicAddress:
    address: str
    interface: PublicInterface | None = None  # None: NAT, or a card that is already set up
    ours: bool = False  # we allocated it, so `down` releases it
    reserved: bool = False  # we attached it, but it is a lease's, so `down` only detaches it


class PublicAddresses(Protocol):
    """The public addresses of one experiment on one testbed. Failures are PoolErrors."""

    def find(self, nodes: Sequence[Node]) -> dict[str, PublicAddress]:
        """Return the addresses already attached, by node name, and change nothing."""

    def attach(
        self, nodes: Sequence[Node], port: int, progress: Progress
    ) -> dict[str, PublicAddress]:
        """Give each node an address unless it has one, and open `port` outside the node."""

    def release(self, nodes: Sequence[Node], progress: Progress) -> list[str]:
        """Release what we allocated at these nodes' sites, though the nodes may be gone."""
