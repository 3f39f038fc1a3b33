"""Telling the files that never leave the laptop."""

from __future__ import annotations

import os
import re
from pathlib import Path

from kiso_htcondor.condor.foreign_tokens import HEADING
from kiso_htcondor.load.text import locate
from kiso_htcondor.model.experiment import Experiment

SECRET_NAMES = frozenset(
    {
        *(".ssh", ".gnupg", ".aws", ".netrc", ".vagrant", ".git-credentials", ".pypirc"),
        *("tokens.d", "passwords.d", "fabric_rc", "clouds.yaml"),
    }
)
_JWT = rb"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}"
# Each has a plain word, which is quicker to look for than its pattern.
_SECRETS = {
    b"PRIVATE KEY": re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(\s|\\n)+[\w+/:-]{4}"),
    b"PuTTY-User": re.compile(rb"\APuTTY-User-Key-File"),
    b"eyJ": re.compile(rb'(?m)(^|token"\s*:\s*")' + _JWT),
    HEADING.encode(): re.compile(rb"eyJ[\w-]{8}"),  # as `invite` wrote it, however it was pasted
    b'"refresh_token"': re.compile(rb'"refresh_token"\s*:\s*"[^"]'),
    b"OS_": re.compile(
        rb"(?m)^\s*(export\s+)?OS_(PASSWORD|TOKEN|APPLICATION_CREDENTIAL_SECRET)=[\"']?[^\s\"'$]"
    ),
    # A package index's or a repository's password, as pip, uv and conda take it.
    b"://": re.compile(
        rb"(?im)(?:(?:index|find[-_]links|\burl\b|^\s*-[if]?\s|@).{0,40}?|git\+|^\s*)"
        rb"https?://(?:[^\s/@:$]*:[^\s/@$<{]+@|[\w-]{20,}@"
        rb"|[^\s/]+/t/(?:\w\w-[0-9a-f-]{36}|[0-9a-z]{32,})/)"
    ),
}


def holds_secret(head: bytes) -> bool:
    return any(word in head and pattern.search(head) for word, pattern in _SECRETS.items())


def credential_files(experiment: Experiment) -> set[Path]:
    """Those that the file names, whatever they hold, and those that FABRIC's names in turn."""
    written = {node.settings.get(key) for node in experiment.nodes for key in ("rc_file", "key")}
    files = {locate(name, experiment.path.parent) for name in written if isinstance(name, str)}
    for file in list(filter(os.path.isfile, files)):
        if os.access(file, os.R_OK):
            text = file.read_text(errors="replace")
            for name in re.findall(r"FABRIC_\w*(?:LOCATION|KEY_FILE)=[\"']?([^\"'\n]+)", text):
                files.add(locate(os.path.expandvars(name.strip()), file.parent))
    return files | experiment.token_files
