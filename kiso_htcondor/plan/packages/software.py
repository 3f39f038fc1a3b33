"""What a node needs besides HTCondor: Pegasus, a downloader, container runtimes and NFS."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.model.experiment import Member
from kiso_htcondor.model.records import DISTRO
from kiso_htcondor.observe.packages import PackageFacts, Reach
from kiso_htcondor.observe.packages.probe import BASE_TOOLS, is_offline, needs_pegasus

# Its title, the command that shows it to be there, its package for apt, and for dnf.
_EXTRAS = {
    "nfs-server": ("the NFS server", "exportfs", "nfs-kernel-server", "nfs-utils"),
    "nfs-client": ("the NFS client", "mount.nfs4", "nfs-common", "nfs-utils"),
    "nft": ("nft", "nft", "nftables", "nftables"),
}
_DOCKER_IS_ONE_PACKAGE = ("Debian 11", "Debian 12")


@dataclass
class Software:
    packages: list[str] = field(default_factory=list)
    optional_packages: list[str] = field(default_factory=list)  # `up` goes on without them
    services: list[str] = field(default_factory=list)
    pegasus_source: str = ""
    docker_source: str = ""
    changes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def install(self, title: str, *packages: str) -> None:
        self.changes.append(f"install {title}")
        self.packages += [name for name in packages if name not in self.packages]


def plan_software(
    member: Member, facts: PackageFacts, extras: Collection[str], *, gets_vendors_build: bool
) -> Software:
    """Raise StepError where the node cannot be served."""
    software = Software()
    for tool in (tool for tool in facts.lacking_tools if tool != "ip" or tool in extras):
        for_apt, for_dnf = BASE_TOOLS[tool]
        software.install(tool, for_apt if facts.platform.uses_apt else for_dnf)
    if member.executes and facts.lacks_downloader:
        _add_curl(software, member, facts)
    if needs_pegasus(member):
        _add_pegasus(software, member, facts)
    if "docker" in member.options.software:
        _add_docker(software, member, facts)
    # The vendor's RPM needs Apptainer. Naming it here lets the same run configure it.
    comes_along = gets_vendors_build and facts.platform.family == "el" and member.executes
    wants_apptainer = comes_along or "apptainer" in member.options.software
    if wants_apptainer and "apptainer" not in facts.commands:
        _add_apptainer(software, member, facts)
    for extra in sorted(_EXTRAS.keys() & extras):
        title, command, for_apt, for_dnf = _EXTRAS[extra]
        if command not in facts.commands:
            software.install(title, for_apt if facts.platform.uses_apt else for_dnf)
    return software


def _add_curl(software: Software, member: Member, facts: PackageFacts) -> None:
    """Pegasus's jobs download their tools. curl is cheap, since HTCondor brings its library."""
    if "curl" not in facts.unavailable or not facts.condor_version:
        software.changes.append("install curl")
        software.optional_packages.append("curl")
    elif member.options.pegasus:
        software.notes.append(
            "curl could not be installed, so Pegasus's jobs cannot download their tools; "
            "install curl or wget"
        )


def _add_pegasus(software: Software, member: Member, facts: PackageFacts) -> None:
    platform = facts.platform
    if "pegasus-plan" not in facts.commands:
        served, own = facts.reach.get("pegasus") is Reach.SERVED, "pegasus" in facts.offers
        if own and (not served or member.options.source == DISTRO):
            software.pegasus_source = DISTRO
            software.notes.append("Pegasus comes from the node's own package sources")
        elif served:
            software.pegasus_source = facts.pegasus_url
        elif is_offline(member):
            software.notes.append("Pegasus is left out, because a rehearsal has no network")
            return
        else:
            raise _no_pegasus(facts)
        software.install("Pegasus")
    # Each deb is built with its system's default Java, and runs that one whatever else is there.
    # Unless we name the headless one, apt takes the one with a desktop's libraries.
    if platform.uses_apt and (software.pegasus_source or "java" not in facts.commands):
        software.install("Java", "default-jre-headless")
    if "sqlite3" not in facts.commands:
        software.install("sqlite3", "sqlite3" if platform.uses_apt else "sqlite")


def _no_pegasus(facts: PackageFacts) -> StepError:
    if facts.reach.get("pegasus") is Reach.MISSING:
        cause = f"there is no build of Pegasus for {facts.platform} in its repository"
        fix = (
            "Give this node an x86_64 machine with Debian 11 to 13, Ubuntu 22.04 to 26.04 or "
            "Enterprise Linux 8 to 10"
        )
    else:
        cause = f"the node cannot reach the Pegasus repository at {facts.pegasus_url}"
        fix = "Check the node's route, DNS and proxy, and run `kiso-htcondor up` again"
    fix += "; or install Pegasus on the node yourself; or set `pegasus: false`."
    return StepError(cause, fix, facts.reasons.get("pegasus", ""), code="package_unavailable")


def _add_docker(software: Software, member: Member, facts: PackageFacts) -> None:
    platform = facts.platform
    if "docker" in facts.commands:
        if facts.docker_needs_start:
            software.changes.append("enable and start Docker")
            software.services.append("docker")
        return
    if is_offline(member):
        software.notes.append("Docker is left out, because it cannot run in a rehearsal")
        return
    if not facts.systemd:
        raise StepError(
            "`software` asks for Docker, whose service cannot run on a node without systemd",
            "Take this node's label out of `software: docker`.",
            code="node_unsupported",
        )
    software.services.append("docker")
    if not platform.uses_apt:
        # Enterprise Linux has no package of its own.
        software.docker_source = facts.docker_url
        software.install("Docker", "docker-ce", "docker-ce-cli", "containerd.io")
        return
    # Docker only recommends these, yet pulls no image and starts no container without them.
    packages = ["docker.io", "ca-certificates"]
    is_split = platform.family == "debian" and platform.system not in _DOCKER_IS_ONE_PACKAGE
    if is_split:
        packages.append("docker-cli")
    if facts.apparmor and "apparmor_parser" not in facts.commands:
        packages.append("apparmor")
    software.install("Docker", *packages)


def _add_apptainer(software: Software, member: Member, facts: PackageFacts) -> None:
    if facts.platform.family == "el" or "apptainer" in facts.offers:
        software.install("Apptainer", "apptainer")
    elif is_offline(member):
        software.notes.append("Apptainer is left out, because a rehearsal has no network")
    else:
        raise StepError(
            "`software` asks for Apptainer, and the node's package sources have none",
            "Add a source that has it (on Ubuntu: `add-apt-repository ppa:apptainer/ppa`) or "
            "install the Apptainer project's .deb, and run `kiso-htcondor up` again; or use "
            "Enterprise Linux.",
            code="package_unavailable",
        )
