"""Packages on Debian and Ubuntu."""

from __future__ import annotations

import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from ..commands import say
from ..errors import ModuleError
from ..files import write
from .commands import PATH, Answer, failure, fetch, run, untrusted, when_unlocked, with_retries
from .node import SCRATCH, PackageRecord, System
from .old_keys import accepting_environment, refused_by_default_policy

SOURCES = Path("/etc/apt/sources.list.d")
KEYRINGS = Path("/etc/apt/keyrings")
CONDOR = "kiso-htcondor"
PEGASUS = "kiso-htcondor-pegasus"

# Packages start their services through these commands. Ours come first on the PATH of our own
# dpkg runs only, so a run that is killed leaves nothing that holds a service back.
GUARDS = SCRATCH / "guards"
GUARDED = ("deb-systemd-invoke", "deb-systemd-helper", "invoke-rc.d")
GUARD = f"""#!/bin/sh
case " $* " in *" condor.service "* | *" condor "*) exit 0 ;; esac
PATH={PATH}
exec "${{0##*/}}" "$@"
"""
# Each Python package starts five interpreters to compile itself. One run for all is far quicker.
PYTHON_MODULES = "/usr/lib/python3/dist-packages"
COMPILE_LATER = f"""#!/bin/sh
[ $# = 2 ] && [ "$1" = -p ] && exit 0
PATH={PATH}
exec py3compile "$@"
"""

ENVIRONMENT = {
    "DEBIAN_FRONTEND": "noninteractive",
    "APT_LISTCHANGES_FRONTEND": "none",
    "NEEDRESTART_SUSPEND": "1",  # it would restart condor.service after a library's upgrade
}
KEEP_CONFIGURATION = ["--force-confdef", "--force-confold", "--force-confmiss"]

_BAD_SIGNATURE = re.compile(r"NO_PUBKEY|is not signed|Missing key|EXPKEYSIG|BADSIG|GPG error")
_UNREADABLE_SOURCE = re.compile(rf"^E: .* ({SOURCES}/[^\s/]+\.(?:list|sources))", re.MULTILINE)


def options(*settings: str) -> list[str]:
    return [word for setting in settings for word in ("-o", setting)]


