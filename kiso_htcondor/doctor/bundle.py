"""An archive of configuration and logs for a bug report, with no secret in it."""

from __future__ import annotations

import io
import tarfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from kiso_htcondor.base.errors import Finding, InputError, Place, Problem, StepError
from kiso_htcondor.base.redaction import redact
from kiso_htcondor.base.version import __version__
from kiso_htcondor.model import node_files
from kiso_htcondor.model.experiment import Member, Pool
from kiso_htcondor.pool import LivePool
from kiso_htcondor.remote.connect import for_each
from kiso_htcondor.remote.host import as_text

# The folders of keys and tokens are never read.
_COLLECT = f"""
for file in {node_files.CONFIG_FOLDER}/* {node_files.SYSTEM_CONFIG_FOLDER}/* \\
    {node_files.STATE_FOLDER}/*.json "$(condor_config_val LOG || echo /var/log/condor)"/*Log*; do
    [ -f "$file" ] && [ ! -L "$file" ] || continue
    section "${{file#/}}"
    # The end of a configuration file could be a secret without the name that marks it.
    case $file in /etc/*) cat "$file" ;; *) tail -n 2000 "$file" ;; esac 2>&1
done
section version.txt; condor_version; cat /etc/os-release
section journal.txt; journalctl -u condor -n 200 -q
section settings.txt; condor_config_val -summary 2>&1
section end
"""


def laptop_files(pools: Sequence[Pool], findings: Sequence[Finding], state: Path) -> dict[str, str]:
    others = (each for pool in pools for member in pool.members for each in member.external_pools)
    files = sorted({each.token_file.name for each in others})
    lines = ["No key and no token file was read, on the nodes or in the experiment's folder."]
    lines += [f"left out (credentials): {name}" for name in files]
    return {
        "findings.txt": "\n".join([f"kiso-htcondor {__version__}", *map(str, findings)]),
        "left-out.txt": "\n".join([*lines, ""]),
        **{log.name: log.read_text(errors="replace") for log in sorted(state.glob("logs/*"))[-3:]},
    }


def write_bundle(
    archive: Path, live: LivePool, members: Sequence[Member], extra: Mapping[str, str]
) -> None:
    def collect(member: Member) -> dict[str, str]:
        found = as_text(live.host(member).sections(_COLLECT))
        if found.pop("end", None) is None:
            found["incomplete.txt"] = "The node's answer was cut short, so files are missing."
        return found

    files = dict(extra)
    for member, found in for_each(members, collect):
        if isinstance(found, StepError):
            found = {"unreachable.txt": str(found)}
        files |= {f"{member.name}/{name}": text for name, text in found.items()}
    try:
        with tarfile.open(archive, "w:gz") as tar:
            for name, text in sorted(files.items()):
                content = redact(text).encode()
                entry = tarfile.TarInfo(f"{archive.name.removesuffix('.tar.gz')}/{name}")
                entry.size, entry.mtime = len(content), int(time.time())
                tar.addfile(entry, io.BytesIO(content))
    except OSError as error:
        message, fix = f"cannot write the bundle: {error.strerror}", "Run it in another folder."
        raise InputError([Problem(Place(str(archive)), message, fix)]) from error
