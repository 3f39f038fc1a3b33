"""Asking a node's HTCondor about settings."""

from __future__ import annotations

import re

from kiso_htcondor.remote.host import Host


def known_settings(host: Host) -> set[str]:
    """Return the names that its release has defaults for, in upper case."""
    listing = host.run("CONDOR_CONFIG=ONLY_ENV condor_config_val -dump -default").text
    return {name.upper() for name in re.findall(r"^(\w+) =", listing, re.MULTILINE)}
