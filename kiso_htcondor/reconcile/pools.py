"""Making pools match the file, and proving them: all their nodes, or a few."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kiso_htcondor.base.errors import Finding, PoolError, StepError
from kiso_htcondor.condor.collector import Listing
from kiso_htcondor.condor.names import daemons
from kiso_htcondor.inventory.identities import remember_nodes
from kiso_htcondor.model.experiment import Experiment, Member, Pool
from kiso_htcondor.model.steps import Steps
from kiso_htcondor.plan.change import Change
from kiso_htcondor.plan.decommission import Removal
from kiso_htcondor.plan.pool import plan_without_manager
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.pool import Snapshot
from kiso_htcondor.reconcile import flocking, phases
from kiso_htcondor.reconcile.addresses import attach_public
from kiso_htcondor.reconcile.decommission import Decommission
from kiso_htcondor.reconcile.power import PowerSurvey, hold_controllers, note_applied
from kiso_htcondor.reconcile.prove import Proof, prove
from kiso_htcondor.reconcile.result import LinkReport
from kiso_htcondor.reconcile.session import Session
from kiso_htcondor.reconcile.situation import Situation
from kiso_htcondor.reconcile.survey import survey
from kiso_htcondor.reconcile.watch import Watch
from kiso_htcondor.remote.connect import for_each
from kiso_htcondor.sites.base import PublicAddress
from kiso_htcondor.sites.sites import Sites
from kiso_htcondor.verify.slots import judge_closures
from kiso_htcondor.verify.spelling import check_spelling

Public = Mapping[str, PublicAddress]  # by node name


@dataclass(frozen=True)
class Reconciled:
    changes: Sequence[Change]
    proofs: Mapping[str, str]  # what each node has shown, by name
    public: Public
    power: PowerSurvey
    removals: Sequence[Removal]
    links: Sequence[LinkReport]


def reconcile(
    session: Session,
    experiment: Experiment,
    sites: Sites,
    policy: Policy,
    *,
    only: Collection[str] | None = None,
) -> Reconciled:
    """Raises InputError before anything has changed, and PoolError unless every node is ready.

    `only` names the nodes to see to. Their pools' managers and submit nodes come too, for the
    proof. No other node is asked or changed, and none leaves.
    """
    live, progress, whole = session.live, session.progress, only is None
    situation = survey(live, experiment, sites, policy, progress, only=only)
    experiment, snapshot, power = situation.experiment, situation.snapshot, situation.power
    public, unattached = attach_public(situation.pools, snapshot, sites, progress)
    situation = situation.halting(unattached)
    changes = situation.plan(public)

    with_python = partial(session.host_with_python, snapshot=snapshot)
    phases.try_configuration(live, changes, situation, progress, with_python)
    if whole and (still_linked := flocking.end_links(session, changes, snapshot, policy)):
        situation = situation.halting(still_linked)
        changes = situation.plan(public)
    hold_controllers(live, changes, power)
    decommission = Decommission(live, experiment, sites)
    removals = decommission.play(session, situation.removals or (), snapshot)
    if removals != list(situation.removals or ()):
        changes = replace(situation, removals=removals).plan(public)
    phases.announce(changes, progress)
    kept = [removal.refusal for removal in removals if removal.refusal]
    headless = [pool for pool in experiment.pools if not snapshot.has_head(pool)]
    findings = situation.findings + [f for change in changes for f in change.plan.findings]
    findings += [*flocking.unlinked(changes), *kept]
    findings += _install_meanwhile(session, headless, snapshot)
    if changes:
        remember_nodes(experiment, sites)
    played = phases.play_waves(session, changes, snapshot)
    proofs, failures = _prove_or_roll_back(session, changes, played, situation, public)
    links, unlinked = flocking.prove_links(session, changes if whole else (), proofs)

    live.connections.raise_if_halted()
    shown = {name: text for proof in proofs.values() for name, text in proof.shown.items()}
    failed = {finding.node for finding in (*findings, *failures)}
    for change in changes if whole else ():
        note_applied(live, change, power, shown.keys() - failed)
    # A submit node that is destroyed while still on record would pass for an unreadable queue.
    on_record = any(change.keeps_gone_on_record(played.failed) for change in changes)
    if whole and not (kept or headless or situation.halted or on_record):
        try:
            doomed = decommission.doomed(removals, progress, force=policy.force, close=True)
            decommission.destroy(doomed, progress)
        except PoolError as error:
            findings += error.findings
    if findings := [*findings, *failures, *unlinked]:
        failed = {finding.node for finding in findings}
        for change in (c for c in changes if c.pool.among_other_pools and c.pool.name in proofs):
            if _is_ready(change, failed):
                progress.note(f"the pool {change.pool.name} is ready")
        raise PoolError(findings)
    return Reconciled(changes, shown, public, power, removals, links)


def _is_ready(change: Change, failed: Collection[str | None]) -> bool:
    kept = any(removal.refusal for removal in change.removals)
    return not (kept or any(member.name in failed for member in change.pool.members))


def _install_meanwhile(
    session: Session, pools: Sequence[Pool], snapshot: Snapshot
) -> list[Finding]:
    work: dict[Member, Steps] = {}
    for pool in pools:
        steps = plan_without_manager(pool, snapshot.of(pool.members))
        work |= {member: steps[member.name] for member in pool.members if member.name in steps}
    return session.play_or_find(work, snapshot)


def _prove_or_roll_back(
    session: Session,
    changes: Sequence[Change],
    played: phases.Played,
    situation: Situation,
    public: Public,
) -> tuple[dict[str, Proof], list[Finding]]:
    """The proofs are by pool."""
    snapshot, policy = situation.snapshot, situation.policy

    def settle(change: Change) -> tuple[Proof | None, list[Finding]]:
        applied = {n: node for n, node in change.plan.nodes.items() if n not in played.failed}
        if change.pool.head.name not in applied:
            return None, []
        new_address = any(
            (public[name].ours or public[name].reserved) and not snapshot.seen[name].daemons
            for name in public.keys() & applied
        )
        watch = Watch(session, change.pool, applied)
        proof = prove(watch, snapshot, policy, new_address=new_address)
        if any(node.steps for node in applied.values()) and not proof.listing.error:
            _tidy(watch, change, proof.listing)
        findings = list(proof.findings.values())
        if names := change.to_roll_back(proof.findings, played.configured):
            return None, findings + phases.roll_back(session, change, names, snapshot, policy)
        for closure in judge_closures(change.pool, proof.closed):
            if closure.broken:
                findings.append(closure)
            else:
                session.progress.warn(str(closure))
        return proof, findings

    proofs: dict[str, Proof] = {}
    findings = list(played.failed.values())
    for change, outcome in for_each(changes, settle):
        if isinstance(outcome, StepError):
            findings.append(outcome.about(change.pool.head.node))
        else:
            proofs |= {change.pool.name: outcome[0]} if outcome[0] else {}
            findings += outcome[1]
    return proofs, findings


def _tidy(watch: Watch, change: Change, listing: Listing) -> None:
    """Drop the ads of daemons that are gone, and point out settings that do nothing."""
    nodes = change.plan.nodes.values()
    expected = {(n.endpoint.machine, daemon) for n in nodes for daemon in daemons(n.member)}
    machines = {n.endpoint.machine for n in nodes} | {r.node.record.machine for r in change.gone}
    candidates = {(m, daemon) for m in machines for daemon in ("master", "schedd", "startd")}
    watch.collector.forget(listing, candidates - expected)
    for problem in check_spelling(watch.collector.host, change.plan):
        watch.session.progress.warn(str(problem))
