"""Validates a document against the bundled schema, and drops the values that fail."""

from __future__ import annotations

import contextlib
import json
from functools import cache
from typing import Any

import fastjsonschema

from kiso_htcondor.bundled import SCHEMAS
from kiso_htcondor.load.document import Map
from kiso_htcondor.load.report import Report
from kiso_htcondor.load.schema_messages import explain

SCHEMA_FILE = SCHEMAS / "experiment.schema.json"
POOL_KEYS = ("htcondor", "htcondor_pool")
RUNTIMES = ("docker", "apptainer")
SITE_KINDS = ("ssh", "vagrant", "chameleon", "chameleon-edge", "fabric")


@cache
def _bundled() -> Any:
    return json.loads(SCHEMA_FILE.read_bytes())


def _inlined(schema: Any) -> Any:
    """Return a copy that has no `$ref`, which each jsonschema release resolves differently."""
    if isinstance(schema, list):
        return [_inlined(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return definition(schema["$ref"].rpartition("/")[2])
    return {key: _inlined(value) for key, value in schema.items() if key != "definitions"}


def definition(name: str) -> dict[str, Any]:
    return dict(_inlined(_bundled()["definitions"][name]))


def file_schema() -> dict[str, Any]:
    return dict(_inlined(_bundled()))


def pool_schema() -> dict[str, Any]:
    """Return the schema of the list under `deployment.htcondor`, complete in itself."""
    return definition("entries")


@cache
def _compiled(required: tuple[str, ...]) -> Any:
    # It rewrites the references of the schema that it is given.
    schema = json.loads(SCHEMA_FILE.read_bytes()) | {"required": list(required)}
    return fastjsonschema.compile(schema, use_default=False)


def entries_in(document: Map) -> list[Map]:
    return [entry for key in POOL_KEYS for entry, _ in document.child("deployment").children(key)]


def validate(document: Map, report: Report, *, required: tuple[str, ...]) -> None:
    """Report what breaks the schema, then remove it so that the rest can still be checked.

    A bad value in a mapping loses its key, and one in a list becomes None.
    """
    # A compiled schema passes 10,000 machines at once, but stops at the first fault.
    with contextlib.suppress(fastjsonschema.JsonSchemaValueException):
        _compiled(required)(document)
        return
    from jsonschema import Draft7Validator

    bad = []
    for error in Draft7Validator(file_schema() | {"required": required}).iter_errors(document):
        path = list(error.absolute_path)
        key: Any = path.pop() if path else None
        holder: Any = document
        for step in path:
            holder = holder[step]
        explain(error, holder, key, report)
        if error.validator not in ("required", "additionalProperties"):
            bad.append((holder, key))
    for holder, key in bad:
        if isinstance(holder, Map):
            holder.pop(key, None)
        else:
            holder[key] = None
