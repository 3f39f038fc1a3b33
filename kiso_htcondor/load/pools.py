"""Matches entries to nodes, and applies the rules that span entries."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from kiso_htcondor.base.errors import Place
from kiso_htcondor.load import features, limits
from kiso_htcondor.load.grouping import Group, check_names, group_entries, refuse_rights
from kiso_htcondor.load.options import POOL_KINDS, check_versions, settle, settle_shared_dirs
from kiso_htcondor.load.report import Report, line_of, listed, nearest, quoted
from kiso_htcondor.load.scripts import scripts_for
from kiso_htcondor.load.topology import connect
from kiso_htcondor.model.experiment import (
    DeploymentEntry,
    Experiment,
    JoinedPool,
    Kind,
    ManagedPool,
    Member,
    Node,
    Options,
    Pool,
)

_KEEPERS = 3  # several, so that the record outlives a node that dies or leaves the file
_SUGGESTIONS = 10  # each compares the unknown label with every known one


def check_labels(
    uses: Sequence[tuple[str, Place]],
    nodes: Sequence[Node],
    unused: Collection[str],
    report: Report,
) -> bool:
    """Report the labels that no machine has, and tell whether there were none."""
    known = dict.fromkeys(label for node in nodes for label in node.labels)
    unknown = [
        (label, place) for label, place in uses if label not in known and label not in unused
    ]
    written = [label for label in known if not label.startswith("kiso.")] if unknown else []
    choices = listed(map(quoted, written), 10) or "none"
    for index, (label, place) in enumerate(unknown):
        counted = label.removeprefix("kiso.").rpartition(".")[0]
        if label.startswith("kiso.") and counted in known:
            fix = f"count from 1 up to the number of machines labelled {quoted(counted)}"
        elif "," in label:
            fix = "write a list, such as `labels: [manager, submit]`"
        elif index < _SUGGESTIONS and (meant := nearest(label, written)):
            fix = f"did you mean {quoted(meant)}?"
        else:
            fix = f"add it to a machine under `sites`, or use one of theirs: {choices}"
        report.error(place, f"unknown label {quoted(label)}: no machine has it", fix)
    return not unknown


def label_uses(entries: Sequence[DeploymentEntry]) -> list[tuple[str, Place]]:
    return [
        (label, entry.key_places.get(f"labels.{label}", entry.place))
        for entry in entries
        for label in entry.labels
    ]


def form_pools(experiment: Experiment, report: Report, *, complete: bool) -> tuple[Pool, ...]:
    """`complete` is False when an earlier error may be why an entry matches no node."""
    matches = _match(experiment, report)
    groups = group_entries(experiment.entries, experiment.name)
    group_of = {id(entry): group for group in groups for entry in group.entries}
    members = _members(experiment, matches, group_of, report)
    _notice_idle_keys(members, report)
    features.check(experiment.entries, members, report, complete=complete)
    by_group: dict[Group | None, list[Member]] = defaultdict(list)
    for member in members:
        by_group[None if member.personal else group_of[id(member.entries[0])]].append(member)
    if complete:
        alone = [entry for entry in experiment.entries if entry.kind is Kind.PERSONAL]
        for entries in (alone, *(group.entries for group in groups)):
            _check_matched(entries, matches, report)
    pools = [pool for group in groups if (pool := _distributed(group, by_group[group], report))]
    personal: list[Pool] = [
        ManagedPool(member, (member,), member.name) for member in by_group[None]
    ]
    if complete and len(pools) == len(groups):
        check_names([*pools, *personal], report)
        pools = features.link([*pools, *personal], report)[: len(pools)]
        pools = [replace(pool, among_other_pools=len(pools) > 1) for pool in pools]
        for pool in pools:
            if pool.visitors or isinstance(pool, JoinedPool):
                refuse_rights(pool, report)
    return (*connect(pools, report), *personal)


def _distributed(group: Group, members: list[Member], report: Report) -> Pool | None:
    check_versions(members, report)
    members = settle_shared_dirs(members, report)
    trusting = any(entry.trust_visitors for entry in group.entries)
    if group.external and members:
        submitters_first = sorted(members, key=lambda member: not member.submits)
        keepers = {m.name: replace(m, keeper=True) for m in submitters_first[:_KEEPERS]}
        head, ours = keepers[submitters_first[0].name], (keepers.get(m.name, m) for m in members)
        return JoinedPool(head, tuple(ours), group.name, True, trusting, external=group.external)
    if len(managers := [member for member in members if member.manages]) > 1:
        _refuse_managers(managers, report)
    if not managers:
        return None
    return ManagedPool(managers[0], tuple(members), group.name, group.named, trusting)


_Matches = list[tuple[Node, tuple[DeploymentEntry, ...]]]


def _match(experiment: Experiment, report: Report) -> _Matches:
    """Pair each node that gets HTCondor with its entries. Equal selections are one object."""
    by_label = defaultdict(list)
    for index, entry in enumerate(experiment.entries):
        for label in entry.labels:
            by_label[label].append(index)
    selections: dict[tuple[int, ...], tuple[DeploymentEntry, ...]] = {}
    matches, uses = [], 0
    for node in experiment.nodes:
        found = [index for label in node.labels for index in by_label.get(label, ())]
        uses += len(found)
        if uses > limits.LABEL_USES:
            raise report.stop(
                experiment.entries[0].place,
                f"entries match nodes more than the limit of {limits.LABEL_USES:,} times",
                "merge the entries that name the same labels",
            )
        if indexes := tuple(sorted(set(found))):
            if indexes not in selections:
                selections[indexes] = tuple(experiment.entries[index] for index in indexes)
            matches.append((node, selections[indexes]))
    return matches


def _members(
    experiment: Experiment, matches: _Matches, group_of: Mapping[int, Group], report: Report
) -> list[Member]:
    runtimes = {name: set(labels) for name, labels in experiment.software.items()}
    settled: dict[tuple[int, frozenset[str]], tuple[tuple[Kind, ...], Options]] = {}
    members = []
    for node, own in matches:
        software = frozenset(
            name for name, labels in runtimes.items() if not labels.isdisjoint(node.labels)
        )
        alike = (id(own), software)
        if alike not in settled:
            kinds = tuple(kind for kind in Kind if any(entry.kind is kind for entry in own))
            _refuse_mixed(node, own, report)
            _refuse_two_pools(node, own, group_of, report)
            group = None if Kind.PERSONAL in kinds else group_of[id(own[0])]
            pool = [e for e in (group.entries if group else own) if e.kind in POOL_KINDS]
            defaults = Options(
                join=group.external if group else None,
                pegasus=experiment.has_pegasus_experiment,
                software=software,
                file_has_docker_and_pegasus=experiment.has_pegasus_experiment
                and "docker" in experiment.software,
            )
            settled[alike] = kinds, settle(node.name, own, pool, defaults, report)
        scripts = scripts_for(node, experiment.scripts)
        members.append(Member(node, settled[alike][0], own, settled[alike][1], scripts=scripts))
    return members


def _check_matched(entries: Sequence[DeploymentEntry], matches: _Matches, report: Report) -> None:
    """Refuse a kind whose machines all have `number: 0`."""
    matched = {id(entry) for own in {id(own): own for _, own in matches}.values() for entry in own}
    filled = {entry.kind for entry in entries if id(entry) in matched}
    for entry in entries:
        if entry.kind not in filled:
            report.error(
                entry.place,
                f"the pool has no {entry.kind.value} node: this entry's labels match 0 machines",
                "raise `number` (or `count`) on a machine with one of these labels",
            )


def _refuse_managers(managers: list[Member], report: Report) -> None:
    entries = {entry.place for m in managers for entry in m.entries if entry.kind is Kind.MANAGER}
    *earlier, last = sorted(entries)
    also = f" (with the entry at {line_of(earlier[0])})" if earlier else ""
    report.error(
        last,
        f"a pool has exactly one central manager, but {len(managers)} machines match{also}: "
        + listed(member.name for member in managers),
        "keep one central-manager entry, with a label that only one machine has, "
        "or give each pool's entries a `pool` of their own",
    )


def _refuse_two_pools(
    node: Node, own: Sequence[DeploymentEntry], group_of: Mapping[int, Group], report: Report
) -> None:
    places = {group_of[id(entry)]: entry.place for entry in own if id(entry) in group_of}
    if len(places) > 1:
        (first, there), (second, here), *_ = places.items()
        report.error(
            here,
            f"{node.name} cannot be in two pools: {quoted(second.name)} here, and "
            f"{quoted(first.name)} at {line_of(there)}",
            "give both entries the same `pool`, or labels of different machines",
        )


def _refuse_mixed(node: Node, own: Sequence[DeploymentEntry], report: Report) -> None:
    personal = next((entry for entry in own if entry.kind is Kind.PERSONAL), None)
    other = next((entry for entry in own if entry.kind is not Kind.PERSONAL), None)
    if personal and other:
        report.error(
            personal.place,
            f"{node.name} is a personal pool, so it cannot also be the {other.kind.value} node "
            f"that {line_of(other.place)} asks for",
            "remove one of the two entries, or give them labels of different machines",
        )


def _notice_idle_keys(members: Sequence[Member], report: Report) -> None:
    executing = {id(entry) for member in members if member.executes for entry in member.entries}
    idle = {id(e): e for member in members for e in member.entries if id(e) not in executing}
    for entry in idle.values():
        inherited = () if entry.kind is Kind.MANAGER else features.FOR_EXECUTE_NODES
        for key in ("gpus", *inherited):
            if key in entry.key_places:
                report.notice(
                    entry.key_places[key],
                    f"`{key}` has no effect here, since this entry's nodes run no jobs",
                    "move it to an execute entry",
                )
