"""When the sites' leases end. A testbed may be slow or down, so it is asked in the background."""

from __future__ import annotations

import threading
import time

from kiso_htcondor.sites.base import Lease
from kiso_htcondor.sites.sites import Sites

_FRESH_SECONDS = 300  # a lease can be extended


class LeaseWatch:
    def __init__(self, sites: Sites) -> None:
        self._questions = sites.lease_questions()
        self._known = {
            site: Lease(site, None, "the testbed has not answered yet") for site in self._questions
        }
        self._ask()

    def leases(self, *, patience: float = 0) -> list[Lease]:
        """Return what is known at most `patience` seconds after the testbeds were last asked."""
        for thread in self._threads:
            thread.join(max(0, self._asked + patience - time.monotonic()))
        stale = time.monotonic() - self._asked > _FRESH_SECONDS
        if stale and not any(thread.is_alive() for thread in self._threads):
            self._ask()
        return list(self._known.values())

    def first_end(self) -> Lease | None:
        """Never waits."""
        ends = {lease.ends: lease for lease in self.leases() if lease.ends}
        return ends[min(ends)] if ends else None

    def _ask(self) -> None:
        def ask(site: str) -> None:
            self._known[site] = self._questions[site]()

        self._asked = time.monotonic()
        # Daemons, so that a silent testbed does not keep the command from ending.
        self._threads = [
            threading.Thread(target=ask, args=(site,), daemon=True) for site in self._questions
        ]
        for thread in self._threads:
            thread.start()
