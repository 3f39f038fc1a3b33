"""A node's operating system and architecture, as package repositories tell them apart."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

_FAMILY_NAMES = {"debian": "Debian", "ubuntu": "Ubuntu", "el": "Enterprise Linux"}
_ARCHITECTURES = {"amd64": "x86_64", "x86_64_v2": "x86_64", "arm64": "aarch64"}
# Derivatives number their own releases, but name the one that they are built on.
_RELEASES = {
    "bullseye": "11",
    "bookworm": "12",
    "trixie": "13",
    "focal": "20.04",
    "jammy": "22.04",
    "noble": "24.04",
    "resolute": "26.04",
}


@dataclass(frozen=True)
class Platform:
    family: str  # "debian", "ubuntu", "el", or the ID of a system that is none of them
    release: str  # "13", "24.04", "9"
    architecture: str  # "x86_64", "aarch64", ...
    own_name: str = ""  # of a system that is no known release of a family

    @classmethod
    def from_fields(cls, fields: Mapping[str, str]) -> Platform:
        family = fields.get("family") or "unknown"
        release = fields.get("release", "")
        own_name = ""
        if family == "el":
            release = release.split(".")[0]
        elif family in _FAMILY_NAMES and fields.get("codename") in _RELEASES:
            release = _RELEASES[fields["codename"]]
        elif fields.get("id") not in _FAMILY_NAMES:
            own_name = fields.get("name") or fields.get("id", "")
        architecture = fields.get("architecture", "")
        return cls(family, release, _ARCHITECTURES.get(architecture, architecture), own_name)

    @property
    def supported(self) -> bool:
        return self.family in _FAMILY_NAMES

    @property
    def uses_apt(self) -> bool:
        return self.family in ("debian", "ubuntu")

    @property
    def system(self) -> str:
        name = self.own_name or _FAMILY_NAMES.get(self.family, self.family)
        return f"{name} {self.release}".strip()

    def __str__(self) -> str:
        return f"{self.system} on {self.architecture}"
