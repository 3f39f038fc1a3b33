"""The slots of an execute node: the default one for jobs, and the health check's."""

from __future__ import annotations

import re

from kiso_htcondor.model import Member
from kiso_htcondor.node_files import PROBE_USER
from kiso_htcondor.plan.statements import users_statements

PROBE_SLOT_ATTRIBUTE = "KisoProbeSlot"


def slot_settings(member: Member) -> list[str]:
    return [*_job_slots(member), *_probe_slot()]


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
