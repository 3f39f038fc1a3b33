"""Refuses a path that begins with the home of a user whom this computer does not have."""

from __future__ import annotations

from pathlib import Path

from kiso_htcondor.load import features
from kiso_htcondor.load.document import Map
from kiso_htcondor.load.report import Report, quoted
from kiso_htcondor.load.schema import entries_in
from kiso_htcondor.load.text import has_unknown_home

_KEYS = ("rc_file", "key", "token_file")  # a `config_file` is read at once, and named if missing


def check_homes(document: Map, folder: Path, report: Report) -> None:
    entries = entries_in(document)
    keys = [(entry, key) for entry in entries for key in features.WITH_TOKEN_FILES]
    others = [entry.child(key) for entry, key in keys]
    others += [other for entry, key in keys for other, _ in entry.children(key)]
    sites = [site for site, _ in document.children("sites")]
    sites += [entry.child("ssh_site") for entry in entries]
    machines = [item for site in sites for item, _ in site.child("resources").children("machines")]
    for mapping in (*sites, *machines, *others):
        for key in _KEYS:
            if isinstance(path := mapping.get(key), str) and has_unknown_home(path, folder):
                user = quoted(path[1:].partition("/")[0])
                report.error(
                    mapping.place(key),
                    f"`{key}` is in the home of {user}, and this computer has no such user",
                    "write `~/` for your own home, or give the full path",
                )
