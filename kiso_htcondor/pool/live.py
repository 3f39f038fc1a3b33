"""The nodes of one command, over its connections."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.condor.closed_queue import CLOSED_FILE, reopen_queue
from kiso_htcondor.condor.collector import Collector
from kiso_htcondor.condor.holdings import Holdings, close_if_empty, holdings
from kiso_htcondor.condor.names import GUEST_SUFFIX
from kiso_htcondor.condor.schedd import Schedd
from kiso_htcondor.condor.timing import oldest_fresh_ad
from kiso_htcondor.model.experiment import JoinedPool, Member, Pool
from kiso_htcondor.observe import Observation, observe
from kiso_htcondor.pool.locks import ManagerLocks
from kiso_htcondor.pool.power import PowerBook
from kiso_htcondor.pool.snapshot import Snapshot
from kiso_htcondor.remote.connect import Connections, Outcome, for_each, lent_or_new
from kiso_htcondor.remote.host import Host

_OTHERS_CLOCK_SECONDS = 120  # by which the clock of another's manager may differ from our nodes'


class LivePool:
    """It keeps connections and locks. What the nodes have is in the snapshots that it hands out."""

    def __init__(self, connections: Connections, locks: ManagerLocks) -> None:
        self.connections, self._locks = connections, locks
        self._closed: list[Member] = []  # whose queues this command has closed

    def host(self, member: Member) -> Host:
        return self.connections.host(member.node)

    def schedd(self, member: Member, seconds: int = 30) -> Schedd:
        return Schedd(self.host(member), seconds)

    def collector(
        self, pool: Pool, machines: Mapping[str, str], *, asked_on: Member | None = None
    ) -> Collector:
        """`machines` maps members' names to HTCondor's for them."""
        host = self.host(asked_on or pool.head)
        if not isinstance(pool, JoinedPool):
            return Collector(host, machines, oldest_fresh_ad(pool))
        guests = f'substr(Machine, -{len(GUEST_SUFFIX)}) =?= "{GUEST_SUFFIX}"'
        return Collector(host, machines, oldest_fresh_ad(pool) + _OTHERS_CLOCK_SECONDS, guests)

    def power(self, pool: Pool, token: str | None = None) -> PowerBook:
        return PowerBook(self.host(pool.head), token)

    def lock(self, manager: Member) -> None:
        """Until the command ends."""
        self._locks.try_to_take(manager.node)
        if self._locks.wait_for_busy():
            self._locks.try_to_take(manager.node)  # raises, if the wait has failed

    def on_each(
        self, members: Iterable[Member], work: Callable[[Member], Outcome]
    ) -> list[tuple[Member, Outcome | StepError]]:
        """As `for_each`, but those go first whose logins the others' would displace."""
        given = list(members)
        turns = sorted(given, key=lambda member: not self.connections.is_open_to(member.node))
        outcomes = {member.name: outcome for member, outcome in for_each(turns, work)}
        return [(member, outcomes[member.name]) for member in given]

    def look(self, members: Iterable[Member]) -> Snapshot:
        return Snapshot({m.name: seen for m, seen in self.on_each(members, self._observe)})

    def lock_and_look(self, members: Sequence[Member]) -> Snapshot:
        """Lock the managers among the members until the command ends.

        A queue that is still closed then was left so by a command that has died, and is opened.
        """

        def lock_and_observe(member: Member) -> Observation:
            if member.keeps_record:
                self._locks.try_to_take(member.node)
            return self._observe(member)

        def reopen(member: Member) -> Observation:
            reopen_queue(self.host(member), holding_lock=member.keeps_record)
            return self._observe(member)

        while True:
            outcomes = for_each(members, lock_and_observe)
            if not self._locks.wait_for_busy():
                break
        closed = [m for m, o in outcomes if isinstance(o, Observation) and CLOSED_FILE in o.config]
        return Snapshot({m.name: seen for m, seen in (*outcomes, *for_each(closed, reopen))})

    def holdings(
        self, members: Iterable[Member], *, close: bool
    ) -> dict[Member, Holdings | StepError]:
        """Of those that hold anything, or cannot say. Closed queues reopen if the command fails."""

        def look(member: Member) -> Holdings | None:
            if not close:
                return holdings(self.host(member))
            self._closed.append(member)
            self._locks.try_to_take(member.node)  # or a `run` would reopen it
            return close_if_empty(self.host(member))

        return {member: held for member, held in for_each(members, look) if held}

    def expect_loss(self, node_ids: Collection[str]) -> None:
        """These machines are to be destroyed, so that the end of their locks is no failure."""
        self._locks.doomed.update(node_ids)

    def reopen_queues(self) -> None:
        """Any that cannot be reached is left to the next `up` or `run`."""
        for_each(self._closed, lambda member: reopen_queue(self.host(member), holding_lock=True))

    def _observe(self, member: Member) -> Observation:
        return observe(self.host(member), member)


@contextlib.contextmanager
def connect(
    progress: Progress | None = None,
    *,
    connect_seconds: float = 10,
    begun: Connections | None = None,
) -> Iterator[LivePool]:
    with (
        lent_or_new(begun, connect_seconds) as connections,
        contextlib.closing(ManagerLocks(connections, progress or Progress())) as locks,
    ):
        live = LivePool(connections, locks)
        try:
            yield live
        except (Exception, KeyboardInterrupt):
            live.reopen_queues()
            raise
