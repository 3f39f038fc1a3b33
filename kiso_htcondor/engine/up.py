"""`up`: make the pool match the file, then prove it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from kiso_htcondor.condor import names
from kiso_htcondor.engine import change, planning
from kiso_htcondor.engine.addresses import attach_public
from kiso_htcondor.engine.departures import Departures, retire
from kiso_htcondor.engine.identities import as_observed, as_remembered, keep_copy
from kiso_htcondor.engine.prove import Proof, free_slots, prove
from kiso_htcondor.engine.report import NodeReport, UpReport, pool_reports
from kiso_htcondor.engine.run import Run, start_run
from kiso_htcondor.errors import Finding, PoolError, StepError
from kiso_htcondor.load import statements
from kiso_htcondor.model import Experiment, Member, Pool
from kiso_htcondor.plan import config, overrides
from kiso_htcondor.plan.pool import plan_without_manager
from kiso_htcondor.plan.wanted import Policy, PoolPlan
from kiso_htcondor.progress import Progress
from kiso_htcondor.remote.connect import for_each
from kiso_htcondor.sites.base import PublicAddress
from kiso_htcondor.sites.sites import Sites
from kiso_htcondor.steps import Step, Steps
from kiso_htcondor.verify.listing import forget
from kiso_htcondor.verify.slots import judge_closures
from kiso_htcondor.verify.spelling import check_spelling


def up(
    experiment: Experiment,
    sites: Sites,
    progress: Progress,
    *,
    policy: Policy = Policy(),  # noqa: B008 (frozen)
) -> UpReport:
    """Raises InputError before anything has changed, and PoolError unless the pool is ready."""
    for warning in overrides.warnings(*experiment.pools):
        progress.warn(str(warning))
    with start_run(experiment, progress, local=sites.local) as run:
        experiment = as_remembered(experiment, sites.create(progress), sites)
        progress.note(f"asking {len(experiment.members)} node(s) what they have")
        run.lock_and_observe(experiment.members)
        experiment = as_observed(experiment, run.survey, sites)
        planning.refuse_twins(experiment, run.survey)
        for pool in experiment.pools:
            planning.protect_queues(pool, run.survey, policy)
        pools = [pool for pool in experiment.pools if pool.manager.name in run.survey.seen]
        public: dict[str, PublicAddress] = {}
        for pool in pools:
            public |= attach_public(pool, run.survey, sites, progress)

        drafts = [planning.plan_surveyed(pool, run.survey, public, policy, {}) for pool in pools]
        change.check_config_first(run, drafts)
        departures = [
            retire(run, experiment, pool, policy, uninstall=not sites.disposable) for pool in pools
        ]
        plans = [
            planning.plan_surveyed(draft.pool, run.survey, public, policy, left.still_leaving)
            if left.still_leaving
            else draft
            for draft, left in zip(drafts, departures, strict=True)
        ]
        for note in (note for plan in plans for note in plan.notes):
            progress.note(note)
        for remark in (remark for plan in plans for remark in plan.warnings):
            progress.warn(remark)

        findings = run.survey.findings(experiment.members)
        findings += [finding for plan in plans for finding in plan.findings]
        findings += [finding for left in departures for finding in left.findings]
        findings += _install_meanwhile(run, [p for p in experiment.pools if p not in pools])
        if pools:
            keep_copy(experiment, sites)
        proofs, failures = _apply_and_prove(run, plans, departures, public, policy)
        if not any(left.still_leaving for left in departures) and pools == list(experiment.pools):
            retired = {node_id for left in departures for node_id in left.gone_ids}
            sites.prune(progress, retired=retired, force=policy.force)
    if findings or failures:
        raise PoolError([*findings, *failures])
    return _report(plans, proofs, departures, public)


def _install_meanwhile(run: Run, headless: Sequence[Pool]) -> list[Finding]:
    work: dict[Member, Steps] = {}
    for pool in headless:
        seen = {m.name: run.survey.seen[m.name] for m in pool.members if m.name in run.survey.seen}
        steps = plan_without_manager(pool, seen)
        work |= {member: steps[member.name] for member in pool.members if member.name in steps}
    return run.apply_or_find(work)


def _apply_and_prove(
    run: Run,
    plans: Sequence[PoolPlan],
    departures: Sequence[Departures],
    public: Mapping[str, PublicAddress],
    policy: Policy,
) -> tuple[dict[str, str], list[Finding]]:
    for plan in plans:
        if any(Step.DRAIN in node.steps for node in plan.nodes.values()):
            free_slots(run, plan.pool, plan.nodes)  # or the drain would wait for them
    failed = change.apply_plans(run, plans)

    def finish(item: tuple[PoolPlan, Departures]) -> tuple[Proof | None, list[Finding]]:
        plan, left = item
        applied = {name: node for name, node in plan.nodes.items() if name not in failed}
        if plan.pool.manager.name not in applied:
            return None, []
        changed = any(node.steps for node in applied.values())
        new_address = any(
            (public[name].ours or public[name].reserved) and not run.survey.seen[name].daemons
            for name in public.keys() & applied
        )
        proof = prove(run, plan.pool, applied, policy, patient=new_address)
        if changed and not proof.listing.error:
            _tidy(run, plan, left, proof)
        undone = change.roll_back(run, plan, proof.findings, policy)
        closures = [] if undone else judge_closures(plan.pool, proof.closed)
        for remark in (finding for finding in closures if not finding.broken):
            run.progress.warn(str(remark))
        return proof, [*proof.findings.values(), *undone, *(f for f in closures if f.broken)]

    proofs: dict[str, str] = {}
    findings = list(failed.values())
    for (plan, _), outcome in for_each(zip(plans, departures, strict=True), finish):
        if isinstance(outcome, StepError):
            findings.append(outcome.about(plan.pool.manager.node))
        else:
            proofs |= outcome[0].proofs if outcome[0] else {}
            findings += outcome[1]
    return proofs, findings


def _tidy(run: Run, plan: PoolPlan, left: Departures, proof: Proof) -> None:
    """Drop the ads of daemons that are gone, and point out settings that do nothing."""
    expected = {
        (node.endpoint.machine, daemon)
        for node in plan.nodes.values()
        for daemon in names.daemons(node.member)
    }
    machines = {machine for machine, _ in expected} | {entry.machine for entry in left.gone}
    candidates = {(m, daemon) for m in machines for daemon in ("master", "schedd", "startd")}
    forget(run.survey, plan.pool, proof.listing, candidates - expected)
    texts = {node.config[config.POOL_FILE] for node in plan.nodes.values()}
    ours = {statement.name for text in texts for statement in statements.parse(text)}
    for problem in check_spelling(run.survey, plan.pool, ours):
        run.progress.warn(str(problem))


def _report(
    plans: Sequence[PoolPlan],
    proofs: Mapping[str, str],
    departures: Sequence[Departures],
    public: Mapping[str, PublicAddress],
) -> UpReport:
    nodes = [
        NodeReport(
            name, node.member.node.address, node.member.kind_names, node.changes, proofs[name]
        )
        for plan in plans
        for name, node in plan.nodes.items()
    ]
    return UpReport(
        nodes,
        removed=[entry.machine for left in departures for entry in left.gone],
        allocated=[address.address for address in public.values() if address.ours],
        pools=pool_reports([plan.pool for plan in plans]),
    )
