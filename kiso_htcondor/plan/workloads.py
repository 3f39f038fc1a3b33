"""The settings that decide how jobs run: limits, accounts and GPUs."""

from __future__ import annotations

from kiso_htcondor.model import Member
from kiso_htcondor.observe import Observation
from kiso_htcondor.plan.runtimes import runtime_settings
from kiso_htcondor.plan.slots import slot_settings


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
        *slot_settings(member),
        *_accounts(),
        *_gpus(member),
        *runtime_settings(member, observation, from_distro),
    ]


def _container_limits(observation: Observation) -> list[str]:
    lines = []
    if observation.container:
        # HTCondor counts the host's processors, whatever the container may use.
        lines.append(f"NUM_CPUS = {min(observation.cpus, observation.cpu_limit or 1 << 30)}")
    if observation.memory_limit_mb:
        lines.append(f"MEMORY = {observation.memory_limit_mb}")
    return lines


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
