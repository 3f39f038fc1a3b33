"""Following a pool's planned nodes until the collector lists them as it should."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from kiso_htcondor.base.errors import Finding
from kiso_htcondor.condor.collector import Collector, Listing, advertise_now
from kiso_htcondor.doctor.nodes import diagnose_nodes, not_listed
from kiso_htcondor.model.experiment import Member, Pool
from kiso_htcondor.model.records import Endpoint
from kiso_htcondor.model.steps import Step
from kiso_htcondor.plan import undo
from kiso_htcondor.plan.wanted import NodePlan, Policy
from kiso_htcondor.reconcile.session import Session
from kiso_htcondor.remote.connect import for_each
from kiso_htcondor.verify.slots import Closure, closure, closures
from kiso_htcondor.verify.stuck import free_stuck, stuck_slots

_ROUND_SECONDS = 10
_PATIENCE_SECONDS = 150
# A master advertises itself only five seconds after its start, and no job needs its ad.
LATE_DAEMONS = ("master",)

Findings = dict[str, Finding]  # by node name


@dataclass(frozen=True)
class Watch:
    session: Session
    pool: Pool
    plans: Mapping[str, NodePlan]  # by name, the manager's among them

    @cached_property
    def members(self) -> list[Member]:
        return [plan.member for plan in self.plans.values()]

    @cached_property
    def endpoints(self) -> dict[str, Endpoint]:
        return {name: plan.endpoint for name, plan in self.plans.items()}

    @cached_property
    def collector(self) -> Collector:
        machines = {name: endpoint.machine for name, endpoint in self.endpoints.items()}
        return self.session.live.collector(self.pool, machines)

    def narrowed_to(self, names: Iterable[str]) -> Watch:
        """The manager always stays."""
        kept = set(names)
        plans = {n: plan for n, plan in self.plans.items() if n in kept or plan.member.keeps_record}
        return replace(self, plans=plans)

    def diagnose(self, listing: Listing, suspects: Sequence[Member]) -> Findings:
        return diagnose_nodes(self.session.live, self.pool, self.endpoints, listing, suspects)

    def advertise_now(self, members: Iterable[Member]) -> None:
        for_each(map(self.session.live.host, members), advertise_now)

    def await_daemons(
        self, *, ignoring: Collection[str] = (), new_address: bool = False
    ) -> tuple[Listing, Findings]:
        """Stop early when two looks in a row show the same causes.

        A new public address looks blocked for up to a minute, so then the whole time is waited.
        """
        deadline = time.monotonic() + _PATIENCE_SECONDS
        earlier: dict[str, str] = {}
        while True:
            listing = self.collector.listing(self.members, _ROUND_SECONDS, ignoring)
            missing = {m.name: m for m in self.members if listing.missing(m, ignoring)}
            if not missing:
                return listing, {}
            for name, member in missing.items():
                waiting = f"waiting for its {', '.join(listing.missing(member))}"
                self.session.progress.step(name, waiting)
            suspects = [m for m in self.members if m.name in missing or m.manages]
            findings = self.diagnose(listing, suspects)
            causes = {name: finding.cause for name, finding in findings.items()}
            # Without the manager, the others are missing for that reason alone.
            roots = [m for m in missing.values() if m.manages] or list(missing.values())
            settled = causes == earlier and all(member.name in findings for member in roots)
            if (settled and not new_address) or time.monotonic() > deadline:
                return listing, {m.name: not_listed(m, listing) for m in roots} | findings
            earlier = causes
            self.advertise_now(m for name, m in missing.items() if name not in findings)

    def await_callable(
        self, policy: Policy, *, ignoring: Collection[str] = (), new_address: bool = False
    ) -> tuple[Listing, Findings]:
        """Await the daemons, and give one more start to those that have no call-back address.

        That befalls a node behind NAT which starts as its manager stops, and no reconfig mends it.
        """
        listing, findings = self.await_daemons(ignoring=ignoring, new_address=new_address)
        uncallable = [
            plan.member
            for plan in self.plans.values()
            if Step.START in plan.steps
            and plan.endpoint.uses_ccb
            and listing.lacks_call_back(plan.member)
        ]
        if not uncallable:
            return listing, findings
        failures = self._restart(uncallable, policy)
        machines = (self.endpoints[member.name].machine for member in uncallable)
        self.collector.forget(listing, [(m, d) for m in machines for d in ("startd", "schedd")])
        self.advertise_now(uncallable)
        listing, findings = self.await_daemons(ignoring=LATE_DAEMONS)
        return listing, findings | by_node(failures)

    def free_slots(self, listing: Listing) -> list[Finding]:
        stuck = stuck_slots(self.session.live, self.pool, listing)
        for slot in stuck:
            self.session.progress.note(f"{slot.member.name}: freeing a stuck slot: {slot}")
        return free_stuck(self.session.live, self.collector, stuck)

    def closed_nodes(self, members: Iterable[Member], listing: Listing) -> dict[str, Closure]:
        """An ad may predate the change that has just opened its node, so wait for a newer one."""
        suspects = [member for member in members if closure(member, listing)]
        changed = [member for member in suspects if self.plans[member.name].steps]
        asked = time.monotonic()
        self.advertise_now(changed)
        while (waited := time.monotonic() - asked) < _ROUND_SECONDS and any(
            ad.age >= waited - 1 for member in changed for ad in listing.ads(member, "startd")
        ):
            time.sleep(0.5)
            listing = self.collector.listing()
        return closures(suspects, listing)

    def _restart(self, members: Sequence[Member], policy: Policy) -> list[Finding]:
        for member in members:
            why = "it missed the manager at its start, so it starts again"
            self.session.progress.step(member.name, why)
        now = self.session.live.look(members)
        work = {m: undo.restart(now.seen[m.name], policy) for m in members if m.name in now.seen}
        return now.findings(members) + self.session.play_or_find(work, now)


def by_node(findings: Iterable[Finding]) -> Findings:
    return {str(finding.node): finding for finding in findings}