class Apt:
    def __init__(self, system: System, record: PackageRecord) -> None:
        self.system, self.record = system, record
        self.refresh_errors = ""
        self._refreshed = False
        self._has_old_pegasus_key = False
        self._condor_url: str | None = None
        self._unreadable: set[str] = set()
        self._retrying = with_retries
        self._patience = options("Acquire::Retries=3")
        self._environment = ENVIRONMENT

    def stop_retrying(self) -> None:
        self._retrying = when_unlocked
        self._patience = options("Acquire::Retries=0", "Acquire::http::Timeout=8")

    def offers(self, name: str) -> bool:
        return " Packages" in self._apt("apt-cache", "madison", name).output

    def installed(self) -> dict[str, str]:
        states = ("installed", "triggers-pending", "triggers-awaited")
        return {name: version for name, state, version in self._known() if state in states}

    def condor_versions(self) -> list[str]:
        """Newest first. Only those of our repository, if there is one: Ubuntu has its own."""
        lines = self._apt("apt-cache", "madison", "condor").output.splitlines()
        rows = [[cell.strip() for cell in line.split("|")] for line in lines]
        origin = f"{_without_scheme(self._condor_url)} " if self._condor_url else ""
        return [
            row[1]
            for row in rows
            if len(row) == 3 and row[2].endswith("Packages") and origin in row[2]
        ]

    def refresh(self) -> bool:
        """Fetch all lists, once. A source that fails matters only if a package then lacks."""
        if self._refreshed:
            return False
        self._refreshed = True
        answer = when_unlocked(lambda: self._apt("apt-get", "update"), "fetching package lists")
        self.refresh_errors = "\n".join(re.findall(r"^[EW]: .*", answer.output, re.MULTILINE))
        return True

    def add_condor_repository(self, base: str, channel: str) -> None:
        self._condor_url = f"{base}/repo/{self.system.family}/{channel}"
        self._add_repository(CONDOR, self._condor_url, f"{base}/repo/keys/HTCondor-{channel}-Key")

    def add_pegasus_repository(self, base: str) -> None:
        repository = PEGASUS, f"{base}/{self.system.family}", f"{base}/gpg.txt"
        try:
            self._add_repository(*repository)
        except ModuleError as error:
            if not refused_by_default_policy(error.evidence):
                raise
            self._environment = {**ENVIRONMENT, **accepting_environment()}
            try:
                self._add_repository(*repository)
            finally:
                self._environment = ENVIRONMENT
            self._has_old_pegasus_key = True

    def remove_condor_repository(self) -> None:
        self._remove_repository(CONDOR)

    def install(self, names: list[str], condor_version: str | None, doing: str) -> None:
        installed = self.installed()
        for command in GUARDED:
            if shutil.which(command, path=PATH):
                write(GUARDS / command, GUARD.encode(), 0o755)
        compiles = shutil.which("py3compile", path=PATH)
        if compiles:
            write(GUARDS / "py3compile", COMPILE_LATER.encode(), 0o755)
        # Not syncing each file is safe only while there is no working copy to lose.
        forced = KEEP_CONFIGURATION + ([] if "condor" in installed else ["--force-unsafe-io"])
        flags = ["--no-install-recommends", "--allow-downgrades"]
        flags += options(f"DPkg::Path={GUARDS}:{PATH}", *(f"DPkg::Options::={f}" for f in forced))
        wanted = list(names)
        if condor_version:
            wanted += [f"condor={condor_version}", "--reinstall"]
        new = {*names, *(["condor"] if condor_version else [])} - set(installed)
        try:
            with self.record.asking_for(new, self._present):
                self._install_despite_mishaps(flags, wanted, doing)
        finally:
            if compiles:
                with suppress(FileNotFoundError):  # the install of a killed `up` may remove it too
                    (GUARDS / "py3compile").unlink()
                run([compiles, PYTHON_MODULES])  # modules that it fails on work all the same
            if self._has_old_pegasus_key:  # the node's own updates would stumble over it
                self._remove_repository(PEGASUS)

    def _install_despite_mishaps(self, flags: list[str], wanted: list[str], doing: str) -> None:
        def attempt() -> Answer:
            return self._noting_additions("install", *flags, *wanted)

        answer = self._retrying(attempt, doing)
        if "dpkg was interrupted" in answer.output:
            self._finish_interrupted_run("finishing an interrupted installation")
            answer = self._retrying(attempt, doing)
        # Whatever fails before dpkg has run may be due to stale lists.
        if not answer.ok and "/usr/bin/dpkg " not in answer.output and self.refresh():
            answer = self._retrying(attempt, doing)
        if "--fix-broken" in answer.output:
            repair = ["install", "--fix-broken", "--no-remove", *flags]
            self._retrying(lambda: self._apt("apt-get", *repair), "repairing packages")
            answer = self._retrying(attempt, doing)
        if not answer.ok:
            raise failure(doing, Answer(answer.status, f"{self.refresh_errors}\n{answer.output}"))

    def remove_added(self) -> None:
        """Leave what other software has come to need. Never purge: that deletes the spool."""
        doing = "removing packages"
        ours = self.record.packages & self._present()
        if not ours:
            return
        self._finish_interrupted_run(doing)
        manual = set(run(["apt-mark", "showmanual"]).output.split())
        # A dependency of ours that someone has since installed by name is theirs now.
        self._check(doing, "apt-mark", "auto", *sorted(ours & manual & self.record.asked))
        others = self._unneeded([]) - ours
        unneeded = self._unneeded([f"APT::NeverAutoRemove::=^{re.escape(n)}$" for n in others])
        self._check(doing, "apt-get", "remove", *sorted(unneeded & ours))

    def _unneeded(self, settings: list[str]) -> set[str]:
        weak = [f"APT::AutoRemove::{kind}Important=false" for kind in ("Recommends", "Suggests")]
        answer = self._apt("apt-get", "--simulate", "autoremove", *options(*weak, *settings))
        if not answer.ok:
            raise failure("removing packages", answer)
        return set(re.findall(r"^Remv ([^\s:]+)", answer.output, re.MULTILINE))

    def _check(self, doing: str, program: str, action: str, *names: str) -> None:
        if names:
            answer = when_unlocked(lambda: self._apt(program, action, *names), doing)
            if not answer.ok:
                raise failure(doing, answer)

    def _finish_interrupted_run(self, doing: str) -> None:
        command = ["dpkg", *KEEP_CONFIGURATION, "--configure", "-a"]
        environment = {**ENVIRONMENT, "PATH": f"{GUARDS}:{PATH}"}
        when_unlocked(lambda: run(command, environment), doing)

    def _known(self) -> list[list[str]]:
        listing = run(["dpkg-query", "-Wf", "${Package}|${db:Status-Status}|${Version}\n"])
        return [line.split("|") for line in listing.output.splitlines() if line.count("|") == 2]

    def _present(self) -> set[str]:
        gone = ("not-installed", "config-files")
        return {name for name, state, _version in self._known() if state not in gone}

    def _noting_additions(self, *arguments: str) -> Answer:
        answer = self._apt("apt-get", *arguments)
        new = re.search(r"NEW packages will be installed:\n((?: .*\n)+)", answer.output)
        if new:
            self.record.add_packages(set(new.group(1).split()) & self._present())
        return answer

    def _apt(self, program: str, *arguments: str) -> Answer:
        """Run one of apt's programs, passing over source files that it cannot parse."""
        command = [program, "-qy"] if program == "apt-get" else [program]
        command += self._patience + options("Acquire::Languages=none", "Dpkg::Use-Pty=0")
        if self._unreadable:
            command += options(f"Dir::Etc::SourceParts={self._readable_sources()}")
        answer = run([*command, *arguments], self._environment)
        unreadable = set(_UNREADABLE_SOURCE.findall(answer.output)) - self._unreadable
        if answer.ok or not unreadable:
            return answer
        say(f"passing over {', '.join(sorted(unreadable))}, which apt cannot read")
        self._unreadable |= unreadable
        return self._apt(program, *arguments)

    def _readable_sources(self) -> Path:
        folder: Path = SCRATCH / "sources"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for path in SOURCES.iterdir():
            if str(path) not in self._unreadable:
                (folder / path.name).symlink_to(path)
        return folder

    def _remove_repository(self, name: str) -> None:
        for path in (SOURCES / f"{name}.list", KEYRINGS / f"{name}.asc", KEYRINGS / f"{name}.gpg"):
            self.record.remove_file(path)

    def _add_repository(self, name: str, url: str, key_url: str) -> None:
        if url.startswith("https:") and "ca-certificates" not in self.installed():
            self.install(["ca-certificates"], None, "installing ca-certificates")
        self._remove_repository(name)
        # apt refuses to work at all when one repository is listed with two keys.
        listed = _file_that_lists(url)
        if listed is None:
            key = _download(key_url)
            key_file = KEYRINGS / (f"{name}.asc" if b"BEGIN PGP" in key else f"{name}.gpg")
            listed = SOURCES / f"{name}.list"
            self.record.write_file(key_file, key)
            line = f"deb [signed-by={key_file}] {url} {self.system.codename} main\n"
            self.record.write_file(listed, line.encode())

        only = options(
            f"Dir::Etc::SourceList={listed}",
            "Dir::Etc::SourceParts=-",
            "APT::Get::List-Cleanup=0",
            "APT::Update::Error-Mode=any",
        )
        doing = f"reading {url}"
        answer = with_retries(lambda: self._apt("apt-get", "update", *only), doing)
        if answer.has_weak_key:
            raise ModuleError(
                "signing_key_weak",
                f"the node's apt finds the signing key of {url} too weak",
                "Ask the repository's owner for a newer key, or install the package by hand.",
                answer.tail,
            )
        if _BAD_SIGNATURE.search(answer.output):
            raise untrusted(url, answer.tail)
        if not answer.ok:
            raise failure(doing, answer)


def _without_scheme(url: str) -> str:
    return url.split(":", 1)[-1].lstrip("/")


def _file_that_lists(url: str) -> Path | None:
    entry = re.compile(rf"^(deb |URIs:).*{re.escape(_without_scheme(url))}/?(\s|$)", re.MULTILINE)
    files = [SOURCES.with_suffix(""), *SOURCES.glob("*.list"), *SOURCES.glob("*.sources")]
    for path in files:
        if path.is_file() and entry.search(path.read_text(encoding="utf-8", errors="replace")):
            return path
    return None


def _download(url: str) -> bytes:
    """apt's own downloader is always there, and knows apt's proxy."""
    with tempfile.TemporaryDirectory() as folder:
        run(["chown", "_apt", folder])
        target = Path(folder, "download")
        fetch(["/usr/lib/apt/apt-helper", "-qq", "download-file", url, str(target)], url)
        return target.read_bytes()
