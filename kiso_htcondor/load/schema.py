"""Validates a document against the bundled schema, and drops the values that fail."""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterator
from functools import cache
from typing import Any

from kiso_htcondor.bundled import SCHEMAS
from kiso_htcondor.load.document import Map
from kiso_htcondor.load.report import Report
from kiso_htcondor.load.schema_messages import describe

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


def validate(document: Map, schema: dict[str, Any], report: Report) -> None:
    """Report what breaks the schema, then remove it so that the rest can still be checked.

    A bad value in a mapping loses its key, and one in a list becomes None.
    """
    from jsonschema import Draft7Validator, validators

    validator = validators.extend(Draft7Validator, {"items": _items})  # type: ignore[no-untyped-call]
    bad = []
    for error in validator(schema).iter_errors(document):
        path = list(error.absolute_path)
        key: Any = path.pop() if path else None
        holder: Any = document
        for step in path:
            holder = holder[step]
        for problem in describe(error, holder, key):
            report.error(problem.place, problem.message, problem.fix)
        if error.validator not in ("required", "additionalProperties"):
            bad.append((holder, key))
    for holder, key in bad:
        if isinstance(holder, Map):
            holder.pop(key, None)
        else:
            holder[key] = None


def _items(validator: Any, item_schema: Any, items: Any, _schema: Any) -> Iterator[Any]:
    """Validate one item of each shape: jsonschema needs seconds for 10,000 listed machines."""
    if not isinstance(items, list):
        return
    valid_shapes = set()
    for index, item in enumerate(items):
        shape = _shape(item, item_schema)
        if shape not in valid_shapes:
            errors = list(validator.descend(item, item_schema, path=index))
            yield from errors
            if not errors:
                valid_shapes.add(shape)


def _shape(value: Any, schema: dict[str, Any]) -> Hashable:
    """Reduce a value to what the keywords of our schema can tell apart."""
    if "enum" in schema:
        return repr(value)
    if isinstance(value, str):
        return bool(value)
    if isinstance(value, dict):
        known = schema.get("properties", {})
        for branch in schema.get("allOf", ()):
            if value.get("kind") == branch["if"]["properties"]["kind"]["const"]:
                known = known | branch["then"]["properties"]
        return tuple([(key, _shape(item, known.get(key, {}))) for key, item in value.items()])
    if isinstance(value, list) and "items" in schema:
        return frozenset([_shape(item, schema["items"]) for item in value])
    if type(value) is int:
        return "integer", schema.get("minimum", value) <= value <= schema.get("maximum", value)
    return repr(value)
