"""Mending nodes behind NAT that started just as their manager stopped.

Such a node's daemons advertise no call-back address, and a reconfig does not give them one.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from kiso_htcondor.condor.collector import Listing
from kiso_htcondor.engine.run import Run
from kiso_htcondor.errors import Finding
from kiso_htcondor.model import Pool
from kiso_htcondor.observe import Survey
from kiso_htcondor.plan import undo
from kiso_htcondor.plan.wanted import NodePlan, Policy
from kiso_htcondor.steps import Step
from kiso_htcondor.verify.listing import forget


def started_uncallable(plans: Mapping[str, NodePlan], listing: Listing) -> list[NodePlan]:
    return [
        plan
        for plan in plans.values()
        if Step.START in plan.steps
        and plan.endpoint.uses_ccb
        and listing.lacks_call_back(plan.member)
    ]


def restart(
    run: Run, pool: Pool, plans: Sequence[NodePlan], listing: Listing, policy: Policy
) -> dict[str, Finding]:
    """Restart the nodes as they now are, and drop their old ads. Return the failures, by name."""
    members = [plan.member for plan in plans]
    for member in members:
        run.progress.step(member.name, "it missed the manager at its start, so it starts again")
    # The run's own survey must keep what the nodes had before, for a rollback.
    now = Survey(run.survey.connections)
    now.observe(members)
    failures = now.findings(members) + run.apply_or_find(
        {m: undo.restart(now.seen[m.name], policy) for m in members if m.name in now.seen}
    )
    old = [(plan.endpoint.machine, daemon) for plan in plans for daemon in ("startd", "schedd")]
    forget(run.survey, pool, listing, old)
    return {str(finding.node): finding for finding in failures}
