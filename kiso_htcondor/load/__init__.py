"""The first stage: turns an experiment file into an `Experiment`, or names all that is wrong."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.load import limits
from kiso_htcondor.load.document import Map, located, plain
from kiso_htcondor.load.entries import read_entries
from kiso_htcondor.load.grouping import check_kinds, group_entries
from kiso_htcondor.load.homes import check_homes
from kiso_htcondor.load.images import notice_images
from kiso_htcondor.load.pools import check_labels, form_pools, label_uses
from kiso_htcondor.load.report import Report, listed, quoted
from kiso_htcondor.load.schema import RUNTIMES, entries_in, pool_schema, validate
from kiso_htcondor.load.scripts import read_scripts
from kiso_htcondor.load.sites import declare
from kiso_htcondor.load.spellings import modernise
from kiso_htcondor.load.statements import entry_statements
from kiso_htcondor.load.studies import read_studies
from kiso_htcondor.load.text import UnreadableError, read_text
from kiso_htcondor.load.typos import check_typos
from kiso_htcondor.load.yaml_reader import parse
from kiso_htcondor.load.zones import zone_of
from kiso_htcondor.model.experiment import DeploymentEntry, Experiment, Node, Pool, Setting

__all__ = [
    "assign",
    "choose",
    "from_document",
    "load",
    "pool_schema",
    "read_plain",
    "with_settings",
    "zone_of",
]


@contextmanager
def _gc_paused() -> Iterator[None]:
    """A large file is a million objects and no cycle, and looking for one doubles the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_gc_paused()
def load(path: Path) -> Experiment:
    """Read and check a file. Raises InputError with every problem that could be found."""
    report = Report()
    document = _read_document(path, report)
    modernise(document, report)
    check_typos(document, report)
    validate(document, report, required=("sites", "deployment"))
    experiment = _build(document, path, report)
    notice_images(experiment, report)
    return replace(experiment, notices=report.finish())


def read_plain(path: Path) -> Any:
    """Return the file's content as dicts and lists, unchecked."""
    return plain(_read_document(path, Report()))


def from_document(document: Mapping[str, Any], path: Path, nodes: Iterable[Node]) -> Experiment:
    """Check a file that Kiso has parsed, against `nodes` instead of its `sites`.

    Problems have no line. An entry's key whose value is None counts as absent.
    """
    report = Report()
    sections = {key: value for key, value in document.items() if key != "sites" and value}
    parsed = located(sections, str(path))
    for entry in entries_in(parsed):
        for absent in [name for name, value in entry.items() if value is None]:
            del entry[absent]
    modernise(parsed, report)
    validate(parsed, report, required=("deployment",))
    experiment = _build(parsed, path, report, nodes)
    return replace(experiment, notices=report.finish())


def assign(experiment: Experiment, nodes: Iterable[Node]) -> Experiment:
    """Return the same file with other nodes, its pools formed and checked again."""
    report = Report()
    assigned = replace(experiment, nodes=tuple(nodes))
    # A label that matched nothing before belongs to a machine with `number: 0`.
    before = {label for node in experiment.nodes for label in node.labels}
    uses = [use for use in label_uses(experiment.entries) if use[0] in before]
    pools = form_pools(assigned, report, complete=check_labels(uses, assigned.nodes, (), report))
    notices = tuple(sorted({*experiment.notices, *report.finish()}))
    whole = replace(assigned, pools=pools, other_pools=(), notices=notices)
    return choose(whole, experiment.chosen)


def with_settings(experiment: Experiment, pool: Pool, settings: Sequence[Setting]) -> Experiment:
    """Return the same file, as if each entry of the pool had these in its `config`."""
    own = {id(entry) for member in pool.members for entry in member.entries}
    names = {setting.name.upper() for setting in settings}

    def changed(entry: DeploymentEntry) -> DeploymentEntry:
        config = (*(each for each in entry.config if each.name.upper() not in names), *settings)
        return replace(entry, config=config, statements=entry_statements(entry.config_file, config))

    entries = tuple(changed(entry) if id(entry) in own else entry for entry in experiment.entries)
    return assign(replace(experiment, entries=entries), experiment.nodes)


def choose(experiment: Experiment, name: str | None) -> Experiment:
    """Leave only the pool of that name in `pools`."""
    if name is None:
        return experiment
    pools = {pool.name: pool for pool in experiment.all_pools}
    if name not in pools:
        message = f"no pool of {experiment.path.name} is called {quoted(name)}"
        raise InputError([Problem(Place("--pool"), message, f"Name one of {listed(pools, 10)}.")])
    chosen = pools.pop(name)
    return replace(experiment, chosen=name, pools=(chosen,), other_pools=tuple(pools.values()))


def _read_document(path: Path, report: Report) -> Map:
    file = str(path)
    start = "`kiso-htcondor init` writes a file to start from"
    try:
        text = read_text(path, file, limits.FILE_BYTES, report)
    except UnreadableError as error:
        missing = isinstance(error.__cause__, FileNotFoundError)
        fix = f"give the experiment file's path; {start}" if missing else error.fix
        raise report.stop(Place(file, error.line), f"cannot read the file: {error}", fix) from error
    document = parse(text, file, report)
    if not isinstance(document, Map):
        fault = "is empty" if document is None else "is not a mapping of sections"
        raise report.stop(
            Place(file, 1), f"the file {fault}", f"write `sites:` and `deployment:`; {start}"
        )
    return document


def _build(
    document: Map, path: Path, report: Report, nodes: Iterable[Node] | None = None
) -> Experiment:
    folder = path.parent.resolve()  # not the file, so that a link's paths are relative to the link
    declared = declare(document, folder, report, nodes)
    check_homes(document, folder, report)
    entries, all_read = read_entries(document, folder, report)
    software = document.child("software")
    runtimes = {name: software.child(name).listed("labels") for name in RUNTIMES}
    experiment = Experiment(
        path=folder / path.name,
        name=document.get("name") or folder.name or path.stem,
        nodes=tuple(declared.nodes),
        entries=tuple(entries),
        pools=(),
        has_pegasus_experiment=any(
            item.get("kind") == "pegasus" for item, _ in document.children("experiments")
        ),
        software={name: tuple(label for label, _ in own) for name, own in runtimes.items() if own},
        scripts=tuple(read_scripts(software)),
        other_software=tuple(key for key in software if key not in (*RUNTIMES, "shell")),
        studies=tuple(read_studies(document, folder, report)),
    )
    if all_read:
        check_kinds(group_entries(entries, experiment.name), report)
    of_scripts = (
        item.listed("labels") for item, _ in software.children("shell") if "script" in item
    )
    uses = list(chain(label_uses(entries), *runtimes.values(), *of_scripts))
    known = declared.complete and check_labels(uses, declared.nodes, declared.unused_labels, report)
    return replace(experiment, pools=form_pools(experiment, report, complete=known and all_read))
