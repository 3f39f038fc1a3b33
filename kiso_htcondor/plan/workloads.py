"""The settings that decide how jobs run: slots, accounts, containers and GPUs."""

from __future__ import annotations

import re

from kiso_htcondor.model import Member
from kiso_htcondor.node_files import PROBE_USER
from kiso_htcondor.observe import Observation
from kiso_htcondor.plan.statements import users_statements

PROBE_SLOT_ATTRIBUTE = "KisoProbeSlot"


def submit_settings() -> list[str]:
    return ["DAGMAN_USER_LOG_SCAN_INTERVAL = 1"]


def execute_settings(member: Member, observation: Observation, from_distro: bool) -> list[str]:
    return [
        "RUNBENCHMARKS = false",
        "# A user with a long queue keeps a slot this long before it is shared out again.",
        "CLAIM_WORKLIFE = 20 * $(NEGOTIATOR_INTERVAL)",
        "# A job over its memory is held, rather than left to swap the node to a halt.",
        "DISABLE_SWAP_FOR_JOB = true",
        *_container_limits(observation),
        *_job_slots(member),
        *_probe_slot(),
        *_accounts(),
        *_gpus(member),
        *_runtimes(member, observation, from_distro),
    ]


def _container_limits(observation: Observation) -> list[str]:
    lines = []
    if observation.container:
        # HTCondor counts the host's processors, whatever the container may use.
        lines.append(f"NUM_CPUS = {min(observation.cpus, observation.cpu_limit or 1 << 30)}")
    if observation.memory_limit_mb:
        lines.append(f"MEMORY = {observation.memory_limit_mb}")
    return lines


def _job_slots(member: Member) -> list[str]:
    for statement in users_statements(member):
        text = statement.value if statement.name == "USE" else statement.knob
        if re.search(r"^NUM_SLOTS_TYPE_|PartitionableSlot|StaticSlots", text, re.IGNORECASE):
            return []
    # Any slot type turns HTCondor's default slots off, so the probe's needs this stand-in.
    return [
        "SLOT_TYPE_1 = auto",
        "SLOT_TYPE_1_PARTITIONABLE = $(SLOT_TYPE_0_PARTITIONABLE:true)",
        "NUM_SLOTS_TYPE_1 = $(NUM_SLOTS:1)",
    ]


def _probe_slot() -> list[str]:
    return [
        "# For the health check alone. As a backfill slot it takes nothing from the others.",
        "SLOT_TYPE_9 = minimal, cpus=1, memory=32, gpus=0",
        "SLOT_TYPE_9_SLOT_WEIGHT = 0",
        "NUM_SLOTS_TYPE_9 = 1",
        "SLOT_TYPE_9_BACKFILL = true",
        "SLOT_TYPE_9_PARTITIONABLE = false",
        "SLOT_TYPE_9_NAME_PREFIX = probe",
        f'SLOT_TYPE_9_START = TARGET.Owner =?= "{PROBE_USER}"',
        "SLOT_TYPE_9_PREEMPT = false",
        "SLOT_TYPE_9_SUSPEND = false",
        f"SLOT_TYPE_9_{PROBE_SLOT_ATTRIBUTE} = true",
        f"SLOT_TYPE_9_STARTD_ATTRS = {PROBE_SLOT_ATTRIBUTE}",
    ]


def _accounts() -> list[str]:
    return [
        "STARTER_ALLOW_RUNAS_OWNER = false",
        "# The starter has a STARTER_SLOT_NAME only where this is set.",
        "STARTER_LOG_NAME_APPEND = Slot",
        "NOBODY_SLOT_USER = condor-$(STARTER_SLOT_NAME)",
        "DEDICATED_EXECUTE_ACCOUNT_REGEXP = condor-[A-Za-z]+[0-9_]+",
    ]


def _gpus(member: Member) -> list[str]:
    if member.options.gpus:
        return ["use feature : GPUs"]
    return ["STARTD_DETECT_GPUS =", "MACHINE_RESOURCE_INVENTORY_GPUs ="]


def _runtimes(member: Member, observation: Observation, from_distro: bool) -> list[str]:
    programs = {name: f"/usr/bin/{name}" for name in member.options.software}
    programs.update(observation.programs)
    lines = []
    if apptainer := programs.get("apptainer") or programs.get("singularity"):
        lines.append(f"SINGULARITY = {apptainer}")
        if from_distro:
            # Debian's package lacks the image that HTCondor tests for `.sif` support with.
            lines += ["HasSIF = HasSandboxImage", "STARTD_ATTRS = $(STARTD_ATTRS) HasSIF"]
    if "docker" in programs:
        lines.append(f"DOCKER = {programs['docker']}")
    return lines
