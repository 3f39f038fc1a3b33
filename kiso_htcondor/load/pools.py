"""Matches entries to nodes, and applies the rules that span entries."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

from kiso_htcondor.errors import Place
from kiso_htcondor.load import limits
from kiso_htcondor.load.autoscale import check_autoscale
from kiso_htcondor.load.options import check_versions, pool_entries, settle, settle_shared_dirs
from kiso_htcondor.load.report import Report, line_of, listed, nearest, quoted
from kiso_htcondor.load.topology import connect
from kiso_htcondor.model import DeploymentEntry, Experiment, Kind, Member, Node, Options, Pool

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


def check_kinds(entries: Sequence[DeploymentEntry], report: Report) -> None:
    """Require an entry of each kind that a distributed pool has."""
    distributed = [entry for entry in entries if entry.kind is not Kind.PERSONAL]
    for kind in (Kind.MANAGER, Kind.SUBMIT, Kind.EXECUTE):
        if distributed and all(entry.kind is not kind for entry in distributed):
            report.error(
                distributed[0].place,
                f"the pool has no {kind.value} node",
                f"add an entry with `kind: {kind.value}` and a machine's label (a machine may "
                "have several kinds), or use only `kind: personal` for a pool on one node",
            )


def form_pools(experiment: Experiment, report: Report, *, complete: bool) -> tuple[Pool, ...]:
    """`complete` is False when an earlier error may be why an entry matches no node."""
    matches = _match(experiment, report)
    if complete:
        _check_matched(experiment.entries, matches, report)
    managers = [node for node, own in matches if any(entry.kind is Kind.MANAGER for entry in own)]
    if len(managers) > 1:
        _refuse_managers(matches, managers, report)
    members = _members(experiment, matches, report)
    _notice_idle_keys(members, report)
    check_autoscale(experiment.entries, members, report, complete=complete)
    pools = [Pool(member, (member,), member.name) for member in members if member.personal]
    if distributed := [member for member in members if not member.personal]:
        check_versions(distributed, report)
        distributed = connect(settle_shared_dirs(distributed, report), report)
        if manager := next((member for member in distributed if member.manages), None):
            pools.insert(0, Pool(manager, tuple(distributed), experiment.name))
    return tuple(pools)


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


def _members(experiment: Experiment, matches: _Matches, report: Report) -> list[Member]:
    managing = [entry for entry in experiment.entries if entry.kind is Kind.MANAGER]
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
            pool = pool_entries(own) if Kind.PERSONAL in kinds else managing
            defaults = Options(
                pegasus=experiment.has_pegasus_experiment,
                software=software,
                file_has_docker_and_pegasus=experiment.has_pegasus_experiment
                and "docker" in experiment.software,
            )
            settled[alike] = kinds, settle(node.name, own, pool, defaults, report)
        members.append(Member(node, settled[alike][0], own, settled[alike][1]))
    return members


def _check_matched(entries: Sequence[DeploymentEntry], matches: _Matches, report: Report) -> None:
    """Refuse a kind whose machines all have `number: 0`."""
    filled = {entry.kind for _, own in matches for entry in own}
    for entry in entries:
        if entry.kind not in filled:
            report.error(
                entry.place,
                f"the pool has no {entry.kind.value} node: this entry's labels match 0 machines",
                "raise `number` (or `count`) on a machine with one of these labels",
            )


def _refuse_managers(matches: _Matches, managers: list[Node], report: Report) -> None:
    entries = {
        entry.place: None for _, own in matches for entry in own if entry.kind is Kind.MANAGER
    }
    *earlier, last = sorted(entries)
    also = f" (with the entry at {line_of(earlier[0])})" if earlier else ""
    report.error(
        last,
        f"a pool has exactly one central manager, but {len(managers)} machines match{also}: "
        + listed(node.name for node in managers),
        "keep one central-manager entry, with a label that only one machine has",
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
        inherited = () if entry.kind is Kind.MANAGER else ("docker_volumes", "docker_for_jobs")
        for key in ("gpus", *inherited):
            if key in entry.key_places:
                report.notice(
                    entry.key_places[key],
                    f"`{key}` has no effect here, since this entry's nodes run no jobs",
                    "move it to an execute entry",
                )
