"""Making pools match the file, and proving them: all their nodes, or a few."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from kiso_htcondor.condor.collector import Listing
from kiso_htcondor.condor.names import daemons
from kiso_htcondor.engine import phases, planning
from kiso_htcondor.engine.addresses import attach_public
from kiso_htcondor.engine.identities import as_observed, keep_copy
from kiso_htcondor.engine.leaving import with_departures
from kiso_htcondor.engine.planning import Situation
from kiso_htcondor.engine.prove import prove
from kiso_htcondor.engine.session import Session
from kiso_htcondor.engine.sleepers import (
    Sleepers,
    hold_controllers,
    never_sleeping,
    note_applied,
    rouse,
)
from kiso_htcondor.engine.watch import Watch
from kiso_htcondor.errors import Finding, PoolError, StepError
from kiso_htcondor.model import Experiment, Member, Pool
from kiso_htcondor.plan.change import Change
from kiso_htcondor.plan.pool import plan_without_manager
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.pool import Snapshot
from kiso_htcondor.remote.connect import for_each
from kiso_htcondor.sites.base import PublicAddress
from kiso_htcondor.sites.sites import Sites
from kiso_htcondor.steps import Steps
from kiso_htcondor.verify.slots import judge_closures
from kiso_htcondor.verify.spelling import check_spelling

Public = Mapping[str, PublicAddress]  # by node name


@dataclass(frozen=True)
class Reconciled:
    changes: Sequence[Change]
    proofs: Mapping[str, str]  # what each node has shown, by name
    public: Public
    sleepers: Sleepers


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
    live, progress = session.live, session.progress
    members = _involved(experiment.pools, only)
    progress.note(f"asking {len(members)} node(s) what they have")
    snapshot = live.lock_and_look(never_sleeping(members) if only is None else members)
    experiment, snapshot = as_observed(experiment, snapshot, live, sites)
    sleepers = Sleepers()
    if only is None:
        experiment, snapshot, sleepers = rouse(
            live, experiment, sites, snapshot, progress, wake_all=policy.wake
        )
    situation = planning.assess(live, experiment.pools, snapshot, policy)
    if only is None:
        situation = with_departures(live, situation, experiment, sites, asleep=sleepers.ids)
    snapshot = situation.snapshot
    public = attach_public(situation.pools, snapshot, sites, progress)
    changes = situation.plan(public)

    phases.try_configuration(session, changes, snapshot)
    phases.try_for_sleepers(session, changes, sleepers.outdated, snapshot)
    hold_controllers(live, changes, sleepers)
    departures = phases.play_departures(session, situation.departures, snapshot)
    if departures != list(situation.departures):
        changes = replace(situation, departures=departures).plan(public)
    _announce(session, changes)
    kept = [departure.refusal for departure in departures if departure.refusal]
    headless = [pool for pool in experiment.pools if not snapshot.has_head(pool)]
    findings = snapshot.findings(experiment.members)
    findings += [finding for change in changes for finding in change.plan.findings]
    findings += [*kept, *_install_meanwhile(session, headless, snapshot)]
    if changes:
        keep_copy(experiment, sites)
    played = phases.play_waves(session, changes, snapshot)
    proofs, failures = _prove_or_roll_back(session, changes, played, situation, public)

    live.connections.raise_if_halted()
    failed = {finding.node for finding in (*findings, *failures)}
    for change in changes if only is None else ():
        note_applied(live, change, sleepers, proofs.keys() - failed)
    # A submit node that is destroyed while still on record would pass for an unreadable queue.
    on_record = any(change.keeps_gone_on_record(played.failed) for change in changes)
    if only is None and not (kept or headless or on_record or experiment.other_pools):
        retired = {departure.former.member.node.id for departure in departures}
        sites.prune(progress, retired=retired, force=policy.force)
    if findings or failures:
        raise PoolError([*findings, *failures])
    return Reconciled(changes, proofs, public, sleepers)


def _involved(pools: Sequence[Pool], only: Collection[str] | None) -> list[Member]:
    return [
        member
        for pool in pools
        if only is None or any(member.name in only for member in pool.members)
        for member in pool.members
        if only is None or member.name in only or member.manages or member.submits
    ]


def _announce(session: Session, changes: Sequence[Change]) -> None:
    for note in (note for change in changes for note in change.plan.notes):
        session.progress.note(note)
    for warning in (warning for change in changes for warning in change.plan.warnings):
        session.progress.warn(warning)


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
) -> tuple[dict[str, str], list[Finding]]:
    snapshot, policy = situation.snapshot, situation.policy

    def settle(change: Change) -> tuple[dict[str, str], list[Finding]]:
        applied = {n: node for n, node in change.plan.nodes.items() if n not in played.failed}
        if not any(node.member.manages for node in applied.values()):
            return {}, []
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
            return {}, findings + phases.roll_back(session, change, names, snapshot, policy)
        for closure in judge_closures(change.pool, proof.closed):
            if closure.broken:
                findings.append(closure)
            else:
                session.progress.warn(str(closure))
        return proof.shown, findings

    proofs: dict[str, str] = {}
    findings = list(played.failed.values())
    for change, outcome in for_each(changes, settle):
        if isinstance(outcome, StepError):
            findings.append(outcome.about(change.pool.head.node))
        else:
            proofs |= outcome[0]
            findings += outcome[1]
    return proofs, findings


def _tidy(watch: Watch, change: Change, listing: Listing) -> None:
    """Drop the ads of daemons that are gone, and point out settings that do nothing."""
    nodes = change.plan.nodes.values()
    expected = {(n.endpoint.machine, daemon) for n in nodes for daemon in daemons(n.member)}
    machines = {n.endpoint.machine for n in nodes} | {d.former.record.machine for d in change.gone}
    candidates = {(m, daemon) for m in machines for daemon in ("master", "schedd", "startd")}
    watch.collector.forget(listing, candidates - expected)
    for problem in check_spelling(watch.collector.host, change.plan):
        watch.session.progress.warn(str(problem))
