"""The settings that decide how jobs run: limits, accounts and GPUs."""

from __future__ import annotations

from kiso_htcondor.condor.names import SITE_ATTRIBUTE
from kiso_htcondor.condor.records import DOMAIN_ATTRIBUTE
from kiso_htcondor.model.experiment import Member
from kiso_htcondor.model.rehearsal import REHEARSED
from kiso_htcondor.observe import Observation
from kiso_htcondor.plan import job_images
from kiso_htcondor.plan.history import history_settings
from kiso_htcondor.plan.packages import NodePackages
from kiso_htcondor.plan.runtimes import runtime_settings

_RELEASE_SLOTS = """\
# When a job's output cannot be sent, its starter waits for a shadow that has already given up,
# until the time to vacate is over. That time begins only when the submit node lets go of the job,
# so a partition never starts it.
JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) KisoReleaseSlots
JOB_TRANSFORM_KisoReleaseSlots @=end
  DEFAULT JobMaxVacateTime KillSigTimeout ?: TARGET.MachineMaxVacateTime
  SET JobMaxVacateTime JobState =?= "Exited" && State =?= "Claimed" ? 3 : ($(MY.JobMaxVacateTime))
@end"""
_NOTE_PLACE = f"""\
# A job's log then tells in which site and pool each attempt ran.
JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) KisoNotePlace
JOB_TRANSFORM_KisoNotePlace @=end
  REQUIREMENTS !stringListMember("COLLECTOR_HOST_STRING", UserLogExecuteEventAttrs ?: "")
  EVALSET UserLogExecuteEventAttrs \
join(",", UserLogExecuteEventAttrs, "{SITE_ATTRIBUTE},{DOMAIN_ATTRIBUTE},COLLECTOR_HOST_STRING")
@end"""
_SAMPLE_OFTEN = [
    "# A rehearsal's jobs are short, and it is to show how much memory they take.",
    "PID_SNAPSHOT_INTERVAL = 1",
    "STARTER_INITIAL_UPDATE_INTERVAL = 1",
    "STARTER_UPDATE_INTERVAL = 5",
]


def submit_settings(observation: Observation) -> list[str]:
    return [
        "DAGMAN_USER_LOG_SCAN_INTERVAL = 1",
        f"SYSTEM_JOB_MACHINE_ATTRS = $(SYSTEM_JOB_MACHINE_ATTRS) {SITE_ATTRIBUTE}",
        *history_settings(observation.workloads.spool_disk_mb),
        *_RELEASE_SLOTS.splitlines(),
        *_NOTE_PLACE.splitlines(),
        *job_images.SUBMIT_SETTINGS,
    ]


def execute_settings(member: Member, observation: Observation, packages: NodePackages) -> list[str]:
    return [
        "RUNBENCHMARKS = false",
        "# A user with a long queue keeps a slot this long before it is shared out again.",
        "CLAIM_WORKLIFE = 20 * $(NEGOTIATOR_INTERVAL)",
        "# A job over its memory is held, rather than left to swap the node to a halt.",
        "DISABLE_SWAP_FOR_JOB = true",
        "# For a job's log, from which the shadow leaves UidDomain out.",
        f'{DOMAIN_ATTRIBUTE} = "$(UID_DOMAIN)"',
        f"SYSTEM_STARTD_ATTRS = $(SYSTEM_STARTD_ATTRS) {DOMAIN_ATTRIBUTE}",
        *_container_limits(member, observation),
        *_accounts(member),
        *_file_system(member),
        *_gpus(member),
        *runtime_settings(member, observation, packages),
        *job_images.EXECUTE_SETTINGS,
    ]


def _container_limits(member: Member, observation: Observation) -> list[str]:
    lines, rehearsed = [], member.node.settings.get(REHEARSED)
    size = rehearsed or {}
    if observation.container:
        # HTCondor counts the host's processors, whatever the container may use.
        cpus = size.get("cpus") or min(observation.cpus, observation.cpu_limit or 1 << 30)
        lines.append(f"NUM_CPUS = {cpus}")
    if megabytes := size.get("memory_mb") or observation.memory_limit_mb:
        lines.append(f"MEMORY = {megabytes}")
    if rehearsed is not None:
        lines += _SAMPLE_OFTEN
        if not observation.memory_limit_mb:
            lines += ["# The engine lends no memory controller.", "BASE_CGROUP ="]
    return lines


def _file_system(member: Member) -> list[str]:
    if member.personal:
        return ["# Jobs run in place, so a private /tmp would hide files.", "MOUNT_UNDER_SCRATCH ="]
    if not member.submits:
        return []
    return [
        "# Slot accounts cannot use a submitter's folders, so jobs transfer files even here.",
        "STARTD.KISO_SIDE = slots.",
        "STARTER.KISO_SIDE = slots.",
        "FILESYSTEM_DOMAIN = $(KISO_SIDE)$(FULL_HOSTNAME)",
    ]


def _accounts(member: Member) -> list[str]:
    as_submitter = ["STARTER_ALLOW_RUNAS_OWNER = true", "TRUST_UID_DOMAIN = true"]
    return [
        *(as_submitter if member.personal else ["STARTER_ALLOW_RUNAS_OWNER = false"]),
        "# The starter has a STARTER_SLOT_NAME only where this is set.",
        "STARTER_LOG_NAME_APPEND = Slot",
        "NOBODY_SLOT_USER = condor-$(STARTER_SLOT_NAME)",
        "DEDICATED_EXECUTE_ACCOUNT_REGEXP = condor-[A-Za-z]+[0-9_]+",
    ]


def _gpus(member: Member) -> list[str]:
    if member.options.gpus:
        return ["use feature : GPUs"]
    return ["STARTD_DETECT_GPUS =", "MACHINE_RESOURCE_INVENTORY_GPUs ="]
