"""Where the loader meets the optional features: `autoscale`, `flock_to` and `docker_for_jobs`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kiso_htcondor.load.autoscale import check_autoscale, read_autoscale
from kiso_htcondor.load.document import Map
from kiso_htcondor.load.flocking import link, read_flock_to, refuse_on_execute_entries, spared_kinds
from kiso_htcondor.load.report import Report
from kiso_htcondor.model.experiment import DeploymentEntry, Kind, Member

__all__ = ["link", "spared_kinds"]

Entries = Sequence[DeploymentEntry]

NOT_WHEN_JOINING = {
    "flock_to": "only its administrator decides where its jobs flock",
    "autoscale": "its queues are not ours to read, so nothing would wake these nodes",
}
# The keys by which a job gets more than a slot's account has, and what it can then do.
RIGHTS = {
    "shared_dirs": "read and write `shared_dirs` as any of its users, if their submit node lies",
    "docker_volumes": "use the folders of `docker_volumes`",
    "docker_for_jobs": "be root on the execute nodes, through `docker_for_jobs`",
}
ON_BY_DEFAULT = ("docker_for_jobs",)  # in some pools, so that to remove the key may not do
FOR_EXECUTE_NODES = ("docker_volumes", "docker_for_jobs")  # which inherit them from the manager
WITH_TOKEN_FILES = ("join", "flock_to")


def read_keys(entry: Map, position: int, folder: Path, report: Report) -> dict[str, Any]:
    return {
        "docker_for_jobs": entry.get("docker_for_jobs"),
        "autoscale": read_autoscale(entry, position, report),
        "flock_to": read_flock_to(entry, folder, report),
    }


def sources(own: Entries, overriding: Entries, pool: Entries) -> dict[str, tuple[Entries, ...]]:
    """For each key, the groups of entries that may set it on a node. The first that does wins."""
    submitting = [entry for entry in own if entry.kind is Kind.SUBMIT]
    return {
        "docker_for_jobs": (overriding, pool),
        "flock_to": (submitting, pool) if submitting else (),
        "autoscale": tuple([entry] for entry in own),  # `check` refuses a second one
    }


def check(entries: Entries, members: Sequence[Member], report: Report, *, complete: bool) -> None:
    refuse_on_execute_entries({id(e): e for m in members for e in m.entries}.values(), report)
    check_autoscale(entries, members, report, complete=complete)
