"""A living pool: connect to its nodes, lock it, and take snapshots of it."""

from kiso_htcondor.pool.live import LivePool, connect
from kiso_htcondor.pool.snapshot import Snapshot

__all__ = ["LivePool", "Snapshot", "connect"]
