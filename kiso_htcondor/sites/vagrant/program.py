"""Runs Vagrant, for our machines and for Kiso's, keeps a log, and explains its failures."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from kiso_htcondor.base import laptop
from kiso_htcondor.base.errors import StepError
from kiso_htcondor.sites.switch import switch
from kiso_htcondor.sites.vagrant import boxes
from kiso_htcondor.sites.vagrant.layout import Machine

LOG = "vagrant.log"
Report = Callable[[str, str], None]  # hears a machine's name, and what is done to it

_INSTALL = {
    "virtualbox": "VirtualBox (https://www.virtualbox.org/wiki/Downloads)",
    "libvirt": "libvirt and QEMU, with `vagrant plugin install vagrant-libvirt`",
}
_OR_REHEARSE = "Or use containers instead: `kiso-htcondor up --local`."
_NO_PROVIDER = re.compile(
    r"No usable default provider|The provider '\w+' (could not be found|that was requested)"
    r"|Error while connecting to Libvirt|VirtualBox is complaining",
    re.IGNORECASE,
)
_FIXES = {
    r"not within the\s+allowed ranges": (
        "Use a `cidr` within 192.168.56.0/21, or allow yours in /etc/vbox/networks.conf."
    ),
    r"config_extra": "Correct the Ruby in `config_extra` or `config_extra_vm`.",
}
_HEADLINE = re.compile(r"==> (?P<name>[\w-]+): (?P<doing>\S.*\.\.\.)")
# A line of --machine-readable. Plugins and `config_extra` may print others in between.
_STATUS = re.compile(r"(?m)^\d+,([^,]+),(state|provider-name),(\S+)")
_SSH_CONFIG_SECONDS = 120


class Program:
    """Vagrant, run in `folder`. python-vagrant cannot limit the time, nor skip foreign lines."""

    def __init__(self, folder: Path, log: Path, variables: Mapping[str, str] | None = None) -> None:
        if shutil.which("vagrant") is None:
            raise StepError(
                "Vagrant is not installed, or not on PATH",
                "Install Vagrant (https://developer.hashicorp.com/vagrant/install), and either "
                f"{' or '.join(_INSTALL.values())}. {_OR_REHEARSE}",
                code="local_tool_missing",
            )
        self._folder, self._log = folder, log
        self._environment = {**os.environ, "VAGRANT_NO_COLOR": "1", **(variables or {})}

    @classmethod
    def of_layout(cls, state_folder: Path, experiment_folder: Path) -> Program:
        variables = {
            # Paths in `config_extra` are relative to the experiment, which stays untouched.
            "VAGRANT_CWD": str(experiment_folder),
            "VAGRANT_VAGRANTFILE": str(state_folder / "Vagrantfile"),
            "VAGRANT_DOTFILE_PATH": str(state_folder / ".vagrant"),
        }
        return cls(experiment_folder, state_folder.parent / LOG, variables)

    def running(self, machines: Sequence[Machine]) -> set[str]:
        """Return the names of those that run, having checked that the others can be made."""
        said = self._run("status", machines, "--machine-readable")
        status = {(name, key): value for name, key, value in _STATUS.findall(said)}
        for machine in machines:
            # Vagrant falls back on any provider that it finds, for which the box will not exist.
            provider = status[machine.name, "provider-name"]
            chosen = provider in (*machine.backends, os.getenv("VAGRANT_DEFAULT_PROVIDER"))
            if status[machine.name, "state"] == "not_created" and not chosen:
                raise _no_provider([machine], f"Vagrant would use {provider} instead")
        return {machine.name for machine in machines if status[machine.name, "state"] == "running"}

    def boot(self, command: str, machines: Sequence[Machine], report: Report) -> None:
        """Run `vagrant up` or `vagrant reload`."""
        self._run(command, machines, report=report)

    def ssh_settings(self, machines: Sequence[Machine]) -> dict[str, dict[str, str]]:
        return _hosts(self._run("ssh-config", machines))

    def destroy(self, machines: Sequence[Machine]) -> None:
        self._run("destroy", machines, "--force")

    def start(self, name: str, seconds: float) -> dict[str, str]:
        """Return its SSH settings: while it was halted, its port may have gone to another."""
        self._run_within(seconds, "up", name)
        return _hosts(self._run_within(_SSH_CONFIG_SECONDS, "ssh-config", name))[name]

    def halt(self, name: str, seconds: float) -> None:
        self._run_within(seconds, "halt", name)

    def _run_within(self, seconds: float, command: str, name: str) -> str:
        return switch(
            *("vagrant", command, name),
            name=f"`vagrant {command}`",
            fix="Correct what Vagrant reports.",
            seconds=seconds,
            cwd=self._folder,
            env=self._environment,
        )

    def _run(
        self, command: str, machines: Sequence[Machine], *flags: str, report: Report | None = None
    ) -> str:
        """Return its standard output. It has no time limit, since it may download a box."""
        lines = []
        with self._log.open("a", buffering=1, encoding="utf-8") as log:
            log.write(f"\n$ vagrant {command} {' '.join(machine.name for machine in machines)}\n")
            start = self._log.stat().st_size
            with laptop.start(
                *("vagrant", command, *flags, _select(machines)),
                shielded=False,
                cwd=self._folder,
                env=self._environment,
                stdout=subprocess.PIPE,
                stderr=log,
                encoding="utf-8",
                errors="replace",
            ) as process:
                for line in process.stdout or ():
                    lines.append(line)
                    log.write(_readable(line))
                    if report and (headline := _HEADLINE.match(line)):
                        report(headline["name"], headline["doing"].rstrip("."))
        if process.returncode:
            said = self._log.read_bytes()[start:].decode(errors="replace")
            raise self._failure(command, machines, said)
        return "".join(lines)

    def _failure(self, command: str, machines: Sequence[Machine], said: str) -> StepError:
        tail = [line for line in said.splitlines() if line.strip()][-15:]
        evidence = "\n".join([*tail, f"The whole log is {self._log}"])
        if _NO_PROVIDER.search(said):
            return _no_provider(machines, evidence)
        if cause_and_fix := boxes.failure(said):
            return StepError(*cause_and_fix, evidence, code="box_unusable")
        fix = next(
            (fix for pattern, fix in _FIXES.items() if re.search(pattern, said)),
            "Correct what Vagrant reports, then run the same command again.",
        )
        return StepError(f"`vagrant {command}` failed", fix, evidence, code="local_tool_failed")


def _hosts(ssh_config: str) -> dict[str, dict[str, str]]:
    blocks = re.findall(r"(?m)^Host (\S+)\n((?: .*\n?)*)", ssh_config)
    return {
        host: {key: value.strip('"') for key, value in re.findall(r"(?m)^ +(\w+) (.*)", settings)}
        for host, settings in blocks
    }


def _select(machines: Sequence[Machine]) -> str:
    """As a pattern, since Vagrant would take a plain name for the start of any machine's id."""
    return f"/^({'|'.join(machine.name for machine in machines)})$/"


def _readable(line: str) -> str:
    """Of the lines of --machine-readable, only the last error is for people."""
    if error := re.match(r"\d+,[^,]*,error-exit,[^,]*,(.*\n?)", line):
        return error[1].replace("\\n", "\n").replace("%!(VAGRANT_COMMA)", ",")
    return "" if re.match(r"\d+,[^,]*,", line) else line


def _no_provider(machines: Sequence[Machine], evidence: str) -> StepError:
    if forced := os.getenv("VAGRANT_DEFAULT_PROVIDER"):
        backends = [forced]
    else:
        backends = sorted({backend for machine in machines for backend in machine.backends})
    software = " or ".join(_INSTALL.get(backend, backend) for backend in backends)
    return StepError(
        f"Vagrant cannot use {' or '.join(backends)} on this computer",
        f"Install and start {software}, or set `backend` to one that you have. {_OR_REHEARSE}",
        evidence,
        code="local_tool_missing",
    )
