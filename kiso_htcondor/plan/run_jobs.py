"""What a pool does for the jobs of a run, which carry `KisoRun`, their submission's folder.

Transforms reach the jobs that DAGMan and other jobs submit, which no argument of ours does.
"""

from __future__ import annotations

from pathlib import Path

from kiso_htcondor import on_node
from kiso_htcondor.condor.records import DOMAIN_ATTRIBUTE
from kiso_htcondor.model.experiment import Member
from kiso_htcondor.model.node_files import CONFIG_FOLDER
from kiso_htcondor.on_node.exit_hook import INPUTS, PARCEL, SETTINGS
from kiso_htcondor.on_node.run_submit import (
    EVENTS,
    LAUNCH_ATTRIBUTES,
    MACHINES_ATTRIBUTE,
    TRANSFORM,
)
from kiso_htcondor.plan import launch
from kiso_htcondor.plan.transforms import JOB_ENVIRONMENT, transform, variable
from kiso_htcondor.remote.host import source_of

EXIT_HOOK_FILE = "exit-hook.py"  # HTCondor reads no *.py as configuration
EXIT_HOOK = source_of(Path(on_node.__file__).with_name("exit_hook.py"))
_HOOK = f"{CONFIG_FOLDER}/{EXIT_HOOK_FILE}"
# It is the job's PostCmd. After a HOOK_JOB_EXIT, 23.9.6 freezes and kills the root cgroup.
_SHELL, _RUN_HOOK = "/bin/sh", f"-c 'test -x {_HOOK} && exec {_HOOK} exit'"
_FIND = (  # a job that runs in place has no SETTINGS
    f"test -x {_HOOK} -a -e {SETTINGS} && exec find . -mindepth 1 -printf %T@/%s/%P// >{INPUTS}"
)
_LIST_INPUTS = f"-c '{_FIND}'"
# An install then counts as part of the job's transfer, and not of its run time.
_INSTALL_FIRST = f"-c 'test -x {launch.LAUNCHER} && {launch.LAUNCHER}; {_FIND}'"
_INHERITED = ("KisoRun", "KisoVariables", MACHINES_ATTRIBUTE, *LAUNCH_ATTRIBUTES)

_OWN_FILE = 'strcat(KisoRun, "/outputs/", ClusterId, ".", ProcId, "{}")'


def run_settings(member: Member) -> list[str]:
    # HTCondor 25 runs no other job's PostCmd.
    hook = [
        "STARTER_ALLOW_JOB_PRE_AND_POST_CMD = (TARGET.PostCmd =?= undefined || "
        f'TARGET.PostCmd =?= "{_SHELL}" && TARGET.PostArguments =?= "{_RUN_HOOK}") && '
        f'(TARGET.PreCmd =?= undefined || TARGET.PreCmd =?= "{_SHELL}" && '
        f'(TARGET.PreArguments =?= "{_LIST_INPUTS}" || TARGET.PreArguments =?= "{_INSTALL_FIRST}"))'
    ]
    return [*(_transforms(member) if member.submits else ()), *(hook if member.executes else ())]


