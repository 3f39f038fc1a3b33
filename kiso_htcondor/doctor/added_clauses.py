"""The clauses that condor_submit adds to a job's requirements, and the commands that cause them."""

from __future__ import annotations

import re
from dataclasses import dataclass

from kiso_htcondor.doctor.offers import Match

_AGAIN = "and submit it again"
_OR_A_NODE = "or add such a node"
_IMAGE = ("container_image", "docker_image", "universe")
_URLS = ("transfer_input_files", "output_destination", "transfer_output_remaps", "container_image")
_DEFERRAL = ("deferral_time", "cron_minute", "cron_hour", "cron_day_of_month", "cron_day_of_week")
_GPUS = ("require_gpus", "gpus_minimum_capability", "gpus_maximum_capability")
_GPUS_TOO = ("gpus_minimum_memory", "gpus_minimum_runtime")


@dataclass(frozen=True)
class Reason:
    """Why no slot meets a clause."""

    cause: str
    fix: str
    commands: tuple[str, ...] = ()  # of a submit file, that may have caused it; likeliest first
    passes: bool = False  # with time


def _install(runtimes: str, which: str = "") -> str:
    return (
        f"Add {runtimes} under `software` for the execute nodes{which}, and run "
        "`kiso-htcondor up`. If it is there, `kiso-htcondor doctor` says why it does not work."
    )


def _lacking(what: str, *commands: str) -> Reason:
    fix = f"Take `{commands[0]}` out of its submit file {_AGAIN}, {_OR_A_NODE}."
    return Reason(f"no slot has {what}", fix, commands)


# By a pattern in the clause. These hold too where the user has written the same clause.
_REASONS = {
    r"MY\.KisoSystems": Reason(
        "no slot has a system that its environment was built for",
        "Run `kiso-htcondor cancel`, and start it anew for the nodes that the pool has now.",
    ),
    r"MY\.KisoUnfit": Reason(
        "its environment cannot be installed on any node",
        "Mend what the evidence names, as by `kiso-htcondor runs --prune` for a full disk. "
        "Then run `kiso-htcondor resume`.",
    ),
    r"TARGET\.HasContainer$": Reason(
        "its `container_image` or `docker_image` needs a container runtime, and no slot has one",
        _install("`apptainer` or `docker`", " (Docker runs only Docker's images)"),
        _IMAGE,
    ),
    r"^(TARGET\.)?Has(SIF|SandboxImage)\b": Reason(
        "its `container_image` is a file or folder, and no slot has an Apptainer that runs it",
        _install("`apptainer`"),
        _IMAGE,
    ),
    r"^(TARGET\.)?HasSingularity( (==|=\?=|is) true)?$": Reason(
        "it needs Apptainer, as for `+SingularityImage`, and no slot has that",
        _install("`apptainer`"),
        ("+SingularityImage", "MY.SingularityImage", "requirements"),
    ),
    r"^TARGET\.HasDocker(URL)?$": Reason(
        "its `docker_image` or `container_image` is one of Docker's, and no slot runs those",
        _install("`docker`"),
        _IMAGE,
    ),
    r"TARGET\.DockerNetworks": Reason(
        "no slot has the network that its `docker_network_type` names",
        f"Name another {_AGAIN}, or list it in DOCKER_NETWORKS on the execute nodes.",
        ("docker_network_type",),
    ),
    r"^TARGET\.HasJava$": Reason(
        "it has `universe = java`, and no slot has Java",
        "Install Java on the execute nodes, then run `sudo condor_reconfig` on each.",
        ("universe",),
    ),
    r"TARGET\.(HasVM|VM_\w+)\b|MY\.(JobVM|VM_)": Reason(
        "it has `universe = vm`, and no slot runs such a virtual machine",
        f"Use a container instead, {_OR_A_NODE}.",
        ("universe",),
    ),
    # With `should_transfer_files = if_needed`, the plugins come in one clause with the file system.
    r"^stringListIMember\(.*HasFileTransferPluginMethods\)$"
    r"|FileSystemDomain.*HasFileTransferPluginMethods": Reason(
        "no slot has a plugin for a URL that it transfers",
        f"Use another kind of URL, or name a plugin in `transfer_plugins`, {_AGAIN}.",
        _URLS,
    ),
    r"^(?!.*HasFileTransfer).*FileSystemDomain": Reason(
        "it needs a shared file system, which the pool lacks",
        "Take `should_transfer_files = NO` out of its submit file, name its inputs in "
        f"`transfer_input_files`, {_AGAIN}. Or put its folder in `shared_dirs`.",
        ("should_transfer_files",),
    ),
    r"RequireGPUs": Reason(
        "no slot has GPUs that meet its requirement",
        f"Change `require_gpus` or the `gpus_` lines in its submit file {_AGAIN}, {_OR_A_NODE}.",
        (*_GPUS, *_GPUS_TOO),
    ),
    r"^CUDAVersion <= TARGET\.": _lacking("a driver for that CUDA", "cuda_version"),
    r"^TARGET\.HasEncryptExecuteDirectory$": _lacking(
        "an encrypted execute folder", "encrypt_execute_directory"
    ),
    r"^TARGET\.HasTDP$": _lacking("tool daemons", "tool_daemon_cmd"),
    r"^TARGET\.HasSelfCheckpointTransfers$": _lacking("checkpoints", "checkpoint_exit_code"),
    r"DeferralTime - DeferralPrepTime": Reason(
        "its `deferral_time` or `cron_` time has not come", "Wait.", _DEFERRAL, passes=True
    ),
    r"DeferralTime \+ DeferralWindow": Reason(
        "its `deferral_time` has passed",
        f"Give it a later one, or a `deferral_window`, {_AGAIN}.",
        _DEFERRAL,
    ),
}


