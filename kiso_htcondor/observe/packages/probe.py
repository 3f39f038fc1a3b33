"""The shell fragment that asks a node about its packages."""

from __future__ import annotations

import os
import re
import shlex
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from kiso_htcondor.model import Kind, Member
from kiso_htcondor.releases import CHANNELS, channel_of, is_numbered, pattern_of

_VENDOR_URL = "https://htcss-downloads.chtc.wisc.edu"
_PEGASUS_URL = "https://download.pegasus.isi.edu/pegasus"
_OUR_LEAST_PYTHON = (3, 7)


def script(member: Member) -> str:
    version, source = member.options.version, member.options.source
    asked_channel = [channel_of(version)] if version and is_numbered(version) else []
    values = {
        "source": source if source in ("auto", "distro") else "repository",
        "repository": _repository_url(source),
        "channels": " ".join(asked_channel or CHANNELS),
        "releases": pattern_of(version),
        "pegasus": _pegasus_url() if needs_pegasus(member) else "",
        "software": " ".join(sorted(member.options.software)),
        "offline": "yes" if is_offline(member) else "",
    }
    assignments = "".join(f"{name}={shlex.quote(value)}\n" for name, value in values.items())
    body = files(__package__).joinpath("probe.sh").read_text(encoding="utf-8")
    return f"(\n{assignments}{find_python_function()}{body}) </dev/null\n"


def is_offline(member: Member) -> bool:
    return bool(member.node.settings.get("offline"))


def needs_pegasus(member: Member) -> bool:
    """Jobs bring Pegasus's worker tools along, so other nodes get it only by their own entry."""
    asks = any(entry.pegasus and entry.kind is Kind.EXECUTE for entry in member.entries)
    return member.options.pegasus and (member.submits or asks)


def find_python_function() -> str:
    """Define `find_python`, which prints the real path of a Python that Ansible can use.

    `python3` is a link, and on Enterprise Linux 8 installing HTCondor turns it to 3.6.
    """
    # Debian's python3-minimal has the interpreter, but no json.
    check = (
        f"import os, sys; usable = sys.version_info >= {least_python()}"
        ' and os.path.isdir(os.path.dirname(os.__file__) + "/json");'
        " print(os.path.realpath(sys.executable)) if usable else sys.exit(1)"
    )
    return f"""find_python() {{
  for python in /usr/bin/python3 /usr/bin/python3.?? /usr/bin/python3.? /usr/local/bin/python3; do
    "$python" -ISc {shlex.quote(check)} 2>/dev/null && return
  done
  return 1
}}
"""


@cache
def least_python() -> tuple[int, int]:
    """Read the bound from ansible-core's source: importing it would slow every `status`."""
    spec = find_spec("ansible")
    if spec and spec.origin:
        source = (Path(spec.origin).parent / "module_utils/basic.py").read_text(encoding="utf-8")
        if found := re.search(r"^_PY_MIN = \((\d+), (\d+)\)", source, re.MULTILINE):
            return max(_OUR_LEAST_PYTHON, (int(found[1]), int(found[2])))
    return _OUR_LEAST_PYTHON


def _repository_url(source: str) -> str:
    if source in ("auto", "vendor", "distro"):
        source = os.environ.get("KISO_HTCONDOR_VENDOR_URL") or _VENDOR_URL
    return source.rstrip("/").removesuffix("/repo")


def _pegasus_url() -> str:
    return (os.environ.get("KISO_HTCONDOR_PEGASUS_URL") or _PEGASUS_URL).rstrip("/")
