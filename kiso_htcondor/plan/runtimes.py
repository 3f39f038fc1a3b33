"""The container runtimes that an execute node offers to jobs."""

from __future__ import annotations

from kiso_htcondor.model import Member
from kiso_htcondor.observe import Observation


def runtime_settings(member: Member, observation: Observation, from_distro: bool) -> list[str]:
    programs = {name: f"/usr/bin/{name}" for name in member.options.software}
    programs.update(observation.programs)
    lines = []
    if apptainer := programs.get("apptainer") or programs.get("singularity"):
        lines.append(f"SINGULARITY = {apptainer}")
        if from_distro:
            # Debian's package lacks the image that HTCondor tests for `.sif` support with.
            lines += ["HasSIF = HasSandboxImage", "STARTD_ATTRS = $(STARTD_ATTRS) HasSIF"]
    if "docker" in programs:
        lines.append(f"DOCKER = {programs['docker']}")
    return lines
