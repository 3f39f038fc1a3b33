"""Nodes that the pool's record has and the file no longer does."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

from kiso_htcondor.condor.schedd import Schedd
from kiso_htcondor.engine.run import Run
from kiso_htcondor.errors import Finding, Place, StepError, UnreachableError
from kiso_htcondor.login import Login, SshLogin
from kiso_htcondor.model import Experiment, Kind, Member, Node, Pool
from kiso_htcondor.observe import Observation, Survey
from kiso_htcondor.plan.undo import leave
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.records import MemberRecord
from kiso_htcondor.steps import Steps


@dataclass
class Departures:
    gone: list[MemberRecord] = field(default_factory=list)
    gone_ids: set[str] = field(default_factory=set)
    still_leaving: dict[str, MemberRecord] = field(default_factory=dict)  # by node id
    findings: list[Finding] = field(default_factory=list)


def former_members(
    experiment: Experiment, pool: Pool, survey: Survey
) -> dict[Member, MemberRecord]:
    """A former manager that is still in the pool has a record too."""
    current = {member.node.id for member in experiment.members}
    entries = {
        node_id: entry
        for member in pool.members
        if member.name in survey.seen
        for node_id, entry in survey.seen[member.name].members.items()
        if node_id not in current
    }
    return {_as_member(node_id, entry, pool): entry for node_id, entry in entries.items()}


def retire(
    run: Run, experiment: Experiment, pool: Pool, policy: Policy, *, uninstall: bool
) -> Departures:
    """Drain and clean the former members. The caller revokes their tokens."""
    departures, survey = Departures(), run.survey
    former = former_members(experiment, pool, survey)
    staying = {identity(survey.seen[m.name]) for m in experiment.members if m.name in survey.seen}
    survey.observe(former)
    work: dict[Member, Steps] = {}
    findings = []
    for member, entry in former.items():
        seen, error = survey.seen.get(member.name), survey.failed.get(member.name)
        if error and not policy.force and may_hold_queue(member, error, disposable=not uninstall):
            findings.append(unreadable_queue(member, error, "it has left the file, but is kept"))
        elif error:
            state = "is dead" if isinstance(error, UnreachableError) else "cannot be cleaned"
            run.progress.warn(f"{member.name} {state} ({error.cause}), so it is only revoked")
        elif seen and identity(seen) not in staying and holds(seen, entry):
            if finding := guard_queue(survey, member, policy, "it has left the file"):
                findings.append(finding)
            else:
                work[member] = leave(seen, policy, uninstall=uninstall)
    departures.findings = findings + run.apply_or_find(work)
    stuck = {finding.node for finding in departures.findings}
    for member, entry in former.items():
        if member.name in stuck:
            departures.still_leaving[member.node.id] = entry
        else:
            departures.gone.append(entry)
            departures.gone_ids.add(member.node.id)
    return departures


def guard_queue(survey: Survey, member: Member, policy: Policy, why: str) -> Finding | None:
    """Refuse to stop a schedd that holds jobs."""
    record = survey.seen[member.name].node_record
    kinds = record.kinds if record else []
    if policy.force or not {Kind.SUBMIT.value, Kind.PERSONAL.value}.intersection(kinds):
        return None
    try:
        with survey.connections.to(member.node) as channel:
            jobs = Schedd(channel).count()
    except StepError as error:
        return unreadable_queue(member, error, f"{why}, but it is kept")
    if not jobs:
        return None
    return member.node.finding(
        f"{why}, but its queue still holds {jobs} job(s)",
        "Let them finish, remove them with `condor_rm -all` on that node, or use --force.",
    )


def may_hold_queue(member: Member, error: StepError, *, disposable: bool) -> bool:
    """Of a node that could not be asked. A testbed's silent machine has ended with its lease."""
    leased = member.node.testbed != "ssh" and not disposable
    return member.submits and not (leased and isinstance(error, UnreachableError))


def unreadable_queue(member: Member, error: StepError, outcome: str) -> Finding:
    return member.node.finding(
        f"{outcome}, because its queue cannot be checked: {error.cause}",
        f"{error.fix} Or use --force, which gives up any jobs that it holds.",
        error.evidence,
    )


def identity(seen: Observation) -> tuple[object, ...]:
    """One machine has one identity, however the file spells its address."""
    return seen.machine_id, seen.boot_id, seen.hostname, seen.addresses


def holds(seen: Observation, entry: MemberRecord) -> bool:
    """The address may have passed to another machine, or the machine to another pool."""
    return seen.node_record is not None and seen.node_record.token_id == entry.token_id


def _as_member(node_id: str, entry: MemberRecord, pool: Pool) -> Member:
    node = Node(
        # An earlier release may have given its name to a node that stays.
        name=f"former-{entry.name}",
        id=node_id,
        site=entry.site,
        testbed=entry.testbed,
        zone=entry.site,
        labels=(),
        place=Place(pool.manager.node.place.file),
        settings={"offline": True},  # nothing is to be installed, so no repository is asked
        address=entry.address,
        login=_usable_login(entry.login, entry.site, pool),
    )
    return Member(node, tuple(map(Kind, entry.kinds)), entries=())


def _usable_login(login: Login | None, site: str, pool: Pool) -> Login | None:
    """The record may name another laptop's files; then borrow a neighbour's credentials."""
    neighbour = next((m for m in pool.members if m.node.site == site), pool.manager).node.login
    if not (isinstance(login, SshLogin) and isinstance(neighbour, SshLogin)):
        return login
    if login.key is None or Path(login.key).is_file():
        return login
    return replace(login, user=neighbour.user, key=neighbour.key, known_hosts=neighbour.known_hosts)
