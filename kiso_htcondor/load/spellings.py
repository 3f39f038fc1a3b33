"""Rewrites older and looser spellings into today's, in place, before the schema judges them."""

from __future__ import annotations

import re
import unicodedata

from kiso_htcondor.load.document import Map, Seq
from kiso_htcondor.load.report import Report, quoted
from kiso_htcondor.load.schema import POOL_KEYS, RUNTIMES, SITE_KINDS
from kiso_htcondor.model.experiment import Kind

_ENTRY_KINDS = {kind.value for kind in Kind}
_SITE_TEXT = ("name", "user", "key", "gateway", "site", "image", "box", "rc_file", "name_prefix")
_MACHINE_TEXT = {*_SITE_TEXT, "address", "public_address"}


def modernise(document: Map, report: Report) -> None:
    _keep_text(document, "name")
    _move(document, "condor", "deployment", "htcondor", report)
    for runtime in RUNTIMES:
        _move(document, runtime, "software", runtime, report)
        _labels(document.child("software").child(runtime), report)
    _drop_empty(document.child("software"), "shell")
    for script, _ in document.child("software").children("shell"):
        _labels(script, report)
        _keep_text(script, "script", "executable")
    _drop_empty(document, "software")
    for site, _ in document.children("sites"):
        _site(site, report)
    deployment = document.child("deployment")
    for key in POOL_KEYS:
        _entries_by_kind(deployment, key, report)
        for entry, _ in deployment.children(key):
            _entry(entry, report)


def _move(document: Map, old: str, section: str, new: str, report: Report) -> None:
    if not isinstance(document.get(old), Map | Seq):
        return
    target = document.child(section)
    if new in target:
        report.error(
            document.place(old),
            f"`{old}` is the old spelling of `{section}.{new}`, "
            f"which is also at line {target.place(new).line}",
            f"keep only `{section}.{new}`",
        )
        return
    report.notice(
        document.place(old),
        f"`{old}` at the top level is an old spelling",
        f"move it under `{section}:`, as `{new}:`",
    )
    target.put(new, document, old)
    document[section] = target


def _entries_by_kind(deployment: Map, key: str, report: Report) -> None:
    """Turn `execute-1: {labels: ...}` into a list item."""
    by_kind = deployment.child(key)
    if not by_kind or not all(isinstance(body, Map) for body in by_kind.values()):
        return
    report.notice(
        deployment.place(key),
        "a mapping from kinds to their labels is an old spelling",
        "write a list, with items such as `- {kind: execute, labels: [execute]}`",
    )
    entries = deployment[key] = Seq(deployment.file, by_kind.line)
    for kind, body in by_kind.items():
        entry = Map(body.file, by_kind.place(kind).line)
        for name in body:
            entry.put(name, body, name)
        entry["kind"] = _unnumbered(kind)
        entries.add(entry, entry.line)


def _site(site: Map, report: Report) -> None:
    _kind(site, set(SITE_KINDS), report)
    _keep_text(site, *_SITE_TEXT)
    _check_decimal(site, report)
    resources = site.child("resources")
    for machine, _ in resources.children("machines"):
        _labels(machine, report)
        if machine.typed:
            _keep_text(machine, *_MACHINE_TEXT.intersection(machine.typed))
            _check_decimal(machine, report)
    for network, _ in resources.children("networks"):
        _labels(network, report)


def _entry(entry: Map, report: Report) -> None:
    _kind(entry, _ENTRY_KINDS, report)
    _labels(entry, report)
    _rename(entry, "config-file", "config_file", report)
    _keep_text(entry, "version", "source", "config_file")
    _as_list(entry, "shared_dirs", report)
    _drop_empty(entry, "config", "docker_volumes")
    _site(entry.child("ssh_site"), report)
    settings = entry.child("config")
    settings.update(settings.typed)


def _kind(mapping: Map, kinds: set[str], report: Report) -> None:
    written = mapping.get("kind")
    if not isinstance(written, str) or written in kinds:
        return
    meant = _unnumbered(re.sub(r"[\s_]+", "-", written.strip().lower()))
    if meant in kinds:
        report.notice(
            mapping.place("kind"),
            f"kind {quoted(written)} was read as `{meant}`",
            f"write `kind: {meant}`, which is what Kiso accepts",
        )
        mapping["kind"] = meant


def _unnumbered(kind: str) -> str:
    return re.sub(r"^(personal|submit|execute)-\d+$", r"\1", kind)


def _labels(mapping: Map, report: Report) -> None:
    _rename(mapping, "roles", "labels", report)
    _as_list(mapping, "labels", report)
    labels = mapping.get("labels")
    if not isinstance(labels, Seq):
        return
    for index, label in enumerate(labels):
        if isinstance(label, str):
            labels[index] = unicodedata.normalize("NFC", label)
        elif labels.typed.get(index):
            labels[index] = labels.typed[index]


def _rename(mapping: Map, old: str, new: str, report: Report) -> None:
    if old not in mapping:
        return
    if new in mapping:
        report.error(
            mapping.place(old),
            f"`{old}` is the old spelling of `{new}`, which is also at "
            f"line {mapping.place(new).line}",
            f"keep only `{new}`",
        )
    else:
        report.notice(mapping.place(old), f"`{old}` is an old spelling", f"rename it to `{new}`")
        mapping.put(new, mapping, old)
    del mapping[old]


def _as_list(mapping: Map, key: str, report: Report) -> None:
    _keep_text(mapping, key)
    if isinstance(mapping.get(key), str):
        place = mapping.place(key)
        report.notice(
            place,
            f"`{key}` holds a single value, which was read as a list of one",
            "put the value in [brackets], which Kiso needs",
        )
        items = Seq(place.file, place.line)
        items.append(mapping[key])
        mapping[key] = items


def _drop_empty(mapping: Map, *keys: str) -> None:
    """Forget a section whose lines are all commented out."""
    for key in keys:
        if key in mapping and mapping[key] is None:
            del mapping[key]


def _keep_text(mapping: Map, *keys: str) -> None:
    """Undo YAML's reading of `no` as false and of `24.10` as 24.1."""
    for key in keys:
        if isinstance(mapping.get(key), int | float):
            mapping[key] = mapping.typed[key]


def _check_decimal(mapping: Map, report: Report) -> None:
    for key in ("number", "count", "port"):
        value, text = mapping.get(key), mapping.typed.get(key, "")
        if (
            type(value) is int
            and re.fullmatch(r"0\d+|.*:.*", text)
            and text.lstrip("0") != str(value)
        ):
            report.error(
                mapping.place(key),
                f"YAML reads `{key}: {text}` as {value}",
                "write a plain number, with no leading zero",
            )
