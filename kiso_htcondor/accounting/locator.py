"""From what HTCondor tells of a machine to the node, the site and the pool that the user knows."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kiso_htcondor.condor.names import GUEST_SUFFIX
from kiso_htcondor.model.experiment import DEFAULT_PORT
from kiso_htcondor.model.records import MemberRecord

_ADDRESS = re.compile(r"<?(?:\[([^\]]+)\]|([^\s,:?>]+))(?::(\d+))?")


class Location(NamedTuple):
    node: str | None
    site: str | None
    pool: str | None


@dataclass(frozen=True)
class KnownPool:
    name: str | None = None
    members: Sequence[MemberRecord] = ()  # none, if the pool is someone else's
    domain: str | None = None  # the UID_DOMAIN of those
    managers: Collection[str] = ()  # the addresses that the file gives its manager
    link: str | None = None  # its collector in the submit node's FLOCK_TO
    joined: bool = False


class Locator:
    """As one submit node sees them. A machine's name may be that of one in another pool."""

    def __init__(
        self,
        home: KnownPool | None = None,
        others: Sequence[KnownPool] = (),
        node_names: Iterable[str] = (),
    ) -> None:
        self._home, self._others = home or KnownPool(), others
        self._links = {_endpoint(pool.link): pool for pool in others if pool.link}
        self._members = {
            (pool.name, member.machine.lower()): member
            for pool in (self._home, *others)
            for member in pool.members
        }
        self._taken = {*node_names, *(member.name for member in self._members.values())}

    def of_job(self, slot: str | None, site: str | None, remote_pool: str) -> Location:
        """A job's ad names the collector that it flocked to."""
        if not remote_pool:
            return self._within(self._home, slot, site)
        pool = self._links.get(_endpoint(remote_pool)) or _by_manager(remote_pool, self._others)
        return self._within(pool or _stranger(remote_pool), slot, site)

    def of_event(
        self, slot: str | None, site: str | None, domain: str | None, collector: str | None
    ) -> Location:
        """An event has only the slot's word: its name for its collector, and of ours its domain."""
        machine = (slot or "").rpartition("@")[2].lower()
        pool = self._pool_of(machine, domain or "", collector) if collector else self._home
        return self._within(pool, slot, site)

    def _pool_of(self, machine: str, domain: str, collector: str) -> KnownPool:
        home, is_guest = self._home, machine.endswith(GUEST_SUFFIX)
        if linked := self._links.get(_endpoint(collector)):
            return linked
        others = list(self._links.values()) or self._others  # a link may have been taken out since
        if known := next((p for p in (home, *others) if p.domain == domain), None):
            return known
        calls_home = _endpoint(collector)[0] in home.managers
        # Private ranges repeat, so a stranger's manager may have the address of ours.
        if calls_home and (is_guest or home.joined or not self._links):
            return home
        if known := _by_manager(collector, (p for p in others if is_guest or not p.domain)):
            return known
        if (home.joined and not self._links) or (is_guest and not home.joined):
            return home
        strangers = [pool for pool in self._links.values() if not pool.members]
        return strangers[0] if len(strangers) == 1 and not home.joined else _stranger(collector)

    def _within(self, pool: KnownPool, slot: str | None, site: str | None) -> Location:
        """A machine that is no member keeps HTCondor's name, and the site that it told."""
        machine = (slot or "").rpartition("@")[2]
        if member := self._members.get((pool.name, machine.lower())):
            return Location(member.name, member.site, pool.name)
        is_ours = pool is self._home and not pool.joined
        if machine in self._taken and not is_ours:
            machine = f"{machine}@{pool.name}"
        return Location(sys.intern(machine) or None, site, pool.name if machine else None)


def _by_manager(collector: str, pools: Iterable[KnownPool]) -> KnownPool | None:
    host = _endpoint(collector)[0]
    return next((pool for pool in pools if host in pool.managers), None)


def _endpoint(collector: str) -> tuple[str, int]:
    found = _ADDRESS.match(collector.strip().lower())
    return (found[1] or found[2], int(found[3] or DEFAULT_PORT)) if found else ("", 0)


def _stranger(collector: str) -> KnownPool:
    return KnownPool(sys.intern(collector.removesuffix(f":{DEFAULT_PORT}")))
