"""From HTCondor's name for a machine to the node and the site that the user knows."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from kiso_htcondor.records import MemberRecord


class Places:
    def __init__(self, members: Iterable[MemberRecord]) -> None:
        self._members = {member.machine.lower(): member for member in members}

    def find(self, slot: str | None, site: str | None = None) -> tuple[str | None, str | None]:
        """A machine that has left the pool keeps HTCondor's name, and the site that it told."""
        machine = (slot or "").rpartition("@")[2]
        if member := self._members.get(machine.lower()):
            return member.name, member.site
        return sys.intern(machine) or None, site
