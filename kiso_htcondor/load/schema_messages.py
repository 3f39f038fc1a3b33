"""Rewords jsonschema's errors in the terms of the user's file."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import yaml

from kiso_htcondor.base.errors import Place
from kiso_htcondor.load.document import Map, Seq
from kiso_htcondor.load.report import Report, nearest, quoted

if TYPE_CHECKING:
    from jsonschema import ValidationError

_TYPE_NAMES = {
    "array": "a list",
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a number",
    "object": "a mapping of keys to values",
    "string": "text",
}
_ITEM_NAMES = {
    "sites": "site",
    "experiments": "experiment",
    "machines": "machine",
    "networks": "network",
    "htcondor": "entry",
    "htcondor_pool": "entry",
}
# Words that are not near ours in spelling, only in meaning.
_SYNONYMS = {
    "cm": "central-manager",
    "manager": "central-manager",
    "master": "central-manager",
    "access-point": "submit",
    "schedd": "submit",
    "execution-point": "execute",
    "startd": "execute",
    "worker": "execute",
    "host": "address",
    "hostname": "address",
    "ip": "address",
    "role": "kind",
    "type": "kind",
}


def explain(error: ValidationError, holder: Map | Seq, key: Any, report: Report) -> None:
    """`error.instance` is `holder[key]`, or the whole document if `key` is None."""
    place, subject = holder.place(key), _subject(list(error.absolute_path))
    schema: Any = error.schema
    value: Any = error.instance
    if error.validator == "required":
        _missing_keys(value, schema, place, subject, report)
    elif error.validator == "additionalProperties":
        _unknown_keys(value, schema, subject, report)
    elif error.validator == "enum":
        choices = tuple(map(_as_yaml, schema["enum"]))
        message = f"{subject} is {_shown(holder, key)}, which is not one of {', '.join(choices)}"
        report.error(place, message, _choice_fix(value, choices))
    elif error.validator == "type":
        wanted = schema["type"] if isinstance(schema["type"], str) else schema["type"][0]
        message = f"{subject} must be {_TYPE_NAMES[wanted]}, but is {_shown(holder, key)}"
        report.error(place, message, _type_fix(value, wanted, key, schema))
    elif error.validator in ("minimum", "maximum"):
        bound = "at least" if error.validator == "minimum" else "at most"
        message = f"{subject} is {value}, but must be {bound} {error.validator_value}"
        report.error(place, message, _example(key, schema))
    else:  # minItems and minLength
        report.error(place, f"{subject} is empty", _example(key, schema))


@lru_cache(maxsize=256)
def _meant(word: str, choices: tuple[str, ...]) -> str | None:
    synonym = _SYNONYMS.get(word.lower())
    return synonym if synonym in choices else nearest(word, choices, cutoff=0.7)


def _missing_keys(mapping: Map, schema: Any, place: Place, subject: str, report: Report) -> None:
    known = schema["properties"]
    meant = {_meant(key, tuple(known)): key for key in mapping if key not in known}
    for key in schema["required"]:
        if key in mapping:
            continue
        if key not in meant:
            report.error(place, f"{subject} has no `{key}`", _example(key, known[key], "add"))
        elif schema.get("additionalProperties", True):  # otherwise it is reported as unknown
            report.error(
                mapping.place(meant[key]),
                f"{subject} has no `{key}`, but has {quoted(meant[key])}",
                f"did you mean `{key}`?",
            )


def _unknown_keys(mapping: Map, schema: Any, subject: str, report: Report) -> None:
    known = tuple(schema["properties"])
    for key in mapping:
        if key not in known:
            meant = _meant(key, known)
            report.error(
                mapping.place(key),
                f"unknown key {quoted(key)} in {subject}",
                f"did you mean `{meant}`?"
                if meant
                else f"remove it, or check its indentation; the keys here are {', '.join(known)}",
            )


def _choice_fix(value: Any, choices: tuple[str, ...]) -> str:
    meant = _meant(value, choices) if isinstance(value, str) else None
    if meant is None:
        return "write one of these"
    return "remove the quotes" if meant == value else f"did you mean `{meant}`?"


def _type_fix(value: Any, wanted: str, key: Any, schema: Any) -> str:
    if wanted == "array" and isinstance(value, Map):
        return "start each item with `- `"
    if wanted == "string" and isinstance(value, Map | Seq) and "examples" not in schema:
        return "write one value, in quotes if it holds brackets or `: `"
    if wanted == "boolean":
        return f"write `{key}: true` or `{key}: false`, without quotes"
    if wanted == "integer" and isinstance(value, str) and value.isdigit():
        return "write it without quotes or leading zeros"
    return _example(key, schema)


def _example(key: Any, schema: Any, verb: str = "write") -> str:
    if "enum" in schema:
        return f"{verb} `{key}:` with one of {', '.join(map(_as_yaml, schema['enum']))}"
    if "examples" in schema:
        return f"{verb}, for example, `{key}: {_as_yaml(schema['examples'][0])}`"
    if "properties" in schema:
        keys = " and ".join(f"`{name}:`" for name in schema.get("required", schema["properties"]))
        return f"{verb} {f'`{key}:`' if isinstance(key, str) else 'the item'} with {keys} in it"
    if schema.get("type") == "array":
        return f"{verb} `{key}:` with its items below it, each starting with `- `"
    return "give it a value, or remove it"


def _as_yaml(value: Any) -> str:
    return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=999)[1:-2]


def _subject(path: list[Any]) -> str:
    if not path:
        return "the file"
    if isinstance(path[-1], str):
        return f"`{path[-1]}`" if path[-1].isprintable() else quoted(path[-1])
    name = _ITEM_NAMES.get(path[-2])
    return f"this {name}" if name else f"an item of `{path[-2]}`"


def _shown(holder: Map | Seq, key: Any) -> str:
    value = holder[key]
    if value is None:
        return "empty"
    if isinstance(value, Map | Seq):
        return "a mapping" if isinstance(value, Map) else "a list"
    return quoted(value) if isinstance(value, str) else holder.typed.get(key, str(value))
