"""The container runtimes that an execute node offers to jobs."""

from __future__ import annotations

from kiso_htcondor.model.experiment import Member
from kiso_htcondor.observe import Observation
from kiso_htcondor.plan.packages import NodePackages


def runtime_settings(member: Member, observation: Observation, packages: NodePackages) -> list[str]:
    """For the node as it will be once its packages are installed, so that one `up` is enough."""
    coming = member.options.software | ({"apptainer"} if packages.brings_apptainer else set())
    programs = {name: f"/usr/bin/{name}" for name in coming}
    programs.update({name: _as_configured(name, observation) for name in observation.programs})
    lines = []
    if apptainer := programs.get("apptainer") or programs.get("singularity"):
        lines.append(f"SINGULARITY = {apptainer}")
        if packages.repository is None:
            # Debian's package lacks the image that HTCondor tests for `.sif` support with.
            lines += ["HasSIF = HasSandboxImage", "STARTD_ATTRS = $(STARTD_ATTRS) HasSIF"]
    if "docker" in programs:
        lines.append(f"DOCKER = {programs['docker']}")
    return lines


def _as_configured(program: str, observation: Observation) -> str:
    """/bin is a link to /usr/bin, and comes first on the PATH of Enterprise Linux's sudo."""
    found = observation.programs[program]
    written = f"/usr{found}"
    is_written = any(f" = {written}\n" in text for text in observation.config.values())
    return written if found.startswith("/bin/") and is_written else found
