"""The slots of an execute node: the default one for jobs, and the health check's.

Which slot types the user has made is for HTCondor's parser to say, in a file read after theirs.
"""

from __future__ import annotations

import re
from functools import lru_cache

from kiso_htcondor.condor.names import PROBE_SLOT_ATTRIBUTE, SITE_ATTRIBUTE
from kiso_htcondor.model.experiment import DeploymentEntry
from kiso_htcondor.model.node_files import PROBE_USER

SLOTS_FILE = "90-slots"

_HIGHEST_TYPE = 32  # that is asked about, as the language has no loops
_IN_USE = " || \\\n  ".join(
    f"($(MAX_SLOT_TYPES) >= {number} && ($(NUM_SLOTS_TYPE_{number}:0)) =!= 0)"
    for number in range(1, _HIGHEST_TYPE + 1)
)
_DEFAULT_SLOT = """\
KISO_HAS_SLOT_TYPES = {in_use}
# Any slot type turns HTCondor's default slots off, so the probe's needs this stand-in.
if ! $INT(KISO_HAS_SLOT_TYPES)
{shape}
  KISO_DEFAULT_SLOTS = ifThenElse($(SLOT_TYPE_0_PARTITIONABLE:true), 1, $(NUM_CPUS))
  NUM_SLOTS_TYPE_1 = $(NUM_SLOTS:$(KISO_DEFAULT_SLOTS))
endif
"""
_SHAPE = {"SLOT_TYPE_1": "auto", "SLOT_TYPE_1_PARTITIONABLE": "$(SLOT_TYPE_0_PARTITIONABLE:true)"}
_PROBE_SLOT = f"""
# For the health check alone: type 9 if that is free, and else one more than the user's types.
KISO_TYPE_9_IS_FREE = ($(MAX_SLOT_TYPES)) >= 9 && ($(NUM_SLOTS_TYPE_9:0)) =?= 0
if $INT(KISO_TYPE_9_IS_FREE)
  KISO_PROBE = 9
else
  MAX_SLOT_TYPES = ($(MAX_SLOT_TYPES)) + 1
  if defined STARTD.MAX_SLOT_TYPES
    STARTD.MAX_SLOT_TYPES = ($(STARTD.MAX_SLOT_TYPES)) + 1
  endif
  KISO_PROBE = $INT(MAX_SLOT_TYPES)
endif
# As a backfill slot it takes nothing from the others.
SLOT_TYPE_$(KISO_PROBE) = minimal, cpus=1, memory=32, gpus=0
SLOT_TYPE_$(KISO_PROBE)_SLOT_WEIGHT = 0
NUM_SLOTS_TYPE_$(KISO_PROBE) = 1
SLOT_TYPE_$(KISO_PROBE)_BACKFILL = true
SLOT_TYPE_$(KISO_PROBE)_PARTITIONABLE = false
SLOT_TYPE_$(KISO_PROBE)_NAME_PREFIX = probe
SLOT_TYPE_$(KISO_PROBE)_START = TARGET.Owner =?= "{PROBE_USER}"
SLOT_TYPE_$(KISO_PROBE)_PREEMPT = false
SLOT_TYPE_$(KISO_PROBE)_SUSPEND = false
SLOT_TYPE_$(KISO_PROBE)_{PROBE_SLOT_ATTRIBUTE} = true
# HTCondor 25 deducts what the node's jobs use, which would leave nothing on a busy node.
SLOT_TYPE_$(KISO_PROBE)_Cpus = 1
SLOT_TYPE_$(KISO_PROBE)_Memory = 32
SLOT_TYPE_$(KISO_PROBE)_STARTD_ATTRS = {PROBE_SLOT_ATTRIBUTE} Cpus Memory
"""


@lru_cache(maxsize=256)
def slot_settings(entries: tuple[DeploymentEntry, ...]) -> str:
    """A `SLOT_TYPE_1` beside a count that does not hold was not meant for this node."""
    counts = any(s.knob.startswith("NUM_SLOTS_TYPE_") for e in entries for s in e.statements)
    form = "  {0} = {1}" if counts else "  if ! defined {0}\n    {0} = {1}\n  endif"
    shape = "\n".join(form.format(name, value) for name, value in _SHAPE.items())
    return _DEFAULT_SLOT.format(in_use=_IN_USE, shape=shape) + _PROBE_SLOT


def site_settings(site: str) -> str:
    """Read after the user's files, where `STARTD_ATTRS = ...` would have dropped ours."""
    # Quotes, backslashes and macros mean different things to the two parsers that read this.
    text = re.sub(r'["\\$\x00-\x1f]', "_", site)
    return f'{SITE_ATTRIBUTE} = "{text}"\nSTARTD_ATTRS = $(STARTD_ATTRS) {SITE_ATTRIBUTE}\n'
