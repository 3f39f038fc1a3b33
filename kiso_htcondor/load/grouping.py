"""Which pool each entry belongs to, and the rules between pools."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from kiso_htcondor.base.errors import Place
from kiso_htcondor.load import features
from kiso_htcondor.load.report import Report, line_of, quoted
from kiso_htcondor.model.experiment import DeploymentEntry, ExternalPool, Kind, Pool


@dataclass(eq=False)
class Group:
    """The entries of one distributed pool."""

    name: str
    entries: list[DeploymentEntry] = field(default_factory=list)

    @property
    def external(self) -> ExternalPool | None:
        return next((entry.join for entry in self.entries if entry.join), None)

    @property
    def named(self) -> bool:
        return any(entry.pool for entry in self.entries)

    @property
    def label(self) -> str:
        return f"the pool {quoted(self.name)}" if self.named else "the pool"

    def of_kind(self, kind: Kind) -> list[DeploymentEntry]:
        return [entry for entry in self.entries if entry.kind is kind]


def group_entries(entries: Iterable[DeploymentEntry], experiment_name: str) -> list[Group]:
    """Without `pool`, entries that join one manager are a pool, and all the others another."""
    groups: dict[tuple[str | None, str | None], Group] = {}
    for entry in (entry for entry in entries if entry.kind is not Kind.PERSONAL):
        joined = entry.join.address if entry.join and not entry.pool else None
        name = entry.pool or (entry.join.name if entry.join else experiment_name)
        groups.setdefault((entry.pool, joined), Group(name)).entries.append(entry)
    joining = [group for (_, joined), group in groups.items() if joined]
    rest = groups.get((None, None))
    if rest and len(joining) == 1 and not rest.of_kind(Kind.MANAGER):
        joining[0].entries += groups.pop((None, None)).entries
    return list(groups.values())


def check_kinds(groups: Sequence[Group], report: Report) -> None:
    entries = [entry for group in groups for entry in group.entries]
    for group in groups:
        if group.external:
            _check_joining(group, group.external, report)
            continue
        spared = {Kind.PERSONAL, *features.spared_kinds(group.name, group.entries, entries)}
        for kind in (kind for kind in Kind if kind not in spared and not group.of_kind(kind)):
            fix = (
                f"add an entry with `kind: {kind.value}` and a machine's label (a machine may "
                "have several kinds), or use only `kind: personal` for a pool on one node"
            )
            if len(groups) > 1:
                key = f"`pool: {group.name}`" if group.named else "no `pool`"
                fix = f"add an entry with `kind: {kind.value}` and {key}, or correct `pool` here"
            report.error(group.entries[0].place, f"{group.label} has no {kind.value} node", fix)


def _check_joining(group: Group, first: ExternalPool, report: Report) -> None:
    why = f"{group.label} joins {first.name} at {line_of(first.place)}"
    for entry in group.entries:
        if entry.kind is Kind.MANAGER:
            fix = "give the entries that join a `pool` of their own, or none"
            report.error(entry.place, f"{why}, so it cannot have a central manager", fix)
        if entry.join and entry.join.address != first.address:
            fix = "give this entry a `pool` of its own"
            report.error(entry.join.place, f"{why}, so it cannot join {entry.join.name} too", fix)
        for key, reason in features.NOT_WHEN_JOINING.items():
            if getattr(entry, key):
                report.error(entry.key_places[key], f"{why}, and {reason}", f"remove `{key}`")


def check_names(pools: Sequence[Pool], report: Report) -> None:
    first: dict[str, Pool] = {}
    for pool in pools:
        if (twin := first.setdefault(pool.name, pool)) is not pool:
            named = pool if pool.named else twin
            report.error(
                next(entry.place for entry in named.head.entries),
                f"two pools are called {quoted(pool.name)}: that of {twin.head.name} and that of "
                f"{pool.head.name}",
                "give one of them another `pool`",
            )


def rights_of_jobs(pool: Pool, by_default: Mapping[str, Place]) -> dict[str, Place]:
    written = {
        key: member.options.key_places.get(key, member.entries[0].place)
        for member in pool.members
        for key in features.RIGHTS
        if member.executes and getattr(member.options, key)
    }
    return written | {key: place for key, place in by_default.items() if key not in written}


def refuse_rights(pool: Pool, report: Report, by_default: Mapping[str, Place] = {}) -> None:
    if pool.trusts_visitors:
        return
    for key, place in rights_of_jobs(pool, by_default).items():
        without = f"write `{key}: false`" if key in features.ON_BY_DEFAULT else f"remove `{key}`"
        report.error(
            place,
            f"the pool {quoted(pool.name)} takes jobs from others' submit nodes, and they would "
            f"get what `{key}` gives",
            f"{without}, or write `trust_visitors: true` in one of the pool's entries",
        )
