"""The public addresses that a pool needs, as the plan takes them."""

from __future__ import annotations

import socket
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from kiso_htcondor.base.errors import Finding, PoolError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.model.experiment import Experiment, Node, Pool
from kiso_htcondor.plan import overrides
from kiso_htcondor.pool import Snapshot
from kiso_htcondor.sites.base import PublicAddress
from kiso_htcondor.sites.sites import Sites


def attach_public(
    pools: Sequence[Pool], snapshot: Snapshot, sites: Sites, progress: Progress
) -> tuple[dict[str, PublicAddress], dict[str, list[Finding]]]:
    """Return the addresses by node, and by pool why it did not get its own."""
    attached: dict[str, PublicAddress] = {}
    failures = {}
    for pool in pools:
        try:
            for port, nodes in _in_need(pool, snapshot).items():
                attached |= _resolved(nodes, sites.attach_public(nodes, port, progress))
        except PoolError as error:
            failures[pool.name] = error.findings
    return attached, failures


def find_public(
    pools: Sequence[Pool], snapshot: Snapshot, sites: Sites
) -> dict[str, PublicAddress]:
    nodes = [node for pool in pools for own in _in_need(pool, snapshot).values() for node in own]
    return _resolved(nodes, sites.find_public(nodes)) if nodes else {}


def release_public(experiment: Experiment, sites: Sites, progress: Progress) -> list[str]:
    """A testbed tells our addresses from others', but not one pool's from another's."""
    if experiment.chosen is None:
        return sites.release_public(experiment.nodes, progress)
    if sites.local:
        return []  # its addresses go with its containers
    shared = {member.node.testbed for pool in experiment.other_pools for member in pool.members}
    public = [m.node for m in experiment.members if m.public_reason and m.node.testbed != "ssh"]
    if kept := [node.name for node in public if node.testbed in shared]:
        progress.warn(
            f"the public address of {', '.join(kept)} is kept, as another pool uses that testbed. "
            "`down` without --pool releases it."
        )
    nodes = [member.node for member in experiment.members if member.node.testbed not in shared]
    return sites.release_public(nodes, progress)


def _in_need(pool: Pool, snapshot: Snapshot) -> dict[int, list[Node]]:
    pool_port, by_port = overrides.pool_port(pool), defaultdict(list)
    for member in pool.members:
        if member.public_reason and member.name in snapshot.seen:
            by_port[overrides.port(member, pool_port)].append(member.node)
    return by_port


def _resolved(nodes: list[Node], found: Mapping[str, PublicAddress]) -> dict[str, PublicAddress]:
    """The file may give a name, and the nodes may have no DNS."""
    resolved = {}
    for node in (node for node in nodes if node.name in found):
        public = found[node.name]
        try:
            answers = socket.getaddrinfo(public.address, None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            cause = f"its public address, {public.address}, is not a name that DNS knows"
            fix = f"Set `public_address` at {node.place} to its IP address."
            raise PoolError(
                [node.finding(cause, fix, str(error), code="no_public_address")]
            ) from error
        _, address = min((family, str(socket_address[0])) for family, *_, socket_address in answers)
        resolved[node.name] = replace(public, address=address)
    return resolved
