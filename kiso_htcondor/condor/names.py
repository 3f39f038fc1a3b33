"""The names that we give HTCondor, and then look for in what it lists."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection

from kiso_htcondor.model.experiment import Member

PROBE_SLOT_ATTRIBUTE = "KisoProbeSlot"
CLOSED_ATTRIBUTE = "KisoClosed"  # while the role htcondor_service keeps new jobs off a node
SITE_ATTRIBUTE = "KisoSite"
GUEST_SUFFIX = ".guest"
# The domains of others' tokens.
GUEST_DOMAIN = "guests.kiso-htcondor"  # nodes that join
VISITOR_DOMAIN = "visitors.kiso-htcondor"  # submit nodes that flock


def daemons(member: Member, ignoring: Collection[str] = ()) -> list[str]:
    runs = {
        "master": True,
        "collector": member.manages,
        "negotiator": member.manages,
        "schedd": member.submits,
        "startd": member.executes,
    }
    return [daemon for daemon in runs if runs[daemon] and daemon not in ignoring]


def guest_identity(name: str, purposes: Collection[str]) -> str:
    return f"{name}@{VISITOR_DOMAIN if 'flock' in purposes else GUEST_DOMAIN}"


def guest_domain(identity: str) -> str:
    """The names of a guest's machines end so, and a collector of ours takes no others from it."""
    return safe_name(identity.partition("@")[0]) + GUEST_SUFFIX


def safe_name(text: str) -> str:
    """Make a host name of any text; texts that differ stay different."""
    name = re.sub(r"[^a-z0-9.-]+", "-", text.lower()).strip("-.")[:48]
    if name == text:
        return name
    return f"{name}-{hashlib.sha256(text.encode()).hexdigest()[:6]}".lstrip("-")
