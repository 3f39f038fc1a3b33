"""`runs --prune`: deleting this login's runs that have ended and been fetched whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from kiso_htcondor.base.errors import PoolError, StepError
from kiso_htcondor.model.experiment import Member
from kiso_htcondor.model.node_files import RUNS_FOLDER
from kiso_htcondor.runs.context import Context
from kiso_htcondor.runs.store.run import StoredRun


@dataclass
class Pruned:
    runs: list[str] = field(default_factory=list)
    environments: list[str] = field(default_factory=list)
    bytes: int = 0  # that the submit nodes have gained


def prune(context: Context, runs: Sequence[StoredRun]) -> Pruned:
    pruned, by_node = Pruned(), dict[Member, list[StoredRun]]()
    for run in (run for run in runs if run.fetched):
        by_node.setdefault(run.member, []).append(run)
    for member, own in by_node.items():
        try:
            answer = own[0].call("run_pruning", "main", records=[run.records for run in own])
            asked = {"runs": RUNS_FOLDER, "ids": answer["runs"]}
            own[0].host.call("run_records", asked, function="forget")
        except StepError as error:
            raise PoolError([error.about(member.node)]) from error
        pruned.runs += answer["runs"]
        pruned.environments += answer["environments"]
        pruned.bytes += answer["bytes"]
    if pruned.environments:
        _uninstall(context, pruned.environments)
    return pruned


def _uninstall(context: Context, ids: Sequence[str]) -> None:
    """A node that sleeps or is silent drops them by itself, once they have long been unused."""
    live, experiment, unused = context.live, context.experiment, set(ids)

    def claimed(member: Member) -> list[str]:
        return list(
            live.host(member).call("run_pruning", {"runs": RUNS_FOLDER}, function="claimed")
        )

    for _, in_use in live.on_each((m for m in experiment.members if m.submits), claimed):
        unused -= set() if isinstance(in_use, StepError) else set(in_use)
    asked = {"ids": sorted(unused)}
    for pool in experiment.pools:
        away = live.power(pool).read().is_away if pool.scaled else lambda _: False
        live.on_each(
            (m for m in pool.members if (m.submits or m.executes) and not away(m)),
            lambda m: live.host(m).call(
                "installed", asked, function="remove_environments", timeout=600
            ),
        )
