"""The files that make a job of a command that the user typed."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from kiso_htcondor.runs.project.folder import Folder

DRIVER_FILE, DRIVER_SCRIPT = ".kiso-driver.sub", ".kiso-driver.sh"
DRIVER_STREAMS = ("stdout", "stderr")
_DRIVER = f"""\
universe = local
executable = {DRIVER_SCRIPT}
output = {DRIVER_STREAMS[0]}
error = {DRIVER_STREAMS[1]}
My.KisoDriver = true
queue
"""
# HTCondor points the caches at the driver's scratch folder, which it would pass on to its jobs.
_SCRIPT = """\
#!/bin/sh
unset APPTAINER_CACHEDIR SINGULARITY_CACHEDIR
export HOME="$(getent passwd "$(id -u)" | cut -d: -f6)" USER="$(id -un)" LANG="${{LANG:-C.UTF-8}}"
export PYTHONUNBUFFERED="${{PYTHONUNBUFFERED-1}}"
set -- {words}
[ "$1" != python ] || command -v python >/dev/null || {{ shift && set -- python3 "$@"; }}
exec "$@"
"""


def add_driver(folder: Folder, command: Sequence[str]) -> None:
    """In a script, no word of it meets HTCondor's macros."""
    words = _for_snakemake(runnable(folder, command), folder)
    folder.add_text(DRIVER_FILE, _DRIVER)
    folder.add_text(DRIVER_SCRIPT, _SCRIPT.format(words=shlex.join(words)), executable=True)


def runnable(folder: Folder, command: Sequence[str]) -> list[str]:
    """A script of the project's needs no `./`, and one in Python no interpreter."""
    program, *rest = command
    if folder.name_of(program) not in folder.files:
        return list(command)
    if program.endswith(".py"):
        return ["python", *command]
    return [program if "/" in program else f"./{program}", *rest]


def _for_snakemake(words: list[str], folder: Folder) -> list[str]:
    """It presumes a shared file system, and wants a limit on its jobs."""
    if not any(word.rpartition("/")[2] == "snakemake" for word in words[:3]):
        return words
    profiles = (n for n in folder.files if re.search(r"(^|/)(config|profile)[\w.+]*\.yaml$", n))
    said = " ".join([*words, *(folder.text(name) for name in profiles)])
    if not re.search(r"(executor|-e)[\s=:\"']+htcondor", said):
        return words
    added = [] if "shared-fs-usage" in said else ["--shared-fs-usage", "none"]
    added += [] if re.search(r"(?m)(\s-j|--jobs|^jobs:)", said) else ["--jobs", "unlimited"]
    end = words.index("--") if "--" in words else len(words)
    return [*words[:end], *added, *words[end:]]
