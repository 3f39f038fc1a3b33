"""The keys and tokens of one node."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kiso_htcondor.condor.foreign_tokens import Admission
from kiso_htcondor.condor.tokens import Issuer
from kiso_htcondor.model.experiment import ExternalPool, Kind, Member
from kiso_htcondor.model.records import PoolRecord
from kiso_htcondor.plan.trust import Trust

_NO_TOKEN = "# The pool's administrator has given its users no token."
_QUEUE_READERS = 32  # each submit node holds a token for every other


@dataclass(frozen=True, repr=False)
class Credentials:
    token: str | None  # root's, one to a line
    user_token: str
    signing_key: bytes | None = None
    own_keys: Mapping[str, bytes] = field(default_factory=dict)


def credentials(
    member: Member,
    trust: Trust,
    admissions: Mapping[ExternalPool, Admission],
    link_tokens: Sequence[str],
) -> Credentials:
    issuer, record = trust.issuer, trust.record
    own = record.members[member.node.id]
    if issuer is None:
        [admission] = (admissions[other] for other in member.external_pools)
        reader = admission.reader.text if admission.reader else _NO_TOKEN
        return Credentials(admission.token.text, reader)
    queues = _queue_issuers(issuer, record) if member.submits or member.manages else {}
    own_queue = queues.pop(own.token_id, None)
    readers = [each.reader_token(own.machine, own.token_id) for each in queues.values()]
    user_token = "\n".join([issuer.reader_token(own.machine, own.token_id), *readers])
    if member.manages:
        direct = issuer.direct_tokens(
            {m.token_id for m in record.members.values()} - {own.token_id}
        )
        tokens = "\n".join(filter(None, [direct, *link_tokens]))
        return Credentials(tokens or None, user_token, issuer.key_file)
    keys = dict(issuer.own_keys(own.token_id))
    if own_queue:
        keys[own_queue.key_name] = own_queue.key_file
    token = issuer.node_token(member, own.machine, own.token_id)
    return Credentials("\n".join([token, *readers, *link_tokens]), user_token, None, keys)


def _queue_issuers(issuer: Issuer, record: PoolRecord) -> dict[str, Issuer]:
    """For `condor_q -global`: one for each submit node that lacks the signing key, by token id.

    When a reader leaves, every such key changes.
    """
    queues = [each for each in record.members.values() if Kind.SUBMIT.value in each.kinds]
    if not 1 < len(queues) <= _QUEUE_READERS:
        return {}
    ids = sorted(each.token_id for each in queues if Kind.MANAGER.value not in each.kinds)
    return {each: issuer.for_queue(each, ids) for each in ids}
