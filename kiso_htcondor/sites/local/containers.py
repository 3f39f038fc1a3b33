"""Podman containers that boot systemd and sshd, as a fresh machine would."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.sites.local.tools import run

BOOT = ("/boot.sh",)
RUNNING = "running"

_OWNER_LABEL = "kiso-htcondor.sandbox"
_NUMBER_LABEL = "kiso-htcondor.node"
_BOOT_SECONDS = 90
_PODMAN = ("podman", "--runtime=runc")
_LIMITS = ("--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096")


@dataclass(frozen=True)
class Container:
    id: str
    pid: int  # 0 unless it is running
    paused: bool = False

    @property
    def running(self) -> bool:
        return self.pid != 0 and Path(f"/proc/{self.pid}/root").exists()

    @property
    def state(self) -> str:
        return RUNNING if self.running else "paused" if self.paused else "stopped"

    @property
    def accepts_logins(self) -> bool:
        try:
            table = Path(f"/proc/{self.pid}/net/tcp").read_text()
            booting = Path(f"/proc/{self.pid}/root/run/nologin").exists()
        except OSError:
            return False
        sshd_listening = " 00000000:0016 00000000:0000 0A "
        return sshd_listening in table and not booting


class Containers:
    """The containers that carry one owner's label, by node number."""

    def __init__(self, owner: str, busy_lock: Path) -> None:
        self._owner = owner
        self._busy_lock = busy_lock

    def find(self) -> dict[int, Container]:
        ours = f"--filter=label={_OWNER_LABEL}={self._owner}"
        return {
            int(item["Labels"][_NUMBER_LABEL]): Container(
                item["Id"],
                item["Pid"] if item["State"] == "running" else 0,
                paused=item["State"] == "paused",
            )
            for item in json.loads(run(*_PODMAN, "ps", "--all", "--format=json", ours))
        }

    def start(
        self,
        number: int,
        *,
        hostname: str,
        namespace: Path,
        seed: Path,
        image: str,
        command: Sequence[str],
        lifetime: int,
    ) -> None:
        """Start a container, which podman stops after `lifetime` seconds unless that is 0."""
        run(
            *_PODMAN,
            "run",
            "--detach",
            "--pull=never",
            f"--name={self._owner}-node{number}",
            f"--label={_OWNER_LABEL}={self._owner}",
            f"--label={_NUMBER_LABEL}={number}",
            f"--timeout={lifetime}",
            f"--hostname={hostname}",
            f"--network=ns:{namespace}",
            "--no-hosts",
            "--dns=none",
            "--http-proxy=false",
            "--cap-add=SYS_ADMIN,NET_ADMIN,NET_RAW,AUDIT_WRITE",
            "--cgroupns=host",  # boot.sh checks the group before it makes a namespace of it
            *_apparmor_options(),
            "--tmpfs=/run",
            f"--volume={seed}:/run/seed:ro",
            *_LIMITS,
            "--env=_CONDOR_ENABLE_KERNEL_TUNING=false",
            "--stop-signal=SIGRTMIN+3",  # systemd's signal to shut down
            image,
            *command,
            holding=self._busy_lock,
        )

    def wait_for_logins(self, numbers: Iterable[int]) -> None:
        found = self.find()
        deadline = time.monotonic() + _BOOT_SECONDS
        for container in (found[number] for number in numbers):
            while not container.accepts_logins:
                if not container.running or time.monotonic() > deadline:
                    raise StepError(
                        "a local node did not get as far as starting sshd",
                        "Run `kiso-htcondor down --local`, and check that this machine "
                        "has cgroup2 and is not itself a container.",
                        run("sh", "-c", 'podman logs --tail=15 "$0" 2>&1', container.id),
                        code="power_failed",
                    )
                time.sleep(0.05)

    def power_on(self, container: Container) -> None:
        command = "unpause" if container.paused else "start"
        run(*_PODMAN, command, container.id, holding=self._busy_lock)

    def power_off(self, container: Container) -> None:
        if container.paused:
            self.power_on(container)
        run(*_PODMAN, "stop", "--time=30", container.id, holding=self._busy_lock)

    def remove(self, containers: Iterable[Container]) -> None:
        if ids := [container.id for container in containers]:
            run(*_PODMAN, "rm", "--force", "--ignore", "--time=0", *ids)


def derive_image(base: str, script: str, image: str) -> None:
    """One at a time: the container has a fixed name, so the next build clears a killed one's."""
    name, fix = "kiso-htcondor-image", "Check `podman info`, and the free space."
    options = ["--replace", f"--name={name}", "--pull=never", "--network=none", "--no-hosts"]
    options += ["--http-proxy=false", *_LIMITS]
    try:
        run(*_PODMAN, "run", *options, base, "sh", "-ec", script, fix=fix)
        run(*_PODMAN, "commit", "--quiet", name, image, fix=fix)
    finally:
        run(*_PODMAN, "rm", "--force", "--ignore", "--time=0", name)


def _apparmor_options() -> list[str]:
    """Podman's AppArmor profile forbids every mount, and systemd cannot boot without some."""
    switch = Path("/sys/module/apparmor/parameters/enabled")
    enabled = switch.exists() and switch.read_text().startswith("Y")
    return ["--security-opt=apparmor=unconfined"] if enabled else []
