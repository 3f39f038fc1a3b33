"""What a pool needs to start jobs in environments: the launcher, the installer and transforms.

The launcher takes the place of a job's executable. It gets what a node lacks from the submit node,
so a node that is new, has woken bare or belongs to another pool needs no visit.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path

from kiso_htcondor import on_node
from kiso_htcondor.model.node_files import CONFIG_FOLDER
from kiso_htcondor.on_node.installed import ENVIRONMENTS
from kiso_htcondor.on_node.launcher import UNFIT_STATUS
from kiso_htcondor.on_node.run_submit import LAUNCH_TRANSFORM
from kiso_htcondor.plan.transforms import JOB_ENVIRONMENT, transform, variable
from kiso_htcondor.remote.host import FUTURE_IMPORT, source_of
from kiso_htcondor.remote.python import OUR_LEAST_PYTHON, find_python_function

LAUNCHER_FILE, INSTALLER_FILE = "kiso-launcher.py", "installer.py"
LAUNCHER = f"{CONFIG_FOLDER}/{LAUNCHER_FILE}"
INSTALLER_IN_DAEMON_LIST = ", KISO_INSTALLER"
INSTALLER_SETTINGS = f"""\
# Installs each environment once, where no job can change it.
KISO_INSTALLER = /bin/sh
KISO_INSTALLER_ARGS = {CONFIG_FOLDER}/{INSTALLER_FILE}"""
RUN_VARIABLES = ", ".join(
    [variable("KISO_TOP", "KisoTop"), variable("KISO_ENVIRONMENTS", "KisoEnvironments")]
)
# condor_submit asks for its own architecture, unless the job's requirements speak of one.
OWN_ARCHITECTURE = '(?:^| )[(]TARGET[.]Arch == "[A-Za-z0-9_]+"[)] && (?=[(]TARGET[.]OpSys ==)'
FITS_SYSTEM = 'stringListMember(strcat(TARGET.Arch, "/", TARGET.OpSysAndVer), MY.KisoSystems)'

_IN_SLOT = "member(JobUniverse, {5, 11})"
_IS_PLAIN = (
    "(WantContainer ?: WantDocker ?: WantSandboxImage ?: InteractiveJob ?: false) =!= true"
    ' && !regexp("condor_dagman$", Cmd)'
)
# A list of files cannot hold a comma, so the launcher mirrors such a file.
_IS_SENT = (
    f'{_IN_SLOT} && TransferExecutable =!= false && ShouldTransferFiles =!= "NO" && '
    f'!regexp("^{ENVIRONMENTS}/|,", Cmd) && '
    '(KisoEnvironments == "" || !regexp("/bin/python[0-9.]*$", Cmd))'
)
# Chirp would let a job, or a node's owner, at every file of the submitter's. The limit holds for
# the job's own transfers too, so it has the folder of each absolute path that the job names.
_NAMED = (
    'join(",", TransferInput, In, Out, Err, x509userproxy, ScitokensFile, TransferOutputRemaps)'
)
_OF_THE_POOLS = "(^|[,;=]) */(?!dev/|usr/|bin/|var/lib/kiso-htcondor/|[^,;]*/kiso-runs/)"
_LINKED_TO = "/srv,/mnt,/media,/data,/scratch,/cvmfs"  # from the pool's own data
# The last group always matches, as a reference past the last that did is an error.
_PATH_AND_FOLDER = "[,;=] *(?:((/[^,;]+)/[^,;/]*)|[^,;=]*)()"
_REACH = (
    f'join(",", KisoTop, KisoRun, strcat(KisoRun, "/outputs"), Iwd, "{CONFIG_FOLDER},/usr,/opt", '
    'replace("[^/]+$", KisoTop, ".packages"), '
    f'regexp("{_OF_THE_POOLS}", {_NAMED}) ? "{_LINKED_TO}" : undefined, '
    f'replaceAll("{_PATH_AND_FOLDER}", strcat(",", {_NAMED}), ",\\\\1,\\\\2"))'
)


@cache
def programs() -> dict[str, str]:
    folder = Path(on_node.__file__).parent
    launcher = (folder / "launcher.sh").read_text(encoding="utf-8")
    return {
        LAUNCHER_FILE: shell_then_python(launcher, folder / "launcher.py"),
        INSTALLER_FILE: shell_then_python(
            'exec "$(find_python)" -I -S "$0"\n', folder / "installer.py"
        ),
    }


def shell_then_python(script: str, program: Path) -> str:
    """One file, whose script Python takes for a docstring. The shell never reads past that."""
    python = source_of(program).replace(FUTURE_IMPORT, "")
    find_python = find_python_function(OUR_LEAST_PYTHON)
    return f"#!/bin/sh\n''':'\n{find_python}{script}exit\n'''\n{FUTURE_IMPORT}\n{python}"


def transforms() -> list[str]:
    command = [variable("KISO_COMMAND", "Cmd"), variable("KISO_SENT", "string(KisoSent)")]
    architecture = OWN_ARCHITECTURE.replace('"', '\\"')
    is_fit = '!stringListMember(TARGET.Machine, MY.KisoUnfit ?: "", ",")'
    return [
        *transform(
            LAUNCH_TRANSFORM,
            f"KisoTop =!= undefined && KisoCmd =?= undefined && {_IS_PLAIN} && "
            f'({_IN_SLOT} || member(JobUniverse, {{7, 12}}) && KisoEnvironments != "")',
            "COPY Cmd KisoCmd",
            f"EVALSET KisoSent {_IS_SENT}",
            f"EVALSET Environment strcat({JOB_ENVIRONMENT}, {', '.join(command)}, {RUN_VARIABLES})",
            f'SET Cmd "{LAUNCHER}"',
            "SET TransferExecutable true",
        ),
        *transform(
            "KisoSendCommand",
            "KisoSent =?= true",
            'EVALSET TransferInput join(",", TransferInput, KisoCmd)',
        ),
        *transform(
            "KisoChirp",
            f"KisoCmd =!= undefined && {_IN_SLOT} && WantIOProxy =!= true",
            "SET WantIOProxy true",
            f"EVALSET LimitDirectoryAccess LimitDirectoryAccess ?: {_REACH}",
        ),
        *transform(
            "KisoAnyArchitecture",
            f'KisoCmd =!= undefined && {_IN_SLOT} && KisoPortable =?= "true"',
            f'EVALMACRO own replace("{architecture}", unparse(Requirements), " ")',
            "SET Requirements $(own)",
        ),
        *transform(
            "KisoFit",
            f'KisoCmd =!= undefined && {_IN_SLOT} && KisoEnvironments != ""',
            # The reason is named so that it shows beside the clause.
            f"SET Requirements (($(MY.Requirements)) && {FITS_SYSTEM}) && "
            f"({is_fit} || MY.KisoUnfitReason =?= undefined)",
            f"SET OnExitRemove (ExitCode =!= {UNFIT_STATUS} || KisoUnfit =?= undefined) && "
            "($(MY.OnExitRemove:true))",
        ),
    ]
