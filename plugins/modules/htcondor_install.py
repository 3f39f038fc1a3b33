#!/usr/bin/python
"""Install HTCondor and its companions with apt or dnf, or remove what was installed."""

from __future__ import annotations

DOCUMENTATION = """
module: htcondor_install
short_description: Install HTCondor and its companions without starting it
extends_documentation_fragment: kiso_htcondor.pool.role.htcondor_install
"""
EXAMPLES = """
- name: Install a release of the 24.0 series
  kiso_htcondor.pool.htcondor_install:
    releases: ["24.0.*"]
"""

import errno
import re
import shutil
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.htcondor.changes import Changes, converge
from ..module_utils.htcondor.commands import say
from ..module_utils.htcondor.errors import ModuleError
from ..module_utils.htcondor.packages.apt import Apt
from ..module_utils.htcondor.packages.commands import disk_full, run
from ..module_utils.htcondor.packages.dnf import Dnf
from ..module_utils.htcondor.packages.node import RECORD, PackageRecord, System, owe_restart

DISTRO = "distro"
MASTER = Path("/usr/sbin/condor_master")


def release_of(package_version: str) -> str:
    found = re.match(r"(?:\d+:)?(\d+\.\d+\.\d+)", package_version)
    return found.group(1) if found else package_version


def version_key(package_version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", package_version.split(":")[-1])]


class Wanted(NamedTuple):
    state: str
    source: str
    channel: str
    releases: list[str]
    avoided_releases: list[str]
    pegasus_source: str
    packages: list[str]
    optional_packages: list[str]
    services: list[str]
    build: str = ""
    docker_source: str = ""


class Installation:
    def __init__(self, manager: Apt | Dnf, record: PackageRecord, wanted: Wanted) -> None:
        self.manager, self.record, self.wanted = manager, record, wanted
        self.source = wanted.source.rstrip("/")
        installed = manager.installed()
        self.condor = installed.get("condor") if MASTER.exists() else None
        has_release = bool(self.condor and self.accepts(self.condor))
        self.needs_condor = not has_release or wanted.build not in ("", self.condor)
        # An update does not make ours an HTCondor that was there before us.
        self.records_source = record.source is not None or not has_release
        self.needs_source = self.needs_condor or record.source not in (None, self.source)
        self.needs_pegasus = bool(wanted.pegasus_source) and not shutil.which("pegasus-plan")
        self.packages = [name for name in wanted.packages if name not in installed]
        self.optional = [name for name in wanted.optional_packages if name not in installed]
        self.services = [name for name in wanted.services if not is_running(name)]
        self.notes: list[str] = []

    def changes(self) -> list[str]:
        packages = [*self.packages, *self.optional]
        packages += ["condor"] * self.needs_condor + ["pegasus"] * self.needs_pegasus
        return [
            *(["set the source of HTCondor"] if self.needs_source else []),
            *(f"install {name}" for name in packages),
            *(f"start {name}" for name in self.services),
        ]

    def accepts(self, package_version: str) -> bool:
        release = release_of(package_version)
        return any(fnmatchcase(release, pattern) for pattern in self.wanted.releases)

    def apply(self) -> None:
        with self.record.undoing_files_on_failure():
            if self.needs_source:
                self.set_source()
            version = self.choose_version() if self.needs_condor else None
            self.add_other_repositories()
        if not self.condor:
            self.record.set_source(self.source)

        # A first HTCondor needs the node's own sources anyway, so these cost no run of their own.
        along = [name for name in self.optional if not self.condor and self.manager.offers(name)]
        packages = [*self.packages, *along, *(["pegasus"] if self.needs_pegasus else [])]
        titles = ([f"HTCondor {release_of(version)}"] if version else []) + packages
        if version and self.condor:
            owe_restart()
        if titles:
            self.manager.install(packages, version, "installing " + ", ".join(titles))
        if version:
            check_condor(release_of(version))
        if self.needs_source and self.records_source:
            # Only now, so that the next run repeats a move that failed.
            self.record.set_source(self.source)
        if self.needs_pegasus:
            check_pegasus()
        for name in self.services:
            start(name)
        self.try_installing([name for name in self.optional if name not in along])

    def add_other_repositories(self) -> None:
        if self.needs_pegasus and self.wanted.pegasus_source != DISTRO:
            self.manager.add_pegasus_repository(self.wanted.pegasus_source.rstrip("/"))
        if self.wanted.docker_source and self.packages and isinstance(self.manager, Dnf):
            self.manager.add_docker_repository(self.wanted.docker_source.rstrip("/"))

    def try_installing(self, names: list[str]) -> None:
        if not names:
            return
        listed = ", ".join(names)
        self.manager.stop_retrying()  # a node with no network is not to wait for these
        try:
            self.manager.install(names, None, f"installing {listed}")
        except ModuleError as error:
            self.record.set_unavailable(names)
            self.notes.append(f"{listed} is left out, and jobs cannot use it: {error}")

    def set_source(self) -> None:
        if self.source == DISTRO:
            self.manager.remove_condor_repository()
        else:
            say(f"adding the HTCondor {self.wanted.channel} repository")
            self.manager.add_condor_repository(self.source, self.wanted.channel)

    def choose_version(self) -> str:
        avoided, build = self.wanted.avoided_releases, self.wanted.build
        offered = self.manager.condor_versions() if build or self.source != DISTRO else []
        if self.source == DISTRO and build not in offered:
            self.manager.refresh()  # old lists would give an old build
            offered = self.manager.condor_versions()
        usable = [v for v in offered if self.accepts(v) and release_of(v) not in avoided]
        if usable and not build:
            return str(max(usable, key=lambda version: version_key(release_of(version))))
        if build in usable:
            return build
        releases = sorted({release_of(version) for version in offered}, key=version_key)
        listed = [r + (" (avoided)" if r in avoided else "") for r in releases]
        origin = "the node's own package sources" if self.source == DISTRO else self.source
        if usable:
            raise ModuleError(
                "build_withdrawn",
                f"HTCondor {build} was on offer a moment ago, and is not in {origin} now",
                "Check the node's network and package sources.",
                f"offered: {', '.join(usable)}\n{self.manager.refresh_errors}",
            )
        raise ModuleError(
            "no_matching_release",
            f"no HTCondor that matches {' or '.join(self.wanted.releases[:3])} is in {origin}",
            "Ask for a release that is offered, or change the source.",
            f"offered: {', '.join(listed) or 'none'}\n{self.manager.refresh_errors}",
        )


def check_condor(release: str) -> None:
    # The node's configuration may be the very thing that this run is about to repair.
    answer = run(["/usr/bin/condor_version"], {"CONDOR_CONFIG": "ONLY_ENV"})
    if f"CondorVersion: {release} " not in answer.output:
        raise ModuleError(
            "wrong_release_installed",
            f"the package of HTCondor {release} is installed, but `condor_version` disagrees",
            "Remove the node's `condor` package, and check the source.",
            answer.tail,
        )


def check_pegasus() -> None:
    """Pegasus finds a Java by rules of its own, so ask one of its Java programs."""
    answer = run(["pegasus-version"])
    if not answer.ok and shutil.which("pegasus-version"):
        raise ModuleError(
            "pegasus_broken",
            "Pegasus is installed, but does not run",
            "Check that JAVA_HOME, if it is set, and the node's default Java name one that works.",
            answer.tail,
        )


def is_running(service: str) -> bool:
    return all(run(["systemctl", query, service]).ok for query in ("is-enabled", "is-active"))


def start(service: str) -> None:
    say(f"starting {service}")
    answer = run(["systemctl", "enable", "--now", service])
    if not answer.ok:
        journal = run(["journalctl", "--no-pager", "-o", "cat", "-n", "12", "-u", service])
        raise ModuleError(
            "service_failed",
            f"the {service} service does not start",
            f"See `journalctl -u {service}` on the node.",
            f"{answer.tail}\n{journal.output}",
            service=service,
        )


def set_packages(changes: Changes, **options: Any) -> None:
    wanted, record = Wanted(**options), PackageRecord.read()
    if wanted.state == "absent" and not RECORD.exists():
        return
    system = System.read()
    manager = Dnf(system, record) if system.family == "el" else Apt(system, record)
    if wanted.state == "absent":
        if changes.announce("remove the packages and repositories that were added"):
            manager.remove_added()
            record.remove_everything()
        return
    installation = Installation(manager, record, wanted)
    for change in installation.changes():
        changes.announce(change)
    if changes.diff and not changes.check_mode:
        try:
            installation.apply()
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            raise disk_full(str(error)) from error
        changes.notes += installation.notes


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "state": {"choices": ["present", "absent"], "default": "present"},
            "source": {"default": DISTRO},
            "channel": {"default": "25.0"},
            "releases": {"type": "list", "elements": "str", "default": ["*"]},
            "avoided_releases": {"type": "list", "elements": "str", "default": []},
            "build": {"default": ""},
            "pegasus_source": {"default": ""},
            "docker_source": {"default": ""},
            "packages": {"type": "list", "elements": "str", "default": []},
            "optional_packages": {"type": "list", "elements": "str", "default": []},
            "services": {"type": "list", "elements": "str", "default": []},
        },
        supports_check_mode=True,
    )
    cause, fix = "the packages cannot be changed", "Repair that on the node."
    converge(module, set_packages, ModuleError("node_error", cause, fix))


if __name__ == "__main__":
    main()
