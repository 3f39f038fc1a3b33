"""Packages on Enterprise Linux, through the dnf command: its Python bindings may be too old."""

from __future__ import annotations

import configparser
import re
import subprocess
import tempfile
from pathlib import Path

from ..errors import ModuleError
from .commands import Answer, failure, fetch, run, untrusted, when_unlocked, with_retries
from .node import PackageRecord, System

REPOSITORY = "kiso-htcondor"
REPOSITORY_FILE = Path(f"/etc/yum.repos.d/{REPOSITORY}.repo")
PEGASUS_FILE = Path("/etc/yum.repos.d/kiso-htcondor-pegasus.repo")
DOCKER_FILE = Path("/etc/yum.repos.d/kiso-htcondor-docker.repo")
KEY_FILE = Path("/etc/pki/rpm-gpg/RPM-GPG-KEY-kiso-htcondor")

_CRB = re.compile(
    r"powertools|crb|codeready-builder-for-rhel-.*(?<!debug)(?<!source)(?<!eus)-rpms|ol\d+_codeready_builder",
    re.I,
)
_BAD_SIGNATURE = re.compile(r"GPG check FAILED|is not signed|GPG signature verification error")
_BROKEN_REPOSITORY = re.compile(r"Failed to download metadata for repo '([^']+)'")
_CPIO_HEADER = 110


class Dnf:
    def __init__(self, system: System, record: PackageRecord) -> None:
        self.system, self.record = system, record
        self.refresh_errors = ""
        self._flags = ["--setopt=install_weak_deps=False", "--setopt=exit_on_lock=True"]
        self._base: str | None = None
        self._has_extra_repositories = False
        self._retrying = with_retries

    def stop_retrying(self) -> None:
        self._retrying = when_unlocked
        self._flags += ["--setopt=retries=1", "--setopt=timeout=8"]

    def offers(self, name: str) -> bool:
        answer = self._dnf("reading the repositories", "repoquery", "-q", "--qf", "%{name}\n", name)
        return name in answer.output.split()

    def installed(self) -> dict[str, str]:
        listing = run(["rpm", "-qa", "--qf", "%{NAME}|%{VERSION}-%{RELEASE}\n"]).output
        rows = [line.split("|") for line in listing.splitlines() if line.count("|") == 1]
        # Imported keys are packages too, all of one name.
        return {f"{n}-{version}" if n == "gpg-pubkey" else n: version for n, version in rows}

    def condor_versions(self) -> list[str]:
        """Newest first."""
        only = [f"--repo={REPOSITORY}"] if self._base else []
        query = [
            "repoquery",
            "-q",
            "--refresh",
            *only,
            "--qf",
            "condor|%{version}-%{release}\n",
            "condor",
        ]
        answer = self._dnf("reading the repositories", *query)
        versions = re.findall(r"^condor\|(\S+)", answer.output, re.MULTILINE)
        return sorted(versions, key=lambda v: [*map(int, re.findall(r"\d+", v))], reverse=True)

    def refresh(self) -> bool:
        """dnf keeps its own lists current, but EPEL may have what the other repositories lack."""
        had = self._has_extra_repositories
        self._enable_extra_repositories()
        return not had

    def add_condor_repository(self, base: str, channel: str) -> None:
        """Take key and address from the vendor's release package, without installing it.

        Installed, it would point a mirror's users at the vendor.
        """
        is_v2 = run(["rpm", "-q", "--qf", "%{ARCH}", "rpm"]).output == "x86_64_v2"
        name = f"el{self.system.major}.{'x86_64_v2' if is_v2 else 'noarch'}"
        url = f"{base}/repo/{channel}/htcondor-release-current.{name}.rpm"
        files = _unpack(_download(url))
        section = _enabled_section(files)
        keys = [files.get(key[len("file://") :], b"") for key in section.get("gpgkey", "").split()]
        if "/repo/" not in section.get("baseurl", "") or not any(keys):
            raise ModuleError(
                "repository_invalid",
                f"{url} does not hold a signed HTCondor repository",
                "Check the source's URL, and that a mirror is a whole copy.",
            )
        self.record.write_file(KEY_FILE, b"\n".join(keys))
        before = set(self.installed())
        answer = when_unlocked(
            lambda: run(["rpmkeys", "--import", str(KEY_FILE)]), "importing keys"
        )
        self.record.add_packages(n for n in set(self.installed()) - before if "gpg-pubkey" in n)
        if not answer.ok:
            raise failure("importing the repository's key", answer)
        lines = [
            f"[{REPOSITORY}]",
            f"name=HTCondor {channel}",
            f"baseurl={base}/repo/{section['baseurl'].split()[0].split('/repo/', 1)[1]}",
            "gpgcheck=1",
            f"repo_gpgcheck={section.get('repo_gpgcheck', '0')}",
            f"gpgkey=file://{KEY_FILE}",
            "skip_if_unavailable=0",
            "priority=80",  # ahead of EPEL, and of a channel that another installer added
        ]
        self.record.write_file(REPOSITORY_FILE, "\n".join([*lines, ""]).encode())
        self._base = base

    def add_pegasus_repository(self, base: str) -> None:
        if not PEGASUS_FILE.with_name("pegasus.repo").exists():
            url = f"{base}/rhel/{self.system.major}/pegasus.repo"
            self.record.write_file(PEGASUS_FILE, _download(url))

    def add_docker_repository(self, base: str) -> None:
        """Unless Kiso or the user has. The key is fetched first, to name a site that is down."""
        if DOCKER_FILE.with_name("docker-ce.repo").exists():
            return
        key = KEY_FILE.with_name(f"{KEY_FILE.name}-docker")
        self.record.write_file(key, _download(f"{base}/rhel/gpg"))
        lines = [
            f"[{REPOSITORY}-docker]",
            "name=Docker",
            f"baseurl={base}/rhel/{self.system.major}/$basearch/stable",
            "gpgcheck=1",
            f"gpgkey=file://{key}",
        ]
        self.record.write_file(DOCKER_FILE, "\n".join([*lines, ""]).encode())

    def remove_condor_repository(self) -> None:
        self.record.remove_file(REPOSITORY_FILE)
        self.record.remove_file(KEY_FILE)

    def install(self, names: list[str], condor_version: str | None, doing: str) -> None:
        self._enable_extra_repositories()
        installed = self.installed()
        condor = [f"condor-{condor_version}"] if condor_version else []
        if condor and installed.get("condor") == condor_version:
            self._dnf(doing, "reinstall", *condor)
        new = {*names, *(["condor"] if condor else [])} - set(installed)
        with self.record.asking_for(new, self.installed):
            others = [*condor, *(name for name in names if name != "pegasus")]
            if others:
                self._dnf(doing, "install", *others)
            if "pegasus" in names:
                self._install_pegasus(doing)

    def _install_pegasus(self, doing: str) -> None:
        """Rocky's `devel` is not meant for use, so it gives only what no other repository has."""
        try:
            self._dnf(doing, "install", "pegasus")
        except ModuleError as error:
            is_unmet = "nothing provides" in error.evidence
            if not is_unmet or "devel" not in self._repositories("--disabled"):
                raise
            last_resort = "--enablerepo=devel", "--setopt=devel.priority=200"
            self._dnf(doing, "install", *last_resort, "pegasus")

    def remove_added(self) -> None:
        """Leave what other software has come to need."""
        ours = self.record.packages & set(self.installed())
        while ours:
            answer = when_unlocked(lambda: run(["rpm", "-e", *sorted(ours)]), "removing packages")
            if answer.ok:
                return
            needs = re.findall(r"^\s+(\S+).* is needed by", answer.output, re.MULTILINE)
            providers = run(["rpm", "-q", "--qf", "%{NAME}\n", "--whatprovides", *needs])
            needed = ours & set(providers.output.split())
            if not needed:
                raise failure("removing packages", answer)
            ours.difference_update(needed)

    def _enable_extra_repositories(self) -> None:
        """HTCondor needs EPEL, and EPEL needs CRB, which is enabled for our own commands only."""
        if self._has_extra_repositories:
            return
        self._has_extra_repositories = True
        if not any("epel" in name.lower() for name in self._repositories("--all")):
            try:
                self._dnf("adding EPEL", "install", "epel-release")
            except ModuleError as error:
                if "Unable to find a match" not in error.evidence:
                    raise
                raise ModuleError(
                    "epel_missing",
                    "HTCondor needs EPEL, and the node's repositories have no `epel-release`",
                    "Set EPEL up as Fedora's guide describes for this system.",
                    error.evidence,
                ) from error
        self._flags += [
            f"--enablerepo={name}"
            for name in self._repositories("--disabled")
            if name == "epel" or _CRB.fullmatch(name)
        ]

    def _repositories(self, which: str) -> list[str]:
        lines = run(["dnf", "-q", "repolist", which]).output.splitlines()
        return [line.split()[0] for line in lines if line.strip()]

    def _dnf(self, doing: str, *arguments: str) -> Answer:
        def attempt() -> Answer:
            before = set(self.installed()) if arguments[0] == "install" else None
            answer = run(["dnf", "-y", *self._flags, *arguments])
            if before is not None and not answer.locked:
                self.record.add_packages(set(self.installed()) - before)
            return answer

        answer = self._retrying(attempt, doing)
        if answer.ok:
            return answer
        if _BAD_SIGNATURE.search(answer.output):
            raise untrusted(self._base or "a repository", answer.tail)
        broken = _BROKEN_REPOSITORY.search(answer.output)
        if broken and broken.group(1) != REPOSITORY:
            skip = f"--setopt={broken.group(1)}.skip_if_unavailable=1"
            if skip not in self._flags:
                self._flags.append(skip)
                self.refresh_errors += f"{broken.group(0)}\n"
                return self._dnf(doing, *arguments)
        raise failure(doing, Answer(answer.status, answer.output + self.refresh_errors))


