"""Nodes that the pool's record has and the file no longer does."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kiso_htcondor.condor.schedd import Schedd
from kiso_htcondor.engine.run import Run
from kiso_htcondor.errors import Finding, Place, StepError, UnreachableError
from kiso_htcondor.login import Login, SshLogin, login_from_json
from kiso_htcondor.model import Experiment, Kind, Member, Node, Pool
from kiso_htcondor.observe import Observation, Survey
from kiso_htcondor.plan.undo import leave
from kiso_htcondor.plan.wanted import Policy, Steps

Entry = dict[str, Any]


@dataclass
class Departures:
    gone: list[Entry] = field(default_factory=list)
    gone_ids: set[str] = field(default_factory=set)
    still_leaving: dict[str, Entry] = field(default_factory=dict)  # by node id
    findings: list[Finding] = field(default_factory=list)


def former_members(experiment: Experiment, pool: Pool, survey: Survey) -> dict[Member, Entry]:
    """A former manager that is still in the pool has a record too."""
    current = {member.node.id for member in experiment.members}
    entries = {
        node_id: entry
        for member in pool.members
        if member.name in survey.seen
        for node_id, entry in survey.seen[member.name].pool_record.get("members", {}).items()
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
    kinds = survey.seen[member.name].node_record.get("kinds", ())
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


def holds(seen: Observation, entry: Mapping[str, Any]) -> bool:
    """The address may have passed to another machine, or the machine to another pool."""
    return bool(seen.node_record.get("token_id") == entry["token_id"])


def _as_member(node_id: str, entry: Entry, pool: Pool) -> Member:
    node = Node(
        # Names are numbered, so one that stays may have taken this one's.
        name=f"former-{entry['name']}",
        id=node_id,
        site=entry["site"],
        testbed=entry["testbed"],
        zone=entry["site"],
        labels=(),
        place=Place(pool.manager.node.place.file),
        settings={"offline": True},  # nothing is to be installed, so no repository is asked
        address=entry["address"],
        login=_usable_login(login_from_json(entry["login"]), entry["site"], pool),
    )
    return Member(node, tuple(map(Kind, entry["kinds"])), entries=())


def _usable_login(login: Login, site: str, pool: Pool) -> Login:
    """The record may name another laptop's files; then borrow a neighbour's credentials."""
    neighbour = next((m for m in pool.members if m.node.site == site), pool.manager).node.login
    if not (isinstance(login, SshLogin) and isinstance(neighbour, SshLogin)):
        return login
    if login.key is None or Path(login.key).is_file():
        return login
    return replace(login, user=neighbour.user, key=neighbour.key, known_hosts=neighbour.known_hosts)
