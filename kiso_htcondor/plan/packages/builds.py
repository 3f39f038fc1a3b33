"""Which platforms the vendor and the distributions are known to build HTCondor for."""

from __future__ import annotations

from kiso_htcondor.model.releases import CHANNELS
from kiso_htcondor.observe.packages import Platform

_ONLY_24 = ("24.0", "24.x")
_ONLY_25 = ("25.0", "25.x")
# By system: the vendor's channels for x86_64, and for aarch64.
_VENDOR: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "Debian 11": (_ONLY_24, ()),
    "Debian 12": (CHANNELS, ()),
    "Debian 13": (CHANNELS, ()),
    "Ubuntu 18.04": ((), ()),
    "Ubuntu 20.04": (("24.0",), ()),
    "Ubuntu 22.04": (CHANNELS, ()),
    "Ubuntu 24.04": (CHANNELS, _ONLY_25),
    "Ubuntu 26.04": (_ONLY_25, _ONLY_25),
    "Enterprise Linux 7": ((), ()),
    "Enterprise Linux 8": (CHANNELS, CHANNELS),
    "Enterprise Linux 9": (CHANNELS, CHANNELS),
    "Enterprise Linux 10": (CHANNELS, CHANNELS),
}
_DISTRO = {"Debian 13": "23.9.6", "Ubuntu 24.04": "23.4.0"}
_ARCHITECTURES = ("x86_64", "aarch64")


def vendor_lacks(platform: Platform, channel: str) -> bool:
    """False for what the table does not cover: the repository itself is asked about that."""
    is_covered = platform.system in _VENDOR and platform.architecture in _ARCHITECTURES
    return is_covered and channel in CHANNELS and channel not in vendor_channels(platform)


def distro_release(platform: Platform) -> str | None:
    """What to expect of a node whose package lists have not been fetched yet."""
    return _DISTRO.get(platform.system)


def distro_lacks(platform: Platform) -> bool:
    return platform.system in _VENDOR.keys() - _DISTRO.keys() - {"Ubuntu 26.04"}


def vendor_channels(platform: Platform) -> list[str]:
    if platform.system not in _VENDOR or platform.architecture not in _ARCHITECTURES:
        return []
    return list(_VENDOR[platform.system][_ARCHITECTURES.index(platform.architecture)])


def systems_with(architecture: str, channel: str | None) -> list[str]:
    """The systems that have a build of this channel; with None, of any channel or their own."""
    if architecture not in _ARCHITECTURES:
        return [] if channel else list(_DISTRO)
    column = _ARCHITECTURES.index(architecture)
    return [
        system
        for system, channels in _VENDOR.items()
        if (channel in channels[column] if channel else channels[column] or system in _DISTRO)
    ]