def _download(url: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        target = Path(folder, "download")
        fetch(["curl", "-fsSLg", "--max-time", "120", "-o", str(target), "--", url], url)
        return target.read_bytes()


def _unpack(package: bytes) -> dict[str, bytes]:
    """Return an RPM's files by path. Minimal images have rpm2cpio, but neither cpio nor tar."""
    archive = subprocess.run(
        ["rpm2cpio", "-"], input=package, capture_output=True, check=False
    ).stdout
    files, at = {}, 0
    while archive[at : at + 5] == b"07070":
        size, name_size = (int(archive[at + start : at + start + 8], 16) for start in (54, 94))
        name = archive[at + _CPIO_HEADER : at + _CPIO_HEADER + name_size - 1].decode()
        at = _aligned(at + _CPIO_HEADER + name_size)
        files[name.lstrip(".")] = archive[at : at + size]
        at = _aligned(at + size)
    return files


def _aligned(offset: int) -> int:
    return offset + -offset % 4


def _enabled_section(files: dict[str, bytes]) -> dict[str, str]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    for path in sorted(files, key=len):
        if path.endswith(".repo"):
            parser.read_string(files[path].decode(errors="replace"))
    enabled = (
        name for name in parser.sections() if parser.getboolean(name, "enabled", fallback=True)
    )
    return next((dict(parser[name]) for name in enabled), {})
