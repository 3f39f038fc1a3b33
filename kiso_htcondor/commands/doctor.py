"""`doctor`: examine the nodes, then the jobs."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kiso_htcondor.base.errors import Finding
from kiso_htcondor.base.result import Result, for_text
from kiso_htcondor.base.state import state_folder
from kiso_htcondor.doctor.bundle import laptop_files, write_bundle
from kiso_htcondor.doctor.pool import examine_pool
from kiso_htcondor.doctor.power import SleepingNodes, diagnose_power
from kiso_htcondor.inventory.existing import existing
from kiso_htcondor.model.experiment import Experiment
from kiso_htcondor.pool import connect
from kiso_htcondor.reconcile.builds import examine_builds
from kiso_htcondor.reconcile.power import never_sleeping
from kiso_htcondor.reconcile.result import PoolReport, pool_reports
from kiso_htcondor.reconcile.revoked import judge_revoked, revoked_members, without_revoked
from kiso_htcondor.sites.sites import Sites


@dataclass(frozen=True)
class Diagnosis(Result):
    findings: list[Finding]
    bundle: Path | None
    named_pools: Sequence[PoolReport] = for_text(())

    @property
    def text(self) -> str:
        where = {n: f" in the pool {pool.name}" for pool in self.named_pools for n in pool.nodes}
        lines = [
            f"{'problem' if f.broken else 'note'}{where.get(f.node or '', '')}: {f}"
            for f in self.findings
        ]
        lines = lines or [f"No problem found in the pool {pool.name}." for pool in self.named_pools]
        lines = lines or ["No problem found."]
        if self.bundle:
            lines.append(f"Wrote {self.bundle}, without keys or token files.")
        return "\n".join(lines)

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in super().to_json().items() if value is not None}


def doctor(experiment: Experiment, sites: Sites, *, bundle: bool = False) -> Diagnosis:
    archive = Path(time.strftime("kiso-htcondor-%Y%m%d-%H%M%S.tar.gz")) if bundle else None
    experiment = existing(experiment, sites)
    pools, members = experiment.pools, experiment.members
    with connect(connect_seconds=5) as live:
        snapshot = without_revoked(pools, live.look(never_sleeping(members)))
        sleeping = {pool.name: SleepingNodes() for pool in pools}
        findings: list[Finding] = []
        for pool in filter(snapshot.has_head, pools):
            if snapshot.seen[pool.head.name].has_power_record:
                sleeping[pool.name] = SleepingNodes.read(live, pool)
            power, revoked = sleeping[pool.name].view, revoked_members([pool], snapshot)
            awake = (m for m in pool.scaled if not power.is_away(m))
            snapshot |= live.look(m for m in awake if m not in revoked)
            findings += [*judge_revoked(pool, revoked), *diagnose_power(pool, power)]
        members = [member for member in members if member.name in snapshot.nodes]
        findings += snapshot.findings(members)
        for pool in pools:
            findings += examine_pool(live, pool, snapshot, sleeping[pool.name])
            findings += examine_builds(live, pool, snapshot)
        if archive:
            state = state_folder(experiment.path, local=sites.local)
            write_bundle(archive, live, members, laptop_files(pools, findings, state))
    named = pool_reports(pools) if experiment.names_pools else ()
    return Diagnosis(findings, archive, named_pools=named)
