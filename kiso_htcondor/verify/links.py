"""Whether a submit node gets into the pools that it flocks to."""

from __future__ import annotations

from kiso_htcondor.errors import Finding
from kiso_htcondor.model import Pool
from kiso_htcondor.pool import LivePool, Snapshot


def diagnose_links(live: LivePool, pool: Pool, snapshot: Snapshot) -> list[Finding]:
    findings = []
    for member in pool.submitters:
        seen = snapshot.seen.get(member.name)
        if not (seen and seen.node_record):
            continue
        have = [link.name for link in seen.node_record.links]
        names = [t if isinstance(t, str) else t.name for t in member.options.flock_to]
        findings += [
            member.node.finding(f"it is not set up to flock to {name}", "Run `kiso-htcondor up`.")
            for name in names
            if name not in have
        ]
    return findings
