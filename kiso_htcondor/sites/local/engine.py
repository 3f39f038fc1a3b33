"""Docker or Podman, through its command line. It may be in a virtual machine, or far away."""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from kiso_htcondor.base import laptop
from kiso_htcondor.base.errors import InputError, Place, Problem, StepError
from kiso_htcondor.base.file_lock import locked

ENGINE_VARIABLE = "KISO_HTCONDOR_ENGINE"
_ENGINES = ("podman", "docker")
_ANSWER_SECONDS = 30
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
# The shell holds the lock, as its standard input. The engine's helpers must not inherit it.
_HOLDING = 'exec 9<&0 </dev/null; "$@" 9<&-; exit'


@dataclass(frozen=True)
class EngineFacts:
    architecture: str
    memory_mb: int
    run_options: tuple[str, ...]  # that any container of ours needs there
    limits_memory: bool
    limits_swap: bool
    lack: Problem | None = None  # for which it cannot boot a node


class Engine:
    def __init__(self, name: str) -> None:
        self.name, self.is_podman = name, name == "podman"
        self.program = shutil.which(name) or name

    def run(
        self,
        *words: str,
        stdin: str = "",
        holding: Path | None = None,
        check: bool = True,
        fix: str = "Run `kiso-htcondor down --local`, then try again.",
    ) -> subprocess.CompletedProcess[str]:
        """With `holding`, it finishes even if we are killed, and shares that lock until then.

        So whoever cleans up can wait for it, and finds nothing half made.
        """
        options: dict[str, Any] = {"name": f"{self.name} {words[0]}", "timeout": None, "fix": fix}
        options |= {"env": _environment(), "check": check}
        if not holding:
            return laptop.run(self.program, *words, stdin=stdin, **options)
        with locked(holding, fcntl.LOCK_SH) as lock:
            guarded = ["/bin/sh", "-c", _HOLDING, "sh", self.program, *words]
            return laptop.run(*guarded, stdin=lock.fileno(), shielded=True, **options)

    def ask(self, *words: str) -> list[Any]:
        """Return the objects that it lists. Raises InputError if it cannot be used."""
        command = [self.program, *words, "--format={{json .}}"]
        try:
            answer = laptop.run(*command, timeout=_ANSWER_SECONDS, env=_environment(), check=False)
        except StepError as error:
            raise self._unusable(error.cause) from error
        if answer.returncode:
            raise self._unusable(answer.stderr)
        lines = [answer.stdout] if self.is_podman else answer.stdout.splitlines()
        try:
            documents = [json.loads(line) for line in lines if line.strip()]
        except ValueError as error:
            raise self._unusable(f"its answer cannot be read: {answer.stdout[:200]}") from error
        return [each for one in documents for each in (one if isinstance(one, list) else [one])]

    @cached_property
    def facts(self) -> EngineFacts:
        [info] = self.ask("info")
        return _of_podman(info["host"]) if self.is_podman else _of_docker(info)

    def _unusable(self, said: str) -> InputError:
        said, name = said.strip().rpartition("\n")[2][:300], self.name.capitalize()
        if not shutil.which(self.program):
            return InputError([_problem(f"`{self.name}` is not installed", _install_advice())])
        if "permission denied" in said.lower():
            fix = "Run `sudo usermod -aG docker $USER`, and log in again."
            fix = "Ask for the right to its socket, or use sudo." if self.is_podman else fix
            return InputError([_problem(f"you have no right to use {name}: {said}", fix)])
        on_mac = "Run `podman machine start`." if self.is_podman else _START_ON_MAC
        on_linux = "See `podman info`." if self.is_podman else "Run `sudo systemctl start docker`."
        fix = on_mac if sys.platform == "darwin" else on_linux
        return InputError([_problem(f"{name} is not running, or does not answer: {said}", fix)])


_START_ON_MAC = "Start Docker Desktop, or run `colima start`."


def choose_engine(noted: str | None, holds_rehearsal: Callable[[Engine], bool]) -> Engine:
    """`noted` is the one that held the rehearsal when this computer last changed it."""
    named = os.environ.get(ENGINE_VARIABLE, "").strip().lower()
    if named and named not in _ENGINES:
        fix = f"Set it to {' or '.join(_ENGINES)}, or unset it."
        raise InputError([Problem(Place(ENGINE_VARIABLE), f"{named!r} is no engine", fix)])
    if named or noted:
        return Engine(named or str(noted))
    installed = [Engine(name) for name in _ENGINES if shutil.which(name)]
    if not installed:
        raise InputError([_problem("a rehearsal needs Docker or Podman", _install_advice())])
    working, problems = [], []
    for engine in installed:
        try:
            if holds_rehearsal(engine):
                return engine
            working.append(engine)
        except InputError as error:
            problems += error.problems
    for engine in working:
        if len(installed) == 1 or not engine.facts.lack:
            return engine
        problems.append(engine.facts.lack)
    raise InputError(problems)


def _of_podman(host: dict[str, Any]) -> EngineFacts:
    security, is_v1, lack = host["security"], host["cgroupVersion"] != "v2", None
    options = ["--http-proxy=false"]
    options += _unconfined(security.get("apparmorEnabled"), security.get("selinuxEnabled"))
    if is_v1 and host["ociRuntime"]["name"] == "crun" and not host.get("serviceIsRemote"):
        options += ["--runtime=runc"] if shutil.which("runc") else []  # crun refuses mixed cgroups
    if is_v1 and security["rootless"]:
        lack = _without_cgroups("Podman")
    limits = "memory" in (host.get("cgroupControllers") or ())
    megabytes = host["memTotal"] >> 20
    return EngineFacts(host["arch"], megabytes, tuple(options), limits, limits and not is_v1, lack)


def _of_docker(info: dict[str, Any]) -> EngineFacts:
    security, lack = " ".join(info.get("SecurityOptions") or ()), None
    if "rootless" in security and info.get("CgroupVersion") != "2":
        lack = _without_cgroups("Docker")
    if info.get("OSType") != "linux":
        lack = _problem("Docker runs Windows containers", "Switch it to Linux containers.")
    return EngineFacts(
        _ARCHITECTURES.get(info["Architecture"], info["Architecture"]),
        info["MemTotal"] >> 20,
        tuple(_unconfined("apparmor" in security, "selinux" in security)),
        bool(info.get("MemoryLimit")),
        bool(info.get("SwapLimit")),
        lack,
    )


def _unconfined(apparmor: object, selinux: object) -> list[str]:
    """Both forbid the mounts without which systemd cannot boot."""
    options = {"apparmor=unconfined": apparmor, "label=disable": selinux}
    return [f"--security-opt={option}" for option, is_on in options.items() if is_on]


def _without_cgroups(name: str) -> Problem:
    message = f"{name} runs without root on cgroup v1, where no container can boot systemd"
    return _problem(message, "Run the command again with sudo, or boot with cgroup v2.")


def _install_advice() -> str:
    if sys.platform == "darwin":
        return "Install Docker Desktop, or run `brew install colima docker && colima start`."
    return "Install one, as with `sudo apt-get install podman`."


def _problem(message: str, fix: str) -> Problem:
    return Problem(Place("--local"), message, fix)


def _environment() -> dict[str, str]:
    """`su` leaves the sbin folders out, and a foreign platform would be emulated."""
    kept = {name: value for name, value in os.environ.items() if name != "DOCKER_DEFAULT_PLATFORM"}
    return kept | {"PATH": os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])}
