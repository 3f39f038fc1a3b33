"""HTCondor's release numbers and channels."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from typing import TypeGuard

OLDEST_MAJOR = 23
CHANNELS = ("25.0", "25.x", "24.0", "24.x")
LTS_CHANNELS = ("25.0", "24.0")  # newest first


def release_of(package_version: str) -> str | None:
    """Return 23.9.6 for a package's 1:23.9.6+dfsg-2."""
    found = re.match(r"(?:\d+:)?(\d+\.\d+\.\d+)", package_version)
    return found[1] if found else None


def numbers(release: str) -> tuple[int, ...]:
    return tuple(map(int, release.split(".")))


def build_order(build: str) -> tuple[object, ...]:
    """Sort packages' versions as dpkg does. That suits the vendor's RPMs too."""
    epoch, _, rest = build.rpartition(":")
    upstream, _, revision = rest.rpartition("-") if "-" in rest else (rest, "", "")
    return _part_order(epoch or "0"), _part_order(upstream), _part_order(revision or "0")


def _part_order(part: str) -> list[tuple[list[int], int]]:
    def weight(character: str) -> int:
        return -1 if character == "~" else ord(character) + (0 if character.isalpha() else 256)

    pieces = re.findall(r"(\D*)(\d*)", part)
    return [([*map(weight, text), 0], int(number or 0)) for text, number in pieces]


def major_of(version: str) -> int:
    return int(version.split(".")[0])


def is_numbered(version: str | None) -> TypeGuard[str]:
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
