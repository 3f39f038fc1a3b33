"""Playing the phases of planned changes: trials, waves, and the rollback."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kiso_htcondor.base.errors import Finding, InputError, Problem
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.model.experiment import Member
from kiso_htcondor.model.steps import Step
from kiso_htcondor.plan.change import Change
from kiso_htcondor.plan.config import POOL_FILE, users_files, users_place
from kiso_htcondor.plan.wanted import NodePlan, Policy
from kiso_htcondor.pool import LivePool, Snapshot
from kiso_htcondor.reconcile.session import Session
from kiso_htcondor.reconcile.situation import Situation
from kiso_htcondor.reconcile.watch import Findings, Watch, by_node
from kiso_htcondor.remote.connect import for_each
from kiso_htcondor.remote.host import Host
from kiso_htcondor.verify import effective


@dataclass
class Played:
    failed: Findings = field(default_factory=dict)
    configured: set[str] = field(default_factory=set)  # nodes whose files were replaced


class _Trial(NamedTuple):
    parser: Member
    member: Member
    files: Mapping[str, str]
    leave_out: Sequence[str] = ()


def try_configuration(
    live: LivePool,
    changes: Sequence[Change],
    situation: Situation,
    progress: Progress,
    host_of: Callable[[Member], Host],
) -> None:
    """Ask the nodes that have HTCondor, so that a rejected file changes none of them.

    A node that cannot be asked tries its files again before it takes them.
    """
    seen = situation.snapshot.seen
    trials = []
    for change in changes:
        installed = [node for name, node in change.plan.nodes.items() if seen[name].installed]
        for warning in effective.judge(live, change.pool, installed):
            progress.warn(str(warning))
        trials += [_Trial(n.member, n.member, n.config, n.set_aside) for n in change.trials]
        # The manager's parser stands in for sleeping nodes', or a mistake would show only later.
        head, scaled = change.pool.head, {member.name for member in change.pool.scaled}
        ours = {name: text for name, text in seen[head.name].config.items() if name == POOL_FILE}
        alike = {
            m.entries: m for m in situation.power.outdated if m.statements and m.name in scaled
        }
        trials += [_Trial(head, member, ours | users_files(member)) for member in alike.values()]
    answers = for_each(
        trials, lambda t: effective.try_on(host_of(t.parser), t.member, t.files, t.leave_out)
    )
    if problems := [answer for _, answer in answers if isinstance(answer, Problem)]:
        raise InputError(problems)


def announce(changes: Sequence[Change], progress: Progress) -> None:
    for note in (note for change in changes for note in change.plan.notes):
        progress.note(note)
    for warning in (warning for change in changes for warning in change.plan.warnings):
        progress.warn(warning)


def play_waves(session: Session, changes: Sequence[Change], snapshot: Snapshot) -> Played:
    """The pools go side by side. A wave that does not come back ends its own pool's change."""
    played = Played()
    for change in changes:
        if any(Step.DRAIN in node.steps for node in change.plan.nodes.values()):
            watch = Watch(session, change.pool, change.plan.nodes)
            watch.free_slots(watch.collector.listing())  # or the drain would wait for them
    going, number = list(changes), 0
    while going:
        _play_wave(session, [n for change in going for n in change.waves[number]], snapshot, played)
        going = [c for c in going if _may_go_on(session, c, number, played.failed)]
        number += 1
    for change in changes:
        played.failed |= _judge_new_nodes(session, change, snapshot, played.failed)
    return played


def roll_back(
    session: Session, change: Change, names: Sequence[str], snapshot: Snapshot, policy: Policy
) -> list[Finding]:
    session.progress.note("the new configuration does not work, so the old one is put back")
    work = {change.plan.nodes[name].member: change.rollback[name] for name in names}
    failures = session.play_or_find(work, snapshot)
    failed = by_node(failures)
    restored = [name for name in names if name not in failed]
    if not restored:
        return failures
    watch = Watch(session, change.pool, change.plan.nodes).narrowed_to(restored)
    failures += watch.await_callable(policy)[1].values()
    state = "" if failures else ", and their daemons are back"
    return [
        *failures,
        Finding(
            f"the previous configuration was put back on {', '.join(restored)}{state}",
            "Correct the change, then run `kiso-htcondor up` again.",
            code="rolled_back",
        ),
    ]


def _play_wave(
    session: Session, nodes: Sequence[NodePlan], snapshot: Snapshot, played: Played
) -> None:
    outcomes = session.play({node.member: node.steps for node in nodes}, snapshot)
    for node in (node for node in nodes if node.steps):
        member, outcome = node.member, outcomes[node.member.name]
        if Step.CONFIGURE in outcome.done:
            played.configured.add(member.name)
        place = outcome.rejected and users_place(member, *outcome.rejected)
        if outcome.error and place:
            problem = effective.rejected_line(place, outcome.error.evidence)
            played.failed[member.name] = effective.as_finding(member, problem)
        elif outcome.error:
            played.failed[member.name] = outcome.error.about(member.node)


def _may_go_on(session: Session, change: Change, number: int, failed: Findings) -> bool:
    later = [node for wave in change.waves[number + 1 :] for node in wave]
    if not later:
        return False
    wave = (node.member.name for node in change.waves[number])
    watch = Watch(session, change.pool, change.plan.nodes).narrowed_to(wave)
    if failed.keys().isdisjoint(watch.plans):
        failed |= watch.await_daemons()[1]
    if failed.keys().isdisjoint(watch.plans):
        return True
    cause = "it was left as it was, because the upgrade failed on another node"
    failed |= by_node(
        n.member.node.finding(cause, "Mend that node first.", code="not_set_up")
        for n in later
        if n.steps
    )
    return False


def _judge_new_nodes(
    session: Session, change: Change, before: Snapshot, failed: Collection[str]
) -> Findings:
    """They had no parser to ask beforehand."""
    nodes = change.plan.nodes
    new = [nodes[name] for name in nodes if not (before.seen[name].installed or name in failed)]
    try:
        for warning in effective.judge(session.live, change.pool, new):
            session.progress.warn(str(warning))
    except InputError as refusal:
        [problem] = refusal.problems
        return by_node(
            effective.as_finding(member, problem)
            for member in (node.member for node in new)
            if problem.place
            in {*(e.place for e in member.entries), *(s.place for s in member.statements)}
        )
    return {}