def _transforms(member: Member) -> list[str]:
    may_submit = "true" if member.executes else "member(JobUniverse, {7, 12})"
    inherited = (variable(f"_CONDOR_{name}", f"unparse({name})") for name in _INHERITED)
    return [
        *transform(
            "KisoChild",
            "KisoParent =!= undefined && DAGManNodesLog =?= undefined",
            'EVALSET DAGManNodesLog strcat(KisoRun, "/from-", KisoParent, ".log")',
            f'SET DAGManNodesMask "{EVENTS}"',
        ),
        *transform(
            "KisoParent",
            may_submit,
            'EVALSET KisoId strcat(ClusterId, "-", ProcId)',
            "EVALSET Environment strcat("
            '"_CONDOR_DAGMAN_DEFAULT_NODE_LOG=", KisoRun, "/from-", KisoId, '
            f'"-nodes-@(CLUSTER).log ", {JOB_ENVIRONMENT}, '
            f'" _CONDOR_SYSTEM_SUBMIT_ATTRS=KisoParent,{",".join(_INHERITED)}", '
            f'" _CONDOR_KisoParent=", unparse(KisoId), {", ".join(inherited)})',
            "DELETE KisoId",
        ),
        *transform(
            "KisoVariables",
            'KisoVariables != ""',
            f'EVALSET Environment strcat({JOB_ENVIRONMENT}, " ", '
            'replaceAll("%25", replaceAll("%24", KisoVariables, "$"), "%"))',
        ),
        # Without it, 23.9.6 drops the streams of a job that misses its `success_exit_code`.
        *transform(
            "KisoFailureFiles", "JobSuccessExitCode =!= undefined", 'DEFAULT FailureFiles ""'
        ),
        *transform(
            "KisoOwnStreams",
            "KisoOwnStreams =?= true",
            'EVALSET Err Err == "/dev/null" ? Err : '
            f"Err == Out ? {_OWN_FILE.format('.out')} : {_OWN_FILE.format('.err')}",
            f'EVALSET Out Out == "/dev/null" ? Out : {_OWN_FILE.format(".out")}',
        ),
        *transform(
            TRANSFORM,
            'member(JobUniverse, {5, 10}) && ShouldTransferFiles =!= "NO" && '
            '(KisoCopies =!= "" || TransferOutput =?= undefined) && PostCmd =?= undefined && '
            "PreCmd =?= undefined && "
            "OutputDestination =?= undefined && InteractiveJob =!= true && SkipIfDataflow =!= true",
            f'SET PostCmd "{_SHELL}"',
            f'SET PostArguments "{_RUN_HOOK}"',
            f'EVALSET TransferInput join(",", TransferInput, strcat(KisoRun, "/{SETTINGS}"))',
            'EVALSET TransferOutputRemaps join(";", TransferOutputRemaps, '
            f'strcat("{PARCEL}=", {_OWN_FILE.format(".tar")}))',
        ),
        *transform(
            "KisoUnnamedOutputs",
            f'PostArguments =?= "{_RUN_HOOK}" && TransferOutput =?= undefined',
            f'SET PreCmd "{_SHELL}"',
            f'SET PreArguments "{_LIST_INPUTS}"',
        ),
        *transform(
            "KisoNamedOutputs",
            f'PostArguments =?= "{_RUN_HOOK}" && TransferOutput =!= undefined',
            # A named output that is missing holds the job, so an empty one goes along.
            f'EVALSET TransferInput strcat(TransferInput, ",", KisoRun, "/{PARCEL}")',
            f'EVALSET TransferOutput strcat(TransferOutput, ",{PARCEL}")',
        ),
        *launch.transforms(),
        *transform(
            MACHINES_ATTRIBUTE,
            f"{MACHINES_ATTRIBUTE} =!= undefined && !member(JobUniverse, {{7, 12}})",
            # A machine of a pool that it flocks to may have the same name.
            "SET Requirements ($(MY.Requirements)) && "
            f"stringListIMember(TARGET.Machine, MY.{MACHINES_ATTRIBUTE}) && "
            f"TARGET.{DOMAIN_ATTRIBUTE} == splitUserName(MY.User)[1]",
        ),
        *transform(
            "KisoInstallFirst",
            'KisoCmd =!= undefined && KisoEnvironments != "" && JobUniverse == 5 && '
            f'(PreCmd =?= undefined || PreArguments =?= "{_LIST_INPUTS}")',
            f'SET PreCmd "{_SHELL}"',
            f'SET PreArguments "{_INSTALL_FIRST}"',
            f'EVALSET PreEnvironment strcat("KISO_STAGE=prepare", {launch.RUN_VARIABLES})',
        ),
    ]
