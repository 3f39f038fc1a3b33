"""Whether a submit node gets into the pools that it flocks to."""

from __future__ import annotations

from pathlib import Path

from kiso_htcondor.base.errors import FOR_ALL_POOLS, Finding, StepError
from kiso_htcondor.condor.foreign_tokens import Token, digest
from kiso_htcondor.model.experiment import ExternalPool, Member, Pool, name_of
from kiso_htcondor.model.records import LinkRecord
from kiso_htcondor.pool import LivePool, Snapshot
from kiso_htcondor.remote.connect import for_each
from kiso_htcondor.remote.host import Host
from kiso_htcondor.verify.admission import tokens_on, try_token

_UP = f"Run `kiso-htcondor up`{FOR_ALL_POOLS}"


def diagnose_links(live: LivePool, pool: Pool, snapshot: Snapshot) -> list[Finding]:
    def diagnose(member: Member) -> list[Finding | None]:
        links = {link.name: link for link in snapshot.seen[member.name].links}
        return [
            check_link(live.host(member), member, links[name])
            if name in links
            else member.node.finding(
                f"it is not set up to flock to {name}", f"{_UP}.", code="not_set_up"
            )
            for name in map(name_of, member.options.flock_to)
        ]

    flocking = [m for m in pool.submitters if m.options.flock_to and m.name in snapshot.seen]
    return [
        finding
        for member, outcome in for_each(flocking, diagnose)
        for finding in ([outcome.about(member.node)] if isinstance(outcome, StepError) else outcome)
        if finding
    ]


def check_link(host: Host, member: Member, link: LinkRecord) -> Finding | None:
    lines = (line for line in tokens_on(host) if digest(line) == link.token)
    if not (token := Token.parse(next(lines, ""))):
        return member.node.finding(
            f"its token for {link.name} is gone", f"{_UP}.", code="token_rejected"
        )
    target = next(t for t in member.options.flock_to if name_of(t) == link.name)
    if isinstance(target, ExternalPool):
        refusal = try_token(host, target, ["flock"], token)
        return refusal.about(member.node) if refusal else None
    ours = ExternalPool(link.address, link.port, Path(), member.options.key_places["flock_to"])
    if not (refusal := try_token(host, ours, ["flock"], token)):
        return None
    if refusal.code == "token_rejected":
        cause, fix = f"the pool {link.name} rejects its token", f"{_UP}, which issues a new one."
    else:
        cause = f"it cannot reach the manager of the pool {link.name}, at {link.collector}"
        fix = f"{_UP}. If that pool is sound, allow TCP {link.port} between the two."
    return member.node.finding(cause, fix, refusal.evidence, code="link_broken")
