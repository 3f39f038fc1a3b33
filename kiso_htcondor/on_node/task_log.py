"""The log of a sweep's tasks, among its submission's event logs. Each event is a line of JSON."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any

TASK_LOG = "tasks.log"
_RECORD_END = b"\n...\n"  # as HTCondor's events end, so that it is followed as their logs are


def format_records(records: Iterable[dict[str, Any]]) -> bytes:
    given = ({key: value for key, value in each.items() if value is not None} for each in records)
    return b"".join(json.dumps(each).encode() + _RECORD_END for each in given)


def parse_records(data: bytes) -> Iterator[dict[str, Any] | None]:
    """Yield None for one that is damaged."""
    for text in data.split(_RECORD_END)[:-1]:
        try:
            yield json.loads(text)
        except ValueError:
            yield None
