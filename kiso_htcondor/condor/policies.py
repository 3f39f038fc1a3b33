"""Whether a waiting job's periodic expressions, or its schedd's, will ever come true."""

from __future__ import annotations

import json
import re

from kiso_htcondor.condor.records import HELD, IDLE

_SYSTEM = re.compile(r"(?mi)^SYSTEM_PERIODIC_(RELEASE|REMOVE)(?!\w*(?:NAMES|REASON))\w* = (.+)")
_NOW = '"time[(][)]|CurrentTime"'
_YEAR_SECONDS = 365 * 86400
_APPLIES = {
    "RELEASE": f"JobStatus == {HELD} && HoldReasonCode =!= 1",  # not if its user has held it
    "REMOVE": f"(JobStatus == {HELD} || JobStatus == {IDLE})",
}


def will_be_acted_on(configuration: str) -> str:
    """Return a constraint. Only the time changes for a job that waits, so that is moved on."""
    policies = [("RELEASE", "unparse(PeriodicRelease)"), ("REMOVE", "unparse(PeriodicRemove)")]
    policies += [(kind.upper(), json.dumps(text)) for kind, text in _SYSTEM.findall(configuration)]
    tests = (
        f"({_APPLIES[kind]} && "
        f'eval(replaceAll({_NOW}, {text}, "(time() + {ahead})", "i"))) =?= true'
        for kind, text in policies
        for ahead in (0, _YEAR_SECONDS)
    )
    return f"({' || '.join(tests)})"
