"""HTCondor's release numbers and channels."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

OLDEST_MAJOR = 23
CHANNELS = ("25.0", "25.x", "24.0", "24.x")
LTS_CHANNELS = ("25.0", "24.0")  # newest first

# Where TCP_FORWARDING_HOST is set these refuse a local condor_submit. Each maps to its fix.
BROKEN_BEHIND_NAT = {
    "24.0.22": "24.0.23",
    "24.12.22": "24.12.23",
    "25.0.12": "25.0.13",
    "25.11.1": "25.13.2",
    "25.12.2": "25.13.2",
}


def release_of(package_version: str) -> str | None:
    """Return 23.9.6 for a package's 1:23.9.6+dfsg-2."""
    found = re.match(r"(?:\d+:)?(\d+\.\d+\.\d+)", package_version)
    return found[1] if found else None


def numbers(release: str) -> tuple[int, ...]:
    return tuple(map(int, release.split(".")))


def major_of(version: str) -> int:
    return int(version.split(".")[0])


def is_numbered(version: str | None) -> bool:
    """Tell a channel or a release from `lts` and from no `version` at all."""
    return version is not None and version != "lts"


def channel_of(version: str) -> str:
    major, minor = version.split(".")[:2]
    return f"{major}.0" if minor == "0" else f"{major}.x"


def pattern_of(version: str | None) -> str:
    """Return the shell pattern of the releases that satisfy a `version`."""
    if version is None:
        return "*"
    if version == "lts":
        return "*.0.*"
    if version.endswith(".x"):
        return f"{major_of(version)}.[1-9]*"
    return version if version.count(".") == 2 else f"{version}.*"


def satisfies(release: str, version: str | None) -> bool:
    return fnmatchcase(release, pattern_of(version))
