"""What a pool does for the jobs of a run, which carry `KisoRun`, their submission's folder.

Transforms reach the jobs that DAGMan and other jobs submit, which no argument of ours does.
"""

from __future__ import annotations

from pathlib import Path

from kiso_htcondor import on_node
from kiso_htcondor.model.experiment import Member
from kiso_htcondor.model.node_files import CONFIG_FOLDER
from kiso_htcondor.on_node.exit_hook import INPUTS, PARCEL, SETTINGS
from kiso_htcondor.on_node.run_submit import EVENTS, TRANSFORM
from kiso_htcondor.remote.host import source_of

EXIT_HOOK_FILE = "exit-hook.py"  # HTCondor reads no *.py as configuration
EXIT_HOOK = source_of(Path(on_node.__file__).with_name("exit_hook.py"))
_HOOK = f"{CONFIG_FOLDER}/{EXIT_HOOK_FILE}"
# It is the job's PostCmd. After a HOOK_JOB_EXIT, 23.9.6 freezes and kills the root cgroup.
_SHELL, _RUN_HOOK = "/bin/sh", f"-c 'test -x {_HOOK} && exec {_HOOK} exit'"
_LIST_INPUTS = (  # a job that runs in place has no SETTINGS
    f"-c 'test -x {_HOOK} -a -e {SETTINGS} && "
    f"exec find . -mindepth 1 -printf %T@/%s/%P// >{INPUTS}'"
)

# A factory's own ad is left alone: each job that it makes is transformed in turn.
_OF_A_RUN = "KisoRun =!= undefined && JobFactoryId =?= undefined"
_OWN_FILE = 'strcat(KisoRun, "/outputs/", ClusterId, ".", ProcId, "{}")'
_ENVIRONMENT = 'Environment ?: envV1ToV2(Env) ?: ""'


def run_settings(member: Member) -> list[str]:
    # HTCondor 25 runs no other job's PostCmd.
    hook = [
        f'STARTER_ALLOW_JOB_PRE_AND_POST_CMD = TARGET.PostCmd =?= "{_SHELL}" && '
        f'TARGET.PostArguments =?= "{_RUN_HOOK}" && (TARGET.PreCmd =?= undefined || '
        f'TARGET.PreCmd =?= "{_SHELL}" && TARGET.PreArguments =?= "{_LIST_INPUTS}")'
    ]
    return [*(_transforms(member) if member.submits else ()), *(hook if member.executes else ())]


def _transforms(member: Member) -> list[str]:
    may_submit = "true" if member.executes else "member(JobUniverse, {7, 12})"
    return [
        *_transform(
            "KisoChild",
            "KisoParent =!= undefined && DAGManNodesLog =?= undefined",
            'EVALSET DAGManNodesLog strcat(KisoRun, "/from-", KisoParent, ".log")',
            f'SET DAGManNodesMask "{EVENTS}"',
        ),
        *_transform(
            "KisoParent",
            may_submit,
            'EVALSET KisoId strcat(ClusterId, "-", ProcId)',
            "EVALSET Environment strcat("
            '"_CONDOR_DAGMAN_DEFAULT_NODE_LOG=", KisoRun, "/from-", KisoId, '
            f'"-nodes-@(CLUSTER).log ", {_ENVIRONMENT}, '
            '" _CONDOR_SYSTEM_SUBMIT_ATTRS=KisoRun,KisoParent,KisoVariables", '
            '" _CONDOR_KisoRun=", unparse(KisoRun), " _CONDOR_KisoParent=", unparse(KisoId), '
            '" \'_CONDOR_KisoVariables=", replaceAll("\'", unparse(KisoVariables), "\'\'"), "\'")',
            "DELETE KisoId",
        ),
        *_transform(
            "KisoVariables",
            'KisoVariables != ""',
            f'EVALSET Environment strcat({_ENVIRONMENT}, " ", '
            'replaceAll("%25", replaceAll("%24", KisoVariables, "$"), "%"))',
        ),
        # Without it, 23.9.6 drops the streams of a job that misses its `success_exit_code`.
        *_transform(
            "KisoFailureFiles", "JobSuccessExitCode =!= undefined", 'DEFAULT FailureFiles ""'
        ),
        *_transform(
            "KisoOwnStreams",
            "KisoOwnStreams =?= true",
            'EVALSET Err Err == "/dev/null" ? Err : '
            f"Err == Out ? {_OWN_FILE.format('.out')} : {_OWN_FILE.format('.err')}",
            f'EVALSET Out Out == "/dev/null" ? Out : {_OWN_FILE.format(".out")}',
        ),
        *_transform(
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
        *_transform(
            "KisoUnnamedOutputs",
            f'PostArguments =?= "{_RUN_HOOK}" && TransferOutput =?= undefined',
            f'SET PreCmd "{_SHELL}"',
            f'SET PreArguments "{_LIST_INPUTS}"',
        ),
        *_transform(
            "KisoNamedOutputs",
            f'PostArguments =?= "{_RUN_HOOK}" && TransferOutput =!= undefined',
            # A named output that is missing holds the job, so an empty one goes along.
            f'EVALSET TransferInput strcat(TransferInput, ",", KisoRun, "/{PARCEL}")',
            f'EVALSET TransferOutput strcat(TransferOutput, ",{PARCEL}")',
        ),
    ]


def _transform(name: str, requirements: str, *steps: str) -> list[str]:
    return [
        f"JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) {name}",
        f"JOB_TRANSFORM_{name} @=end",
        f"  REQUIREMENTS {_OF_A_RUN} && {requirements}",
        *(f"  {step}" for step in steps),
        "@end",
    ]
