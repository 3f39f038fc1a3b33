"""What an attempt asked for and used, from the event that ends it."""

from __future__ import annotations

import re

from kiso_htcondor.accounting.jobs import Attempt
from kiso_htcondor.on_node.event_log import Event

_CPU_TIME = re.compile(r"Usr (\d+) (\d+):(\d+):(\d+), Sys (\d+) (\d+):(\d+):(\d+)  -  Run Remote")
_RESOURCES = re.compile(r"\n\tPartitionable Resources :( +Usage)( +Request)")
_RESOURCE = re.compile(r"\n\t   (?i:(Cpus|Memory|Disk|GPUs))(?: \(\w+\))? +:(.*)")
_BYTES = re.compile(r"\t(\d+)  -  Run Bytes Sent By Job\n\t(\d+)  -  Run Bytes Received By Job")
_TIMES = re.compile(r"TimeExecute \(s\) +: +(\d+).*\n\t   TimeSlotBusy \(s\) +: +(\d+)")


def copy_usage(event: Event, attempt: Attempt) -> None:
    if found := _CPU_TIME.search(event.text):
        units = (86400, 3600, 60, 1) * 2
        attempt.cpu_seconds = sum(map(int.__mul__, map(int, found.groups()), units))
    if found := _BYTES.search(event.text):
        attempt.output_bytes, attempt.input_bytes = map(int, found.groups())
    if found := _TIMES.search(event.text):
        attempt.transfer_seconds = max(int(found[2]) - int(found[1]), 0)
    heading = _RESOURCES.search(event.text)
    if not heading:
        return
    # A cell may be blank, so cells are told apart by where their headings end.
    first, second = len(heading[1]), len(heading[1]) + len(heading[2])
    for name, cells in _RESOURCE.findall(event.text, heading.end()):
        used, asked = number(cells[:first]), number(cells[first:second])
        match name.lower():
            case "cpus":
                attempt.request_cpus = asked
            case "memory":
                attempt.request_memory_mb = asked
                attempt.used_memory_mb = used or attempt.used_memory_mb
            case "disk":
                attempt.request_disk_kb, attempt.used_disk_kb = asked, used
            case "gpus":
                attempt.request_gpus, attempt.used_gpus = asked, used


def number(text: str) -> float | None:
    """None for a blank, `undefined` or an expression."""
    try:
        value = float(text)
    except ValueError:
        return None
    return int(value) if value.is_integer() else value
