"""The names and ids that a living pool has recorded, in place of those that a fresh one gets.

The manager's record decides. This computer keeps a copy, for when the manager is dead.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from kiso_htcondor import load
from kiso_htcondor.errors import StepError
from kiso_htcondor.login import EdgeLogin, SshLogin
from kiso_htcondor.model import Experiment, Member, Node
from kiso_htcondor.node_files import POOL_RECORD, STATE_FOLDER
from kiso_htcondor.nodes.identity import Identity, as_declared, by_id, by_route, recognise
from kiso_htcondor.nodes.sites import Sites
from kiso_htcondor.observe import Survey
from kiso_htcondor.remote.connect import Connections, for_each
from kiso_htcondor.state import format_state, parse_record, read_record, state_folder, write_record

_RECORD = f"{STATE_FOLDER}/{POOL_RECORD}"


@dataclass(frozen=True)
class _Member:
    name: str
    site: str
    testbed: str
    login: SshLogin | EdgeLogin


@dataclass(frozen=True)
class _Names:
    """The part of a manager's record that says who is who."""

    members: dict[str, _Member]  # by node id
    name: str | None = None


@dataclass(frozen=True)
class _Copy:
    identities: list[Identity]


def as_remembered(experiment: Experiment, nodes: Sequence[Node], sites: Sites) -> Experiment:
    """Form the pools of the nodes that `sites` gave, as this computer last knew them."""
    copy = read_record(_Copy, _copy_file(experiment, sites))
    known = copy.identities if copy else []
    return load.assign(experiment, recognise(nodes, known, _describe(sites), keep_names_free=False))


def as_recorded(experiment: Experiment, records: Mapping[str, str], sites: Sites) -> Experiment:
    """`records` has the text of the pool's record on each node that has one, by node name."""
    parsed = {}
    for name, text in records.items():
        with suppress(StepError):  # the stage that needs the record reports it, with its node
            parsed[name] = parse_record(_Names, text, _RECORD)
    manages = {pool.manager.name for pool in experiment.pools}
    known = [
        _identity(node_id, member, sites)
        for name in sorted(parsed, key=lambda name: name not in manages)
        for node_id, member in parsed[name].members.items()
    ]
    nodes = recognise(experiment.nodes, known, _describe(sites))
    recorded = load.assign(experiment, nodes) if nodes != list(experiment.nodes) else experiment
    pools = []
    for before, pool in zip(experiment.pools, recorded.pools, strict=True):
        own = None if pool.manager.personal else parsed.get(before.manager.name)
        pools.append(replace(pool, name=own.name) if own and own.name else pool)
    return replace(recorded, pools=tuple(pools))


def as_observed(experiment: Experiment, survey: Survey, sites: Sites) -> Experiment:
    """Follow the records that the survey found, and look again if they rename any node."""
    records = {
        name: format_state(dict(seen.pool_record))
        for name, seen in survey.seen.items()
        if seen.pool_record
    }
    recorded = as_recorded(experiment, records, sites)
    if recorded.nodes != experiment.nodes:
        asked = {*survey.seen, *survey.failed}
        survey.forget()
        members = zip(experiment.members, recorded.members, strict=True)
        survey.observe(member for before, member in members if before.name in asked)
    return recorded


def read_records(managers: Iterable[Member], connections: Connections) -> dict[str, str]:
    """Skip the managers that have no record or do not answer."""
    answers = for_each(managers, lambda m: connections.run(m.node, f"cat {_RECORD}", timeout=15))
    return {m.name: a.text for m, a in answers if not isinstance(a, StepError) and a.status == 0}


def keep_copy(experiment: Experiment, sites: Sites) -> None:
    identities = list(map(_describe(sites), experiment.nodes))
    write_record(_copy_file(experiment, sites), _Copy(identities))


def drop_copy(experiment: Experiment, sites: Sites) -> None:
    _copy_file(experiment, sites).unlink(missing_ok=True)


def _copy_file(experiment: Experiment, sites: Sites) -> Path:
    return state_folder(experiment.path, local=sites.local) / "names.json"


def _describe(sites: Sites) -> Callable[[Node], Identity]:
    """Every provider but that of real `ssh` machines has a record, and has settled the ids."""
    return lambda node: (
        as_declared(node)
        if node.testbed == "ssh" and not sites.local
        else by_id(node.id, node.name)
    )


def _identity(node_id: str, member: _Member, sites: Sites) -> Identity:
    if member.testbed == "ssh" and isinstance(member.login, SshLogin) and not sites.local:
        return by_route(node_id, member.name, member.site, member.login)
    return by_id(node_id, member.name)
