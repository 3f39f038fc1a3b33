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

    @classmethod
    def from_fields(cls, fields: Mapping[str, str]) -> Platform:
        family = fields.get("family") or "unknown"
        release = fields.get("release", "")
        if family == "el":
            release = release.split(".")[0]
        architecture = fields.get("architecture", "")
        return cls(
            family,
            _RELEASES.get(fields.get("codename", ""), release),
            _ARCHITECTURES.get(architecture, architecture),
        )

    @property
    def supported(self) -> bool:
        return self.family in _FAMILY_NAMES

    @property
    def uses_apt(self) -> bool:
        return self.family in ("debian", "ubuntu")

    @property
    def system(self) -> str:
        return f"{_FAMILY_NAMES.get(self.family, self.family)} {self.release}".strip()

    def __str__(self) -> str:
        return f"{self.system} on {self.architecture}"
