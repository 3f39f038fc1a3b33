"""Catches misspelled keys where the schema must admit unknown ones, since they may be Kiso's."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from kiso_htcondor.errors import Place
from kiso_htcondor.load.document import Map
from kiso_htcondor.load.report import Report, nearest, quoted
from kiso_htcondor.load.schema import definition, file_schema


def check_typos(document: Map, report: Report) -> None:
    schema = file_schema()
    _check(document, schema, report.notice)
    _check(document.child("software"), schema["properties"]["software"], report.notice)
    for site, _ in document.children("sites"):
        if site.get("kind") in ("vagrant", "chameleon", "chameleon-edge", "fabric"):
            testbed = site["kind"].removeprefix("chameleon-")
            _check(site, definition(f"{testbed}_site"), report.notice)
            # An error, since `numbr: 8` would otherwise give a pool of one.
            machine_schema = definition(f"{testbed}_machine")
            for machine, _ in site.child("resources").children("machines"):
                _check(machine, machine_schema, report.error)


def _check(mapping: Map, schema: dict[str, Any], tell: Callable[[Place, str, str], None]) -> None:
    known = tuple(schema["properties"])
    for key in mapping:
        meant = None if key in known else _nearest(key, known)
        if meant and meant not in mapping and meant not in schema.get("required", ()):
            tell(mapping.place(key), f"unknown key {quoted(key)}", f"did you mean `{meant}`?")


@lru_cache(maxsize=256)
def _nearest(key: str, known: tuple[str, ...]) -> str | None:
    return nearest(key, known, cutoff=0.8)
