"""On any node: does another pool's manager answer, and what does it let a token do?"""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.dial import dial_error
from kiso_htcondor.on_node.tools import run_tool

SETTINGS = {
    "SEC_CLIENT_AUTHENTICATION": "REQUIRED",
    "SEC_CLIENT_ENCRYPTION": "REQUIRED",
    "SEC_CLIENT_AUTHENTICATION_METHODS": "IDTOKENS",
    "TOOL_DEBUG": "D_SECURITY",
}


def main(host: str, port: int, collector: str, levels: list[str], token: str) -> dict[str, Any]:
    """Without HTCondor, only "blocked" is answered."""
    blocked = dial_error([host, port])
    if blocked or not shutil.which("condor_ping"):
        return {"blocked": blocked}
    with tempfile.TemporaryDirectory(dir="/run") as folder:
        Path(folder, "token").touch(mode=0o600)
        Path(folder, "token").write_text(token + "\n")
        settings = {**SETTINGS, "SEC_TOKEN_DIRECTORY": folder, "SEC_TOKEN_SYSTEM_DIRECTORY": folder}
        os.environ.update({f"_CONDOR_{name}": value for name, value in settings.items()})
        os.environ["CONDOR_CONFIG"] = "ONLY_ENV"
        ping = ["condor_ping", "-debug", "-pool", collector, "-type", "collector", "-table"]
        answer = run_tool(*ping, *levels, seconds=30)
    other_domain = re.search(r"server trust domain is (.*)\)", answer.stderr)
    complaints = re.findall(
        r"(?m)^\S+ \S+ (.*(?:SECMAN|connect|locate).*fail.*)", answer.stderr, re.I
    )
    return {
        "blocked": "",
        "allowed": re.findall(r"(?m)^ *(\w+) .* ALLOW\b", answer.stdout),
        "trust_domain": other_domain and other_domain[1],
        "key_is_unknown": "not known to the server" in answer.stderr,
        "shown": "IDTOKENS: Examining" in answer.stderr,
        "recognised": 'Received "DENIED"' in answer.stderr,
        "complaint": complaints[-1] if complaints else "",
    }
