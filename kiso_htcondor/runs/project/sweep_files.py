"""The files that make a job of a sweep: its command, its dispatcher and its pilots."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from kiso_htcondor import on_node
from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.model.sweep import Resources
from kiso_htcondor.on_node.pilot_jobs import COMMAND_FILE, PILOT_FILE, PILOT_PROGRAM
from kiso_htcondor.plan.launch import shell_then_python
from kiso_htcondor.runs.project.command import runnable
from kiso_htcondor.runs.project.folder import Folder

SWEEP_FILE, _DISPATCHER = ".kiso-sweep.sub", ".kiso-dispatcher"
# Its `KisoCmd` keeps the launcher away, as it needs no environment. After a signal it starts again.
_SWEEP = f"""\
universe = scheduler
executable = /bin/sh
arguments = {_DISPATCHER} $(Cluster)-$(Process)
remove_kill_sig = SIGUSR1
on_exit_remove = ExitBySignal =!= true
My.OtherJobRemoveRequirements = "KisoParent =?= \\"$(Cluster)-$(Process)\\""
My.KisoDriver = true
My.KisoCmd = "{_DISPATCHER}"
queue
"""
_PILOT = f"""\
executable = {PILOT_PROGRAM}
error = $(Cluster).$(Process).err
should_transfer_files = yes
transfer_output_files = ""
request_cpus = {{cpus}}
request_memory = {{memory}}
request_disk = {{disk}}MB
{{gpus}}
My.KisoCopies = ""
queue $(pilots:1)
"""
# A slot rounds a request up to 128 MB, which must not take it past its cores' share.
_SHARE_OF_MEMORY = (
    "max({1, 128 * floor(TARGET.TotalSlotMemory * RequestCpus / TARGET.TotalSlotCpus / 128)})"
)
_SYSTEM_PATH = "export PATH=/usr/local/bin:/usr/bin:/bin\n"


def add_sweep(folder: Folder, command: Sequence[str], resources: Resources) -> None:
    words = runnable(folder, command)
    name = folder.name_of(words[0])
    if "/" in words[0] and name in folder.inputs and not folder.inputs[name].mode & 0o100:
        fix = f"Run `chmod +x {shlex.quote(name)}`."
        raise InputError([Problem(Place(name), "it lacks the execute bit", fix)])
    # A pilot holds the project's archive, and its files.
    project_mb = 2 * sum(given.size + 2048 for given in folder.inputs.values()) >> 20
    pilot = _PILOT.format(
        cpus=resources.cpus or 1,
        memory=resources.memory_mb or _SHARE_OF_MEMORY,
        disk=project_mb + (resources.disk_mb or 1),
        gpus=f"request_gpus = {resources.gpus}" if resources.gpus else "",
    )
    folder.add_text(COMMAND_FILE, shlex.join(words), executable=True)
    folder.add_text(SWEEP_FILE, _SWEEP)
    folder.add_text(PILOT_FILE, pilot)
    folder.add_text(PILOT_PROGRAM, _program("pilot.py", ""))
    folder.add_text(_DISPATCHER, _program("dispatcher.py", _SYSTEM_PATH))


@cache
def _program(name: str, prelude: str) -> str:
    script = f"""{prelude}
python=$(find_python) || {{ echo "it has no Python 3.7" >&2 && exit 126; }}
exec "$python" -I -S "$0" "$@"
"""
    return shell_then_python(script, Path(on_node.__file__).with_name(name))
