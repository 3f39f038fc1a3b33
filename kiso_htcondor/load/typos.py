"""Catches misspelled and misplaced keys where the schema must admit unknown ones, for Kiso."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from kiso_htcondor.base.errors import Place
from kiso_htcondor.load.document import Map
from kiso_htcondor.load.report import Report, nearest, quoted
from kiso_htcondor.load.schema import definition, file_schema

_Tell = Callable[[Place, str, str], None]
_nearest = lru_cache(maxsize=256)(nearest)


def check_typos(document: Map, report: Report) -> None:
    schema = file_schema()
    _check(document, schema, report.notice)
    _check(document.child("software"), schema["properties"]["software"], report.notice)
    entry_keys = definition("entry")["properties"]
    for outer in (document, document.child("deployment")):
        _check_misplaced(outer, entry_keys, "an entry", report.notice)
    for site, _ in document.children("sites"):
        if site.get("kind") in ("vagrant", "chameleon", "chameleon-edge", "fabric"):
            testbed = site["kind"].removeprefix("chameleon-")
            _check(site, definition(f"{testbed}_site"), report.notice)
            # Errors, since `numbr: 8` would otherwise give a pool of one.
            for outer in (site, site.child("resources")):
                _check_misplaced(outer, ("number", "count"), "a machine", report.error)
            machine_schema = definition(f"{testbed}_machine")
            for machine, _ in site.child("resources").children("machines"):
                _check(machine, machine_schema, report.error)


def _check(mapping: Map, schema: dict[str, Any], tell: _Tell) -> None:
    known = tuple(schema["properties"])
    for key in mapping:
        meant = None if key in known else _nearest(key, known, cutoff=0.8)
        if meant and meant not in mapping and meant not in schema.get("required", ()):
            tell(mapping.place(key), f"unknown key {quoted(key)}", f"did you mean `{meant}`?")


def _check_misplaced(mapping: Map, keys: Iterable[str], owner: str, tell: _Tell) -> None:
    for key in mapping.keys() & keys:
        tell(mapping.place(key), f"`{key}` has no effect here", f"indent it as a key of {owner}")
