"""What this computer remembers of a file's pools, for when no manager of the file can say."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.state import read_record, state_folder, write_record
from kiso_htcondor.model.experiment import Experiment
from kiso_htcondor.model.identity import Identity
from kiso_htcondor.model.login import SshLogin
from kiso_htcondor.model.records import MemberRecord
from kiso_htcondor.sites.sites import Sites

_NAME = "names.json"
_NO_TOKEN = "(not remembered)"


@dataclass(frozen=True)
class Deployed:
    """A node that `up` may have changed, and that has not been cleaned since."""

    pool: str  # its name
    manager: str  # as in the node's own record
    record: MemberRecord


@dataclass(frozen=True)
class _Names:
    identities: list[Identity]  # of the file's nodes, at the last `up`


@dataclass(frozen=True)
class Cache(_Names):
    deployed: dict[str, Deployed] = field(default_factory=dict)  # by node id
    file: str = ""


def read_identities(experiment: Experiment, sites: Sites) -> list[Identity]:
    """Every command needs these, and the rest takes longer to read."""
    return (read_record(_Names, _path(experiment, sites)) or _Names([])).identities


def read_cache(experiment: Experiment, sites: Sites) -> Cache:
    return read_record(Cache, _path(experiment, sites)) or Cache([])


def write_cache(experiment: Experiment, sites: Sites, cache: Cache) -> None:
    if cache.identities or cache.deployed:
        write_record(_path(experiment, sites), replace(cache, file=str(experiment.path)))
    else:
        _path(experiment, sites).unlink(missing_ok=True)


def remember(experiment: Experiment, sites: Sites, identities: list[Identity]) -> None:
    deployed = read_cache(experiment, sites).deployed | {
        m.node.id: Deployed(pool.name, pool.manager_id, MemberRecord.of(m, m.name, _NO_TOKEN))
        for pool in experiment.pools
        for m in pool.members
        if m.node.login
    }
    write_cache(experiment, sites, Cache(identities, deployed))


def files_with(records: Mapping[str, MemberRecord], experiment: Experiment) -> dict[str, str]:
    """Return another file of this computer that has deployed the machine, by node id.

    A pool that has moved to a file of its own looks, on its nodes, just as it did before.
    """
    routes = {route: node_id for node_id, own in records.items() if (route := _route(own))}
    own_folder = state_folder(experiment.path)
    found: dict[str, str] = {}
    for path in sorted(own_folder.parent.glob(f"*/{_NAME}")) if routes else ():
        with contextlib.suppress(StepError, OSError):  # that file's own commands report it
            cache = read_record(Cache, path)
            if cache and path.parent != own_folder and Path(cache.file).is_file():
                in_file = (cache.deployed.get(identity.id) for identity in cache.identities)
                theirs = {_route(each.record) for each in in_file if each}
                found |= {node_id: cache.file for r, node_id in routes.items() if r in theirs}
    return found


def _route(record: MemberRecord) -> tuple[object, ...] | None:
    login = record.login
    if record.testbed == "ssh" and isinstance(login, SshLogin):
        return login.host.lower(), login.port or 22, login.gateway, login.host_key_alias
    return None


def _path(experiment: Experiment, sites: Sites) -> Path:
    return state_folder(experiment.path, local=sites.local) / _NAME
