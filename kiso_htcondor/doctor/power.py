"""Sleeping nodes: what they would offer a waiting job, and what is wrong with them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from kiso_htcondor.base.errors import Finding
from kiso_htcondor.model.experiment import Pool
from kiso_htcondor.plan.digests import settings_digest
from kiso_htcondor.pool import LivePool
from kiso_htcondor.pool.power import FAILURES_ALLOWED, PowerView


@dataclass(frozen=True)
class SleepingNodes:
    """The nodes that a controller could wake."""

    view: PowerView = field(default_factory=PowerView)
    ads: Sequence[str] = ()  # of each one's slots

    @classmethod
    def read(cls, live: LivePool, pool: Pool) -> SleepingNodes:
        book = live.power(pool)
        view = book.read()
        return cls(view, list(book.kept("slots", filter(view.can_wake, pool.scaled)).values()))


def diagnose_power(pool: Pool, view: PowerView) -> Iterator[Finding]:
    outdated = []
    for member in pool.members:
        power = view.of(member)
        if not power or power.state == "awake":
            continue
        if given_up := view.given_up(member):
            yield given_up
        elif power.state != "asleep" and not view.controlled:
            yield member.node.finding(
                f"it was left {power.state}, so its machine may be running, and no controller is",
                "Run `kiso-htcondor autoscale`, or `kiso-htcondor up`.",
                code="controller_stopped",
            )
        elif power.cause:
            failures = max(power.failures, power.stop_failures)
            what = f"try {failures} of {FAILURES_ALLOWED} failed"
            if not failures:
                what = "it does not answer, but may still be running"
            finding = member.node.finding(
                f"{what}: {power.cause}", power.fix, power.evidence, code="power_failed"
            )
            yield replace(finding, broken=False)
        elif power.settings != settings_digest(member):
            outdated.append(member.name)
    if outdated:
        yield Finding(
            "sleeping nodes have yet to get a change, so jobs are matched with their old slots",
            "If a job needs the change, run `kiso-htcondor up --wake`.",
            ", ".join(outdated),
            broken=False,
            code="asleep",
        )
