"""Why another pool's manager does not let a node of ours in."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from kiso_htcondor.base.errors import Finding, StepError
from kiso_htcondor.condor.foreign_tokens import Admission, Token, moment, needed_scopes, what_to_ask
from kiso_htcondor.model import node_files
from kiso_htcondor.model.experiment import ExternalPool, Member, Pool
from kiso_htcondor.pool import LivePool, Snapshot
from kiso_htcondor.remote.connect import for_each
from kiso_htcondor.remote.host import Host


def try_token(
    host: Host, other: ExternalPool, purposes: Collection[str], token: Token
) -> StepError | None:
    """Return the refusal, if any. Raises StepError if the node itself fails."""
    levels = needed_scopes(purposes)
    arguments = {"host": other.host, "port": other.port, "collector": other.address}
    answer = host.call("admission", {**arguments, "levels": levels, "token": token.text})
    if answer["blocked"]:
        return StepError(
            f"it cannot reach the manager {other.address}",
            f"Check `manager` at {other.place}. Ask the administrator of {other.name} whether it "
            f"runs, and lets this node in on TCP {other.port}.",
            answer["blocked"],
            code="port_blocked",
        )
    refused = [level for level in levels if level not in answer.get("allowed", levels)]
    if not refused:
        return None
    if not answer["shown"]:
        return StepError(
            f"{other.address} answers, but not as a central manager that takes tokens",
            f"Check `manager` at {other.place}. Ask the administrator of {other.name} whether its "
            "collector runs there, and allows the method IDTOKENS.",
            answer["complaint"],
            code="port_blocked",
        )
    cause, fix = _fault_of_token(answer, token, other), what_to_ask(other, purposes)
    if answer["recognised"] or answer["allowed"]:
        cause = f"{other.name} knows its token, but denies it {' and '.join(refused)}"
        allow = ", ".join(f"ALLOW_{level}" for level in refused)
        fix = f"Ask the administrator of {other.name} to add {token.subject} to {allow}."
    return StepError(cause, fix, answer["complaint"], code="token_rejected")


def token_refusals(
    live: LivePool,
    pools: Sequence[Pool],
    snapshot: Snapshot,
    admissions: Mapping[ExternalPool, Admission],
) -> dict[str, list[Finding]]:
    """Show each token to its pool before any node is changed. The findings are by our pool.

    Only a node that has HTCondor can do that. A bare one can tell whether the manager answers.
    """
    seen = snapshot.seen
    askers: dict[tuple[str, ExternalPool, tuple[str, ...]], Member] = {}
    for pool in pools if admissions else ():
        able = (m for m in pool.members if m.name in seen and seen[m.name].packages.python)
        for member in sorted(able, key=lambda member: not seen[member.name].installed):
            for other, purposes in member.external_pools.items():
                askers.setdefault((pool.name, other, purposes), member)

    def ask(key: tuple[str, ExternalPool, tuple[str, ...]]) -> StepError | None:
        _, other, purposes = key
        return try_token(live.host(askers[key]), other, purposes, admissions[other].token)

    findings: dict[str, list[Finding]] = {}
    for key, refusal in for_each(askers, ask):
        # A pool that ours only flocks to may be down, and must not keep ours from working.
        is_cut_off = refusal and refusal.code == "port_blocked" and askers[key].options.join
        if refusal and (refusal.code == "token_rejected" or is_cut_off):
            findings.setdefault(key[0], []).append(refusal.about(askers[key].node))
    return findings


def check_joined(host: Host, member: Member, other: ExternalPool) -> Finding | None:
    if not (token := Token.parse(next(iter(tokens_on(host)), ""))):
        fix = "Run `kiso-htcondor up`."
        return member.node.finding("its token is gone", fix, code="token_rejected")
    refusal = try_token(host, other, member.kind_names, token)
    return refusal.about(member.node) if refusal else None


def tokens_on(host: Host) -> list[str]:
    return host.run(f"cat {node_files.TOKEN}").text.splitlines()


def _fault_of_token(answer: Mapping[str, Any], token: Token, other: ExternalPool) -> str:
    if answer["trust_domain"]:
        return (
            f"its token is of another pool: it names the trust domain {token.issuer}, "
            f"and that of {other.name} is {answer['trust_domain']}"
        )
    if answer["key_is_unknown"]:
        return f"its token is of another pool: {other.name} has no key called {token.key_name}"
    if token.expires is not None and token.expires <= time.time():
        return f"its token for {other.name} expired on {moment(token.expires)}"
    # A collector does not tell which.
    return f"{other.name} rejects its token: it is of another pool, or has been revoked"
