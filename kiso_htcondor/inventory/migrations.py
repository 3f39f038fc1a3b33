"""What earlier releases left on nodes and on this computer, as this release takes it over.

Every record is still of format 1. A field that came later has a default in `model/records.py`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

from kiso_htcondor.model.experiment import Node
from kiso_htcondor.observe import Observation

# The first release wrote its slots among the pool's settings, ahead of the user's.
_LEGACY_SLOTS = re.compile(
    r"^(SLOT_TYPE_1 = auto\n.*\nNUM_SLOTS_TYPE_1 = .*\n)?"
    r"# For the health check alone\..*\n((NUM_SLOTS|SLOT)_TYPE_9.*\n)+",
    re.MULTILINE,
)
_LEGACY_PROBE_SHARE = "minimal, cpus=1, memory=32, gpus=0"


def without_legacy_slots(text: str) -> str:
    """That they move to a file of their own is no reason to restart a startd."""
    return _LEGACY_SLOTS.sub("", text)


def lacks_legacy_slot(effective: Mapping[str, str]) -> bool:
    """Tell whether the first release's settings left a startd with no job slot or no probe's."""
    if not effective:
        return False
    highest = effective.get("MAX_SLOT_TYPES", "")
    counted = {
        name
        for name, count in effective.items()
        if name.startswith("NUM_SLOTS_TYPE_") and count not in ("", "0")
    }
    return (
        (highest.isdecimal() and int(highest) < 9)
        or effective.get("SLOT_TYPE_9") != _LEGACY_PROBE_SHARE
        or counted <= {"NUM_SLOTS_TYPE_9"}
    )


def is_among_kisos_scripts(digest: str, noted: str | None) -> bool:
    """Earlier releases did not note which Kiso ran. To run one twice is the greater risk."""
    return noted is None or digest in noted.split()


def unnoted_job_folders(node: Node, seen: Observation) -> list[str]:
    """Earlier releases did not note a node's folders here, so one that has left is asked."""
    record = seen.workloads.record
    return record.folders if record and not node.labels else []
