"""Applying plans to a pool that may be live: check first, upgrade in waves, and roll back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from kiso_htcondor.apply.relay import Outcome
from kiso_htcondor.engine.prove import await_daemons, mend_call_backs
from kiso_htcondor.engine.run import Run
from kiso_htcondor.errors import Finding, InputError, Problem
from kiso_htcondor.plan import undo
from kiso_htcondor.plan.config import users_place
from kiso_htcondor.plan.wanted import NodePlan, Policy, PoolPlan
from kiso_htcondor.steps import Step
from kiso_htcondor.verify import effective


def check_config_first(run: Run, plans: Sequence[PoolPlan]) -> None:
    """Ask the nodes that have HTCondor, so that a rejected file changes none of them."""
    for pool in plans:
        installed = [node for name, node in pool.nodes.items() if run.survey.seen[name].installed]
        for warning in effective.judge(run.survey, pool.pool, installed):
            run.progress.warn(str(warning))
    distinct = {}
    for plan in (node for pool in plans for node in pool.nodes.values()):
        seen = run.survey.seen[plan.member.name]
        users = {n: text for n, text in plan.config.items() if users_place(plan.member, n, 1)}
        if seen.installed and not users.items() <= seen.config.items():
            distinct[(seen.packages.condor_version, *users.items())] = plan
    check = {"htcondor_configure_check_only": True}
    outcomes = run.apply(
        {
            p.member: {Step.CONFIGURE: {**p.steps[Step.CONFIGURE], **check}}
            for p in distinct.values()
        }
    )
    if problems := [
        problem for p in distinct.values() if (problem := _rejection(p, outcomes[p.member.name]))
    ]:
        raise InputError(problems)


def apply_plans(run: Run, plans: Sequence[PoolPlan]) -> dict[str, Finding]:
    """Return the failures, by node name."""
    findings: dict[str, Finding] = {}
    waves = {id(pool): list(_waves(pool)) for pool in plans}
    for number in range(max(map(len, waves.values()), default=0)):
        due = [(pool, waves[id(pool)][number]) for pool in plans if number < len(waves[id(pool)])]
        nodes = [node for _, wave in due for node in wave]
        outcomes = run.apply({node.member: node.steps for node in nodes})
        for node in nodes:
            if node.steps and (finding := _failure(node, outcomes[node.member.name])):
                findings[node.member.name] = finding
        for pool, wave in due:
            later = waves[id(pool)][number + 1 :]
            if later and not _wave_is_back(run, pool, wave, findings):
                cause = "it was left as it was, because the upgrade failed on another node"
                for member in (node.member for rest in later for node in rest if node.steps):
                    findings[member.name] = member.node.finding(cause, "Mend that node first.")
                del waves[id(pool)][number + 1 :]
    for pool in plans:
        _judge_new_nodes(run, pool, findings)
    return findings


def _judge_new_nodes(run: Run, plan: PoolPlan, findings: dict[str, Finding]) -> None:
    """They had no parser to ask beforehand."""
    seen = run.survey.seen
    new = [n for name, n in plan.nodes.items() if not (seen[name].installed or name in findings)]
    try:
        for warning in effective.judge(run.survey, plan.pool, new):
            run.progress.warn(str(warning))
    except InputError as refusal:
        [problem] = refusal.problems
        for member in (node.member for node in new):
            if problem.place in [
                *(e.place for e in member.entries),
                *(s.place for s in member.statements),
            ]:
                cause = f"{problem.place}: {problem.message}"
                findings[member.name] = member.node.finding(cause, problem.fix)


def roll_back(
    run: Run, plan: PoolPlan, findings: Mapping[str, Finding], policy: Policy
) -> list[Finding]:
    """Restore the nodes that a new configuration broke; all, if it changed the manager's too."""
    seen, manager = run.survey.seen, plan.pool.manager
    changed = {n: node for n, node in plan.nodes.items() if undo.can_roll_back(node, seen[n])}
    if not findings or manager.name not in changed:
        changed = {name: node for name, node in changed.items() if name in findings}
    if not changed:
        return []
    run.progress.note("the new configuration does not work, so the old one is put back")
    failures = run.apply_or_find(
        {node.member: undo.roll_back(node, seen[name], policy) for name, node in changed.items()}
    )
    awaited = {manager.name: plan.nodes[manager.name], **changed}
    back = await_daemons(run, plan.pool, awaited)
    failures += mend_call_backs(run, plan.pool, awaited, policy, back).findings.values()
    state = "" if failures else ", and their daemons are back"
    return [
        *failures,
        Finding(
            f"the previous configuration was put back on {', '.join(changed)}{state}",
            "Correct the change, then run `kiso-htcondor up` again.",
        ),
    ]


def _waves(plan: PoolPlan) -> Iterator[list[NodePlan]]:
    """Upgrade the manager, then the submit nodes, then a quarter of the others at a time."""
    nodes = list(plan.nodes.values())
    upgrades = [node for node in nodes if node.upgrade and not node.member.manages]
    yield [node for node in nodes if not node.upgrade or node.member.manages]
    if submitters := [node for node in upgrades if node.member.submits]:
        yield submitters
    others = [node for node in upgrades if not node.member.submits]
    size = max(1, len(others) // 4)
    for start in range(0, len(others), size):
        yield others[start : start + size]


def _wave_is_back(
    run: Run, plan: PoolPlan, wave: Sequence[NodePlan], findings: dict[str, Finding]
) -> bool:
    awaited = {n.member.name: n for n in (plan.nodes[plan.pool.manager.name], *wave)}
    if findings.keys().isdisjoint(awaited):
        findings.update(await_daemons(run, plan.pool, awaited).findings)
    return findings.keys().isdisjoint(awaited)


def _failure(plan: NodePlan, outcome: Outcome) -> Finding | None:
    if problem := _rejection(plan, outcome):
        return plan.member.node.finding(f"{problem.place}: {problem.message}", problem.fix)
    return outcome.error.about(plan.member.node) if outcome.error else None


def _rejection(plan: NodePlan, outcome: Outcome) -> Problem | None:
    place = outcome.rejected and users_place(plan.member, *outcome.rejected)
    if not place or not outcome.error:
        return None
    return effective.rejected_line(place, outcome.error.evidence)