def reason_for(match: Match) -> Reason:
    clause = match.unmet
    if re.search(r"TARGET\.DedicatedScheduler == MY\.Scheduler", clause):
        return Reason(
            "it is of the parallel universe, and no slot is dedicated to its submit node",
            f"Add `DedicatedScheduler: '{match.asked.get('Scheduler', '')}'` and "
            "`STARTD_ATTRS: $(STARTD_ATTRS) DedicatedScheduler` to the `config` of an execute "
            "entry, and run `kiso-htcondor up`.",
            ("universe", "+WantParallelScheduling"),
        )
    for pattern, reason in _REASONS.items():
        if re.search(pattern, clause, re.IGNORECASE):
            return reason
    if match.added_by == "configuration":
        return Reason(
            "no slot meets a requirement that the submit node's configuration adds",
            f"Change APPEND_REQUIREMENTS in its `config` and run `kiso-htcondor up`, {_OR_A_NODE}.",
        )
    return _added(match) if match.added_by else _written(match)


def _added(match: Match) -> Reason:
    if own := re.fullmatch(r'TARGET\.(Arch|OpSys) == "(.*)"', match.unmet):
        what = "architecture" if own[1] == "Arch" else "operating system"
        other = next(iter(match.offered.get(own[1], ((), 0))[0]), '""')
        return Reason(
            f"no slot meets its {what}, which is by default its submit node's{_has(match, own[1])}",
            f"Add a node that is {own[2]}. Or, if its executable runs on the pool's, "
            f"say so in its submit file with `requirements = TARGET.{own[1]} == {other}`.",
        )
    if request := re.search(r"\bRequest(\w+)", match.unmet):
        command = f"request_{request[1].lower()}"
        fix = f"Change `{command}` in its submit file {_AGAIN}, {_OR_A_NODE}."
        return Reason(f"no slot has what its `{command}` asks for", fix, (command,))
    return Reason(
        "no slot meets a requirement that HTCondor added for one of its submit commands",
        f"Take out the command that asks for what the evidence names {_AGAIN}, {_OR_A_NODE}.",
    )


def _written(match: Match) -> Reason:
    what = f"architecture{_has(match, 'Arch')}" if "Arch" in match.offered else "requirement"
    fix = f"Change `requirements` in its submit file {_AGAIN}, {_OR_A_NODE}."
    return Reason(f"no slot meets its {what}", fix, ("requirements",))


def _has(match: Match, attribute: str) -> str:
    values = match.offered.get(attribute, ((), 0))[0]
    return "; the pool has " + ", ".join(values).replace('"', "") if values else ""
