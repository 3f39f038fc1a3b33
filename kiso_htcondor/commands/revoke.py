"""`revoke`: void the tokens of one node, or of one guest; and let a node back in."""

from __future__ import annotations

from dataclasses import dataclass

from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.base.result import Result, for_text
from kiso_htcondor.inventory.existing import existing, nodes_called
from kiso_htcondor.inventory.identities import read_records
from kiso_htcondor.load.report import listed
from kiso_htcondor.model.experiment import Experiment, JoinedPool, Node, Pool
from kiso_htcondor.pool import connect
from kiso_htcondor.reconcile.revocation import readmit, revoke_guest, revoke_node
from kiso_htcondor.sites.sites import Sites


@dataclass(frozen=True)
class Revocation(Result):
    revoked: str
    pool: str
    undone: bool = False  # it was revoked, and is back in the pool
    is_guest: bool = for_text(False)
    names_pool: bool = for_text(False)
    summary_of_up: str = for_text("")  # which follows the undoing

    @property
    def summary(self) -> str:
        if self.undone:
            return f"{self.revoked} is no longer revoked. {self.summary_of_up}"
        text = f"{self.revoked} is revoked{f' in the pool {self.pool}' if self.names_pool else ''}."
        if self.is_guest:
            return text
        return f"{text} It stays out until `kiso-htcondor revoke --undo {self.revoked}`."


def revoke_holder(
    experiment: Experiment, sites: Sites, progress: Progress, word: str
) -> Revocation:
    """The node is not even asked: it may be in other hands."""
    named, experiment = experiment.names_pools, existing(experiment, sites)
    if pool := _pool_of_guest(experiment, name := word.lower()):
        revoke_guest(experiment, sites, progress, pool, name)
        return Revocation(name, pool.name, is_guest=True, names_pool=named)
    node, pool = _token_holder(word, experiment)
    revoke_node(experiment, sites, progress, pool, node)
    return Revocation(node.name, pool.name, names_pool=named)


def lift_revocation(
    experiment: Experiment, sites: Sites, progress: Progress, word: str
) -> Revocation:
    """An `up` must follow."""
    experiment = existing(experiment, sites)
    if _pool_of_guest(experiment, word.lower()):
        message, fix = f"{word} is a guest", "Invite it again, which gives it a new token."
        raise InputError([Problem(Place("--undo"), message, fix)])
    node, pool = _token_holder(word, experiment)
    readmit(experiment, sites, progress, pool, node)
    progress.note(f"{node.name} is no longer revoked, and `up` gives it a new token")
    return Revocation(node.name, pool.name, undone=True)


def _token_holder(word: str, experiment: Experiment) -> tuple[Node, Pool]:
    node, *others = nodes_called(word, experiment)
    if others:
        names = ", ".join(each.name for each in (node, *others))
        raise InputError([Problem(node.place, f"{word} is several nodes", f"Name one of {names}.")])
    pool = next((p for p in experiment.pools if any(m.name == node.name for m in p.members)), None)
    if isinstance(pool, JoinedPool):
        message = f"the token of {node.name} is not ours, but that of {pool.external.name}"
        fix = "Ask that pool's administrator to revoke it, or take the node out of the file."
        raise InputError([Problem(node.place, message, fix)])
    if pool is None or pool.head.name == node.name:
        fix = "Name a submit or execute node; for the manager, run `kiso-htcondor rotate-key`."
        raise InputError([Problem(node.place, f"{node.name} holds no node token", fix)])
    return node, pool


def _pool_of_guest(experiment: Experiment, name: str) -> Pool | None:
    """A node's own name goes before a guest's, and a guest's before a label."""
    if any(node.name == name for node in experiment.nodes):
        return None
    with connect(connect_seconds=3) as live:
        records = read_records([pool.head for pool in experiment.pools], live)
    hosts = [
        p for p in experiment.pools if (own := records.get(p.head.name)) and name in own.guests
    ]
    if len(hosts) > 1:
        fix = f"Add --pool with one of {listed(pool.name for pool in hosts)}."
        raise InputError([Problem(Place(name), "several pools have a guest of this name", fix)])
    return hosts[0] if hosts else None
