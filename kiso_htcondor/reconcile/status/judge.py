"""From the nodes' answers to their states."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timezone

from kiso_htcondor.base.errors import StepError, UnreachableError
from kiso_htcondor.condor import names
from kiso_htcondor.condor.collector import Listing
from kiso_htcondor.model.experiment import Experiment, Member, Pool
from kiso_htcondor.reconcile.result import pool_reports
from kiso_htcondor.reconcile.status.glance import Glance, PoolView, one_line, view_of
from kiso_htcondor.reconcile.status.result import GuestStatus, NodeStatus, StatusReport
from kiso_htcondor.remote.connect import exists
from kiso_htcondor.sites.base import Lease
from kiso_htcondor.verify.slots import closure

_AWAY = {"asleep": "asleep", "starting": "waking", "stopping": "stopping", "faulty": "stopping"}
_SOUND = {"ready", "closed", "revoked", *_AWAY.values()}


def judge(
    experiment: Experiment, glances: dict[Member, Glance | StepError], leases: Sequence[Lease]
) -> StatusReport:
    views = [(pool, view_of(pool, glances)) for pool in experiment.pools]
    nodes = [_status(m, pool, view, glances) for pool, view in views for m in pool.members]
    sound = all(node.state in _SOUND and not node.lost for node in nodes)
    sound &= all(view.takes_jobs for _, view in views)
    guests = [guest for pool, view in views for guest in _guests(pool, view)]
    pools = pool_reports(experiment.pools)
    return StatusReport(nodes, pools, sound, leases, guests, names_pools=experiment.names_pools)


def _guests(pool: Pool, view: PoolView) -> Iterator[GuestStatus]:
    if not view.record:
        return
    for name, guest in view.record.guests.items():
        machines = view.listing.machines_of(names.guest_identity(name, guest.purposes))
        expires = datetime.fromtimestamp(guest.expires, timezone.utc)
        state = "present" if machines else "invited"
        if guest.token_id in view.record.revoked:
            state = "revoked"
        elif expires < datetime.now(timezone.utc):
            state = "expired"
        yield GuestStatus(name, pool.name, guest.purposes, state, expires, machines)


def _status(
    member: Member, pool: Pool, view: PoolView, glances: dict[Member, Glance | StepError]
) -> NodeStatus:
    node, machine = member.node, view.listing.machines.get(member.name)
    status = NodeStatus(
        node.name, node.address, node.site, member.kind_names, "ready", machine, pool=pool.name
    )
    if member.name in view.revoked:
        return replace(status, state="revoked")
    power = view.power.of(member)
    if not power or power.state == "awake":
        return _as_glanced(status, member, glances[member], view)
    state, cause = _AWAY[power.state], power.cause or None
    if given_up := view.power.given_up(member):
        state, cause = "failed", given_up.cause
    elif power.state != "asleep" and not view.power.controlled:
        state, cause = "failed", f"it was left {power.state}, and no controller is running"
    return replace(status, state=state, cause=cause)


def _as_glanced(
    status: NodeStatus, member: Member, glance: Glance | StepError, view: PoolView
) -> NodeStatus:
    if isinstance(glance, StepError):
        state = "dead" if isinstance(glance, UnreachableError) else "unreachable"
        state = state if exists(member.node) else "absent"
        return replace(status, state=state, cause=one_line(glance))
    if glance.queue:
        counts = {state: getattr(glance.queue, state) for state in ("running", "idle", "held")}
        jobs = {state: count for state, count in counts.items() if count}
        status = replace(status, jobs=jobs, failed=glance.failed, lost=list(glance.lost))
    if stopped := [name for name in names.daemons(member) if name not in glance.daemons]:
        return replace(status, state="stopped", cause=f"not running: {', '.join(stopped)}")
    slots = [ad for ad in view.listing.job_slots(member) if not ad.dynamic]
    state, cause = "ready", glance.unread
    if absence := _absence(member, glance, view.listing):
        state, cause = "missing", absence
    elif stuck := view.stuck.get(member):
        state, cause = "stuck", f"{len(stuck)} slot(s) still hold jobs that have left"
    elif closed := closure(member, view.listing):
        state, cause = "closed", closed.finding.cause
    return replace(
        status,
        state=state,
        cause=cause,
        slots=len(slots),
        cpus=int(sum(slot.total_cpus for slot in slots)),
        free_cpus=int(sum(slot.cpus for slot in slots if slot.state == "Unclaimed")),
        memory_mb=int(sum(slot.total_memory for slot in slots)),
    )


def _absence(member: Member, glance: Glance, listing: Listing) -> str | None:
    """Why a node whose daemons run is not in the pool."""
    if listing.error:
        return f"the pool could not be listed: {listing.error}"
    if missing := listing.missing(member):
        return f"the manager does not list its {', '.join(missing)}"
    return glance.unread if glance.queue is None else None
