"""What the engine needs from a site."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from kiso_htcondor.base.errors import Problem, StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.model.experiment import Node
from kiso_htcondor.model.login import Login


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


@dataclass(frozen=True)
class Lease:
    site: str
    ends: datetime | None  # in UTC
    cause: str | None = None  # why the end is not known


class Provider(ABC):
    """One site's machines and their public addresses.

    The defaults suit machines that someone else makes and removes, at a site that lends no address.
    """

    disposable = False  # `destroy` deletes the machines, so `down` need not clean them
    lends_addresses = False

    @abstractmethod
    def find(self) -> list[Node]:
        """Return the site's nodes, creating nothing. One that is missing has no login."""

    def preflight(self) -> list[Problem]:
        """Return what would stop `create`, so that no other site makes machines in vain."""
        return []

    def create(self, progress: Progress) -> list[Node]:
        """Create or start the missing nodes, and return all, each with a login and an address.

        Where one pool is chosen, only its nodes count as missing.
        """
        return self.find()

    def start(self, node: Node, seconds: float) -> Node:
        """Turn on a machine that `stop` turned off, and return it as it is now reached.

        It need not have booted yet. `create` leaves such machines off.
        """
        raise StepError(
            "it is stopped, and its site cannot start it",
            "Start the machine yourself.",
            code="power_failed",
        )

    def stop(self, node: Node, seconds: float) -> None:
        """Turn a machine off, and keep its disk."""
        raise NotImplementedError

    def unwanted(self) -> dict[str, str]:
        """Name the machines of ours that the file no longer has, by node id."""
        return {}

    def unwanted_logins(self) -> dict[str, Login]:
        """Return how to log in to those of them that may hold a queue, by node id."""
        return {}

    def remove(self, node_ids: Collection[str], progress: Progress) -> None:  # noqa: B027
        """Destroy those of these machines that are ours, whatever they hold."""

    def destroy(self, progress: Progress) -> None:  # noqa: B027
        """Destroy every machine of ours, and never anyone else's."""

    def find_public(self, nodes: Sequence[Node]) -> dict[str, PublicAddress]:
        """Return the addresses already attached, by node name, and change nothing."""
        return {}

    def attach_public(
        self, nodes: Sequence[Node], port: int, progress: Progress
    ) -> dict[str, PublicAddress]:
        """Give each node an address unless it has one, and open `port` outside the node."""
        return {}

    def release_public(self, nodes: Sequence[Node], progress: Progress) -> list[str]:
        """Release the addresses that we allocated at the site, though its nodes may be gone."""
        return []
