"""Which platforms the vendor and the distributions are known to build HTCondor for."""

from __future__ import annotations

from kiso_htcondor.model.releases import CHANNELS
from kiso_htcondor.observe.packages import Platform

_ONLY_24 = ("24.0", "24.x")
_ONLY_25 = ("25.0", "25.x")
_VENDOR: dict[str, dict[str, tuple[str, ...]]] = {
    "Debian 11": {"x86_64": _ONLY_24, "aarch64": ()},
    "Debian 12": {"x86_64": CHANNELS, "aarch64": ()},
    "Debian 13": {"x86_64": CHANNELS, "aarch64": ()},
    "Ubuntu 18.04": {"x86_64": (), "aarch64": ()},
    "Ubuntu 20.04": {"x86_64": ("24.0",), "aarch64": ()},
    "Ubuntu 22.04": {"x86_64": CHANNELS, "aarch64": ()},
    "Ubuntu 24.04": {"x86_64": CHANNELS, "aarch64": _ONLY_25},
    "Ubuntu 26.04": {"x86_64": _ONLY_25, "aarch64": _ONLY_25},
    "Enterprise Linux 7": {"x86_64": (), "aarch64": ()},
    "Enterprise Linux 8": {"x86_64": CHANNELS, "aarch64": CHANNELS},
    "Enterprise Linux 9": {"x86_64": CHANNELS, "aarch64": CHANNELS},
    "Enterprise Linux 10": {"x86_64": CHANNELS, "aarch64": CHANNELS},
}
_DISTRO = {"Debian 13": "23.9.6", "Ubuntu 24.04": "23.4.0"}
_ARCHITECTURES = ("x86_64", "aarch64")


def vendor_lacks(platform: Platform, channel: str) -> bool:
    """False for what the table does not cover: the repository itself is asked about that."""
    served = _VENDOR.get(platform.system, {}).get(platform.architecture, CHANNELS)
    return channel in CHANNELS and channel not in served


def distro_release(platform: Platform) -> str | None:
    """What to expect of a node whose package lists have not been fetched yet."""
    return _DISTRO.get(platform.system)


def knows_distro(platform: Platform) -> bool:
    """Tell whether `distro_release` is all that the system has, even if that is none."""
    return platform.system in _VENDOR and platform.system != "Ubuntu 26.04"


def vendor_channels(platform: Platform) -> list[str]:
    return list(_VENDOR.get(platform.system, {}).get(platform.architecture, ()))


def systems_with(architecture: str, channel: str | None) -> list[str]:
    """The systems that have a build of this channel; with None, of any channel or their own."""
    if architecture not in _ARCHITECTURES:
        return [] if channel else list(_DISTRO)
    built = {system: channels[architecture] for system, channels in _VENDOR.items()}
    if channel:
        return [system for system in built if channel in built[system]]
    return [system for system in built if built[system] or system in _DISTRO]
