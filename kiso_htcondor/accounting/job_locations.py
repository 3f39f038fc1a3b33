"""The pools in which a submit node's jobs may have run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from kiso_htcondor.accounting.locator import KnownPool, Locator
from kiso_htcondor.base.state import parse_record
from kiso_htcondor.inventory.identities import read_records
from kiso_htcondor.model.experiment import Experiment, JoinedPool, Member, Pool
from kiso_htcondor.model.node_files import NODE_RECORD, STATE_FOLDER
from kiso_htcondor.model.records import LinkRecord, NodeRecord, PoolRecord
from kiso_htcondor.pool import LivePool

_RECORD = f"{STATE_FOLDER}/{NODE_RECORD}"
_ASK = f"section record; cat {_RECORD}\nsection domain; condor_config_val UID_DOMAIN"


@dataclass(frozen=True)
class JobLocations:
    links: list[LinkRecord]
    locator: Locator


def read_job_locations(
    live: LivePool, experiment: Experiment, member: Member, records: Mapping[str, PoolRecord]
) -> JobLocations:
    """`records` has those of the pools' records that were read already, by the head's name."""
    answer = live.host(member).text_sections(_ASK)
    text = answer["record"]
    links = parse_record(NodeRecord, text, _RECORD).links if text else []
    collectors = {link.name: link.collector for link in links}
    own = next(pool for pool in experiment.pools if member in pool.members)
    others = [pool for pool in experiment.all_pools if pool is not own and not pool.head.personal]
    unread = (p.head for p in others if p.name in collectors and p in experiment.other_pools)
    records = {**records, **read_records(unread, live)}
    known = [
        replace(_known(pool, records), link=collectors.pop(pool.name, None)) for pool in others
    ]
    known += [KnownPool(name, link=collector) for name, collector in collectors.items()]
    home = replace(_known(own, records), domain=answer["domain"].strip() or None)
    return JobLocations(links, Locator(home, known, (node.name for node in experiment.nodes)))


def _known(pool: Pool, records: Mapping[str, PoolRecord]) -> KnownPool:
    node = pool.head.node
    record = next((each for each in records.values() if node.id in each.members), None)
    members = list(record.members.values()) if record else []
    if isinstance(pool, JoinedPool):
        return KnownPool(pool.name, members, managers={pool.external.host.lower()}, joined=True)
    managers = {address.lower() for address in (node.address, node.public_address) if address}
    return KnownPool(pool.name, members, record.domain if record else None, managers)
