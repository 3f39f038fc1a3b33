"""What guests and visitors need of a pool of ours, and what they would gain."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.load.features import RIGHTS
from kiso_htcondor.load.grouping import refuse_rights, rights_of_jobs
from kiso_htcondor.load.report import Report, listed
from kiso_htcondor.load.topology import can_be_public
from kiso_htcondor.model.experiment import ManagedPool, Member, Pool
from kiso_htcondor.observe import Observation
from kiso_htcondor.plan.trust import Trust
from kiso_htcondor.plan.wanted import Policy


def opened_to_guests(pool: ManagedPool, manager: Observation, policy: Policy) -> ManagedPool:
    """The file does not know of guests. A pool stays open after the last, to spare a restart."""
    guests = list(manager.pool_record.guests.values()) if manager.pool_record else []
    purposes = {purpose for guest in guests for purpose in guest.purposes}
    purposes.update(policy.invitation.purposes if policy.invitation else ())
    if not purposes:
        return pool

    def opened(member: Member) -> Member:
        called = member.manages or (member.submits and "execute" in purposes)
        if called and not member.public_reason and can_be_public(member.node):
            return replace(member, public_reason="guests must reach it")
        return member

    if can_be_public(pool.head.node):
        pool = pool.with_members(map(opened, pool.members))
    return replace(pool, has_submitting_guests=purposes != {"execute"})


def judge_hosting(
    pool: Pool,
    trust: Trust,
    default_rights: Mapping[str, Place],
    seen: Mapping[str, Observation],
    policy: Policy,
) -> list[str]:
    """Return the warnings. Raises InputError for what the file has not opted in to."""
    warnings = _lost_guests(pool, trust, seen[pool.head.name], policy)
    if trust.takes_visitors and (rights := rights_of_jobs(pool, default_rights)):
        refuse_rights(pool, report := Report(), default_rights)
        report.finish()
        gains = "; ".join(RIGHTS[key] for key in rights)
        warnings.append(
            f"with `trust_visitors`, visitors' jobs in the pool {pool.name} can {gains}."
        )
    return warnings


def _lost_guests(pool: Pool, trust: Trust, manager: Observation, policy: Policy) -> list[str]:
    had = manager.pool_record.valid_guests if manager.pool_record else {}
    if not (lost := sorted(had.keys() - trust.record.valid_guests)):
        return []
    effect = f"voids the tokens of the guests {listed(lost)}"
    if policy.rotate_key or policy.force or manager.signing_key is None:
        return [f"this {effect}. Invite them again."]
    message = f"the pool {pool.name} needs a trust domain of its own now, which {effect}"
    fix = "Run `kiso-htcondor up --force`, then invite them again."
    raise InputError([Problem(Place(pool.head.entries[0].place.file), message, fix)])
