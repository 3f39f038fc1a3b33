"""A node's accounts, and the state of the folders that jobs use."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from kiso_htcondor.base.state import parse_record
from kiso_htcondor.model.node_files import STATE_FOLDER
from kiso_htcondor.model.records import DockerRecord, SharedRecord

_RECORD = f"{STATE_FOLDER}/shared.json"  # written by the role htcondor_shared_dirs
_DOCKER_RECORD = f"{STATE_FOLDER}/docker.json"  # and by htcondor_docker_for_jobs

# Nothing here looks into a mount, which would hang while its server is down.
SCRIPT = rf"""
section workload.passwd; cat /etc/passwd
section workload.group; cat /etc/group
section workload.disk; stat -f -c '%b %S' /var/lib/condor/spool/ || stat -f -c '%b %S' /var/lib/
section workload.sudoers; cat /etc/sudoers /etc/sudoers.d/*
if [ -f {_DOCKER_RECORD} ]; then section workload.docker; cat {_DOCKER_RECORD}; fi
if [ -f {_RECORD} ]; then
    section workload.record; cat {_RECORD}
    section workload.mounts; cat /proc/mounts
    section workload.exports; grep -q '^[1-9]' /proc/fs/nfsd/threads && cat /var/lib/nfs/etab
    section workload.missing
    sed -n '/^ "folders": \[$/,/\]/s/^ *"\(\/.*\)",\?$/\1/p' {_RECORD} |
        while IFS= read -r folder; do [ -d "$folder" ] || echo "$folder"; done
fi
"""


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gid: int
    other_gids: tuple[int, ...] = ()
    logs_in: bool = False  # a person's, not the system's
    has_sudo: bool = False
    is_ours: bool = False  # the roles made it


@dataclass(frozen=True)
class WorkloadFacts:
    accounts: tuple[Account, ...] = ()
    groups: Mapping[int, str] = field(default_factory=dict)
    record: SharedRecord | None = None
    mounted: frozenset[str] = frozenset()  # at once or at the first use
    exported: frozenset[tuple[str, str]] = frozenset()  # folder and client, if the server runs
    missing_folders: tuple[str, ...] = ()
    added_to_docker: tuple[str, ...] | None = None  # users; None without `docker_for_jobs`
    spool_disk_mb: int | None = None  # the size of the file system that holds the job history

    @property
    def shares_folders(self) -> bool:
        return self.record is not None


def parse(sections: Mapping[str, str]) -> WorkloadFacts:
    def lines(name: str) -> list[str]:
        return sections.get(f"workload.{name}", "").splitlines()

    groups = list(_rows(lines("group"), 4))
    sudoers = set(_sudoers(lines("sudoers")))
    record = sections.get("workload.record")
    text = sections.get("workload.docker")
    docker = None if text is None else parse_record(DockerRecord, text, _DOCKER_RECORD)
    mounts = [line.split() for line in lines("mounts")]
    exports = [re.split(r"[\t(]", line) for line in lines("exports")]
    disk = re.search(r"(?m)^(\d+) (\d+)$", sections.get("workload.disk", ""))
    return WorkloadFacts(
        accounts=tuple(_account(row, groups, sudoers) for row in _rows(lines("passwd"), 7)),
        groups={int(gid): name for name, _, gid, _ in reversed(groups)},
        record=None if record is None else parse_record(SharedRecord, record, _RECORD),
        mounted=frozenset(_unescape(words[1]) for words in mounts if words[2:3] == ["autofs"]),
        exported=frozenset((_unescape(row[0]), row[1]) for row in exports if len(row) > 1),
        missing_folders=tuple(filter(None, lines("missing"))),
        added_to_docker=tuple(docker.added_users) if docker else None,
        spool_disk_mb=int(disk[1]) * int(disk[2]) >> 20 if disk else None,
    )


def _rows(lines: list[str], width: int) -> Iterator[list[str]]:
    """Leave out comments, and the `+` lines of NIS."""
    for row in (line.split(":") for line in lines):
        if len(row) == width and all(map(str.isdecimal, row[2 : 4 if width == 7 else 3])):
            yield row


def _sudoers(lines: list[str]) -> Iterator[str]:
    """Yield the users and %groups of plain rules. Aliases are not followed."""
    for line in lines:
        if rule := re.match(r"\s*([%\w.-]+(?:\s*,\s*[%\w.-]+)*)\s+ALL\s*=", line):
            yield from (name.strip() for name in rule[1].split(","))


def _account(row: list[str], groups: list[list[str]], sudoers: set[str]) -> Account:
    name, _, uid, gid, comment, _, shell = row
    own = [group for group in groups if group[2] == gid or name in group[3].split(",")]
    has_shell = shell.rpartition("/")[2] not in ("nologin", "false", "true")
    return Account(
        name=name,
        uid=int(uid),
        gid=int(gid),
        other_gids=tuple(int(group[2]) for group in own if group[2] != gid),
        logs_in=has_shell and 1000 <= int(uid) < 65534,
        has_sudo=not sudoers.isdisjoint(["ALL", name, *(f"%{group[0]}" for group in own)]),
        is_ours=comment == "kiso-htcondor",
    )


def _unescape(path: str) -> str:
    octets = re.sub(rb"\\([0-3][0-7]{2})", lambda code: bytes([int(code[1], 8)]), path.encode())
    return octets.decode(errors="replace")
