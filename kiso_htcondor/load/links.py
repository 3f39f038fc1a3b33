"""Reads the keys that name pools: `pool` and `join`."""

from __future__ import annotations

import re
from pathlib import Path

from kiso_htcondor.base.errors import Place
from kiso_htcondor.load.addresses import parse_host
from kiso_htcondor.load.document import Map
from kiso_htcondor.load.report import Report, quoted
from kiso_htcondor.load.text import locate
from kiso_htcondor.model.experiment import DEFAULT_PORT, ExternalPool

_POOL_NAME = re.compile(r"\w[\w.-]{0,62}")
_HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<host>[^:]+))(?::(?P<port>[0-9]{1,5}))?")


def read_pool_name(entry: Map, report: Report) -> str | None:
    if "pool" not in entry:
        return None
    name: str = entry["pool"].strip()
    if entry.get("kind") == "personal":
        report.error(
            entry.place("pool"),
            "a personal node is a pool of its own, named after the node",
            "remove `pool`, or give the machine the kinds central-manager, submit and execute",
        )
    elif not _POOL_NAME.fullmatch(name):
        report.error(
            entry.place("pool"),
            f"{quoted(name)} cannot name a pool",
            "use at most 63 letters, digits, dots, underscores and hyphens",
        )
    return name


def read_join(entry: Map, folder: Path, report: Report) -> ExternalPool | None:
    if "join" not in entry:
        return None
    if entry.get("kind") in ("personal", "central-manager"):
        report.error(
            entry.place("join"),
            f"a {entry['kind']} node manages its own pool, so it cannot join another",
            "move `join` to an execute or submit entry, or use `flock_to` to send jobs there",
        )
        return None
    return read_external_pool(entry["join"], entry.place("join"), folder, report)


def read_external_pool(
    mapping: Map, place: Place, folder: Path, report: Report
) -> ExternalPool | None:
    if not {"manager", "token_file"} <= mapping.keys():
        return None  # the schema has said so
    written = mapping["manager"].strip()
    parts = _HOST_AND_PORT.fullmatch(written)
    host = parse_host((parts["ipv6"] or parts["host"]) if parts else written)
    port = int((parts and parts["port"]) or DEFAULT_PORT)
    if not host or not 0 < port < 2**16:
        report.error(
            mapping.place("manager"),
            f"{quoted(written)} is not a manager's address",
            "write `HOST` or `HOST:PORT`, such as cm.example.org:9618",
        )
    path = mapping["token_file"]
    if path.strip().startswith("eyJ") or not path.isprintable():
        report.error(  # without the value, which may be the token itself
            mapping.place("token_file"),
            "`token_file` holds a token or a control character, where a path belongs",
            "save the token in a file with mode 600, and give that file's path",
        )
        return None
    return ExternalPool(host or written, port, locate(path, folder), place)
