"""Asking a node about its packages, and about what its sources offer."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

from kiso_htcondor.model.experiment import Kind, Member
from kiso_htcondor.model.releases import CHANNELS, channel_of, is_numbered, pattern_of
from kiso_htcondor.observe.packages.facts import Offer, PackageFacts
from kiso_htcondor.remote.host import Host
from kiso_htcondor.remote.python import find_python_function

_VENDOR_URL = "https://htcss-downloads.chtc.wisc.edu"
_PEGASUS_URL = "https://download.pegasus.isi.edu/pegasus"
_DOCKER_URL = "https://download.docker.com/linux"
_PROBE = Path(__file__).with_name("probe.sh").read_text(encoding="utf-8")
_OFFERS = Path(__file__).with_name("offers.sh").read_text(encoding="utf-8")

# The programs that our commands call on a node, and that a minimal image may lack.
# Each with its package for apt, and for dnf. The shell, coreutils, grep and sed are everywhere.
BASE_TOOLS = {
    "awk": ("mawk", "gawk"),
    "find": ("findutils", "findutils"),
    "xargs": ("findutils", "findutils"),
    "flock": ("util-linux", "util-linux"),
    "runuser": ("util-linux", "util-linux"),
    "setsid": ("util-linux", "util-linux"),
    "ip": ("iproute2", "iproute"),  # only to set up a public card
    "tar": ("tar", "tar"),
    "useradd": ("passwd", "shadow-utils"),
}


def script(member: Member) -> str:
    version, source = member.options.version, member.options.source
    pegasus = os.environ.get("KISO_HTCONDOR_PEGASUS_URL") or _PEGASUS_URL
    asked_channel = [channel_of(version)] if version and is_numbered(version) else []
    values = {
        "source": source if source in ("auto", "distro") else "repository",
        "repository": _repository_url(source),
        "channels": " ".join(asked_channel or CHANNELS),
        "releases": pattern_of(version),
        "pegasus": pegasus.rstrip("/") if needs_pegasus(member) else "",
        "docker": os.environ.get("KISO_HTCONDOR_DOCKER_URL", "").rstrip("/") or _DOCKER_URL,
        "software": " ".join(sorted(member.options.software)),
        "base_tools": " ".join(BASE_TOOLS),
        "offline": "yes" if is_offline(member) else "",
    }
    return f"(\n{_assigned(values)}{find_python_function()}{_PROBE}) </dev/null\n"


def ask_offer(host: Host, facts: PackageFacts, repository: str | None, channel: str) -> Offer:
    """By fresh lists. Without `repository`, of the node's own package sources."""
    values = {
        "family": facts.platform.family,
        "codename": facts.codename,
        "repository": repository or "",
        "channel": channel,
    }
    sections = host.text_sections(f"(\n{_assigned(values)}{_OFFERS})", timeout=240)
    return Offer(
        builds=tuple(dict.fromkeys(sections.get("builds", "").split())),
        candidate=sections.get("candidate", "").strip() or None,
        complaint=sections.get("complaint", "it has no room for a scratch folder").strip(),
    )


def is_offline(member: Member) -> bool:
    return bool(member.node.settings.get("offline"))


def needs_pegasus(member: Member) -> bool:
    """Jobs bring Pegasus's worker tools along, so other nodes get it only by their own entry."""
    asks = any(entry.pegasus and entry.kind is Kind.EXECUTE for entry in member.entries)
    return member.options.pegasus and (member.submits or asks)


def _repository_url(source: str) -> str:
    if source in ("auto", "vendor", "distro"):
        source = os.environ.get("KISO_HTCONDOR_VENDOR_URL") or _VENDOR_URL
    return source.rstrip("/").removesuffix("/repo")


def _assigned(values: dict[str, str]) -> str:
    return "".join(f"{name}={shlex.quote(value)}\n" for name, value in values.items())
