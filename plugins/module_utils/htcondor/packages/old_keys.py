"""Keys that certify themselves with SHA-1, as those of 2016 do. Debian 13's apt refuses them."""

from __future__ import annotations

import re
from pathlib import Path

from ..files import write
from .node import SCRATCH

DEFAULT_POLICY = Path("/usr/share/apt/default-sequoia.config")
OWN_POLICY_FOLDERS = ("/etc/crypto-policies/back-ends", "/var/lib/crypto-config/profiles/current")

_REFUSAL = re.compile(r"is not bound.*SHA1 is not considered secure", re.DOTALL)
# This covers a key's own certificate. What the key signs must still have a strong digest.
_RULE = re.compile(r"^(sha1\.second_preimage_resistance *=).*", re.MULTILINE)


def refused_by_default_policy(apt_output: str) -> bool:
    """False where the node's administrator wrote the policy: that one stays in force."""
    has_own = any(any(Path(folder).glob("*sequoia.config")) for folder in OWN_POLICY_FOLDERS)
    return bool(_REFUSAL.search(apt_output)) and not has_own


def accepting_environment() -> dict[str, str]:
    path = SCRATCH / "sequoia.config"
    policy = _RULE.sub(r'\1 "always"', DEFAULT_POLICY.read_text(encoding="utf-8"))
    write(path, policy.encode())
    return {"APT_SEQUOIA_CRYPTO_POLICY": str(path)}
