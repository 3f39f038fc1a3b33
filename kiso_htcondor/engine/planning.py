"""Between the survey and the pure plan: the questions that need a node or a testbed."""

from __future__ import annotations

import secrets
from collections.abc import Mapping

from kiso_htcondor.condor.tokens import KEY_BYTES
from kiso_htcondor.engine.departures import guard_queue, identity
from kiso_htcondor.errors import InputError, Problem, StepError
from kiso_htcondor.model import Experiment, Member, Pool
from kiso_htcondor.observe import Survey
from kiso_htcondor.plan.pool import plan_pool
from kiso_htcondor.plan.wanted import Policy, PoolPlan
from kiso_htcondor.records import MemberRecord
from kiso_htcondor.sites.base import PublicAddress


def refuse_twins(experiment: Experiment, survey: Survey) -> None:
    first: dict[object, Member] = {}
    for member in experiment.members:
        if (seen := survey.seen.get(member.name)) and member.node.testbed == "ssh":
            twin = first.setdefault(identity(seen), member)
            if twin is not member:
                message = f"{member.name} is the same machine as {twin.name} at {twin.node.place}"
                fix = "List the machine once, with all its labels."
                raise InputError([Problem(member.node.place, message, fix)])


def protect_queues(pool: Pool, survey: Survey, policy: Policy) -> None:
    """Leave a node as it is rather than take its schedd from under its jobs."""
    for member in pool.members:
        if member.name in survey.seen and not member.submits:
            why = "it is no longer a submit node"
            if finding := guard_queue(survey, member, policy, why):
                survey.fail(member, StepError(finding.cause, finding.fix, finding.evidence))


def plan_surveyed(
    pool: Pool,
    survey: Survey,
    public: Mapping[str, PublicAddress],
    policy: Policy,
    still_leaving: Mapping[str, MemberRecord],
) -> PoolPlan:
    seen = {m.name: survey.seen[m.name] for m in pool.members if m.name in survey.seen}
    return plan_pool(pool, seen, public, secrets.token_bytes(KEY_BYTES), policy, still_leaving)
