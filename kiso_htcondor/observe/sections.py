"""Running one shell script that answers many questions, each under a heading."""

from __future__ import annotations

import secrets

from kiso_htcondor.errors import StepError
from kiso_htcondor.remote.channel import Channel


def read_sections(channel: Channel, script: str, timeout: float = 90) -> dict[str, bytes]:
    """Run a script that calls `section NAME` before each answer; answers may be binary."""
    marker = f"section-{secrets.token_hex(8)} "
    prelude = f"exec 2>/dev/null </dev/null; section() {{ printf '\\n{marker}%s\\n' \"$1\"; }}\n"
    output = channel.run(prelude + script, timeout=timeout).stdout
    sections = {}
    for part in output.split(f"\n{marker}".encode())[1:]:
        name, _, answer = part.partition(b"\n")
        sections[name.decode(errors="replace")] = answer
    return sections


def read_whole_text(channel: Channel, script: str, timeout: float = 90) -> dict[str, str]:
    """As `read_sections`, but an answer that stops early raises StepError."""
    sections = as_text(read_sections(channel, f"{script}\nsection end", timeout))
    if sections.pop("end", None) is None:
        raise StepError("its answer was cut short", "Check its free memory and disk.")
    return sections


def as_text(sections: dict[str, bytes]) -> dict[str, str]:
    return {name: answer.decode(errors="replace") for name, answer in sections.items()}
