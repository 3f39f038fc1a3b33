"""Running one shell script that answers many questions, each under a heading."""

from __future__ import annotations

from contextlib import nullcontext

from kiso_htcondor.errors import StepError
from kiso_htcondor.remote.channel import Channel
from kiso_htcondor.remote.host import Host


def read_sections(channel: Channel, script: str, timeout: float = 90) -> dict[str, bytes]:
    return Host(lambda: nullcontext(channel)).sections(script, timeout=timeout)


def read_whole_text(channel: Channel, script: str, timeout: float = 90) -> dict[str, str]:
    """As `read_sections`, but an answer that stops early raises StepError."""
    sections = as_text(read_sections(channel, f"{script}\nsection end", timeout))
    if sections.pop("end", None) is None:
        raise StepError("its answer was cut short", "Check its free memory and disk.")
    return sections


def as_text(sections: dict[str, bytes]) -> dict[str, str]:
    return {name: answer.decode(errors="replace") for name, answer in sections.items()}
