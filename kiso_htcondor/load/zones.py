"""Works out, from the file alone, which nodes reach each other on their private addresses."""

from __future__ import annotations

import os.path
from collections.abc import Mapping
from typing import Any

from kiso_htcondor.load.names import checksum, distinct_slug, slug

FABRIC_DEFAULT_LOCATION = "UCSD"
FABRIC_UNCONNECTED = "fabric-unconnected"

# In the order of preference. FABRIC routes the FABNet kinds between all locations and slices.
_FABRIC_ZONES = {
    "FABNetv4": "fabric",
    "FABNetv4Ext": "fabric-v4ext",
    "L2STS": None,
    "FABNetv6": "fabric-v6",
    "FABNetv6Ext": "fabric-v6ext",
    "L2Bridge": None,
}


def zone_of(testbed: str, site: str, settings: Mapping[str, Any]) -> str:
    """Return the zone of a node with this `Node.testbed`, `Node.site` and `Node.settings`."""
    if testbed == "vagrant":
        return "vagrant"
    if testbed == "ssh":
        return "ssh" if site == "ssh" else f"ssh-{distinct_slug(site)}"
    if testbed == "fabric":
        return _fabric_zone(site, settings)
    if testbed == "chameleon" and settings.get("region"):
        return f"chameleon-{slug(settings['region'])}"
    # One credentials file is one project in one region. Edge keeps projects apart.
    return f"{testbed}-{checksum(os.path.normpath(settings.get('rc_file', site)))}"


def _fabric_zone(site: str, settings: Mapping[str, Any]) -> str:
    location = settings.get("site", FABRIC_DEFAULT_LOCATION)
    for kind, routed_zone in _FABRIC_ZONES.items():
        for network in settings.get("networks", ()):
            keys = ("site_1", "site_2") if kind == "L2STS" else ("site",)
            ends = [network.get(key, FABRIC_DEFAULT_LOCATION) for key in keys]
            if network.get("kind") == kind and location in ends:
                return routed_zone or "-".join(["fabric-l2", distinct_slug(site), *map(slug, ends)])
    return FABRIC_UNCONNECTED
