"""After an `up`: have each pool that changed note its machines and cores, for later reports."""

from __future__ import annotations

from kiso_htcondor.accounting.capacity import keep_capacity
from kiso_htcondor.base.errors import StepError
from kiso_htcondor.plan.change import Change
from kiso_htcondor.reconcile.pools import Reconciled
from kiso_htcondor.reconcile.session import Session
from kiso_htcondor.remote.connect import for_each


def note_capacity(session: Session, done: Reconciled) -> None:
    """A pool works without the note, and a report then estimates its cores."""
    asleep = [member.node.id for member in done.power.away]

    def note(change: Change) -> None:
        if change.gone or any(node.changes for node in change.plan.nodes.values()):
            keep_capacity(session.live.host(change.pool.head), change.plan.record, asleep)

    for change, outcome in for_each(done.changes, note):
        if isinstance(outcome, StepError):
            why = outcome.evidence or outcome.cause
            session.progress.warn(f"{change.pool.head.name} cannot note the pool's cores: {why}")
