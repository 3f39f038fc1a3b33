"""A sandbox's containers: its hub, and nodes that boot systemd and sshd as fresh machines would."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from kiso_htcondor.sites.local.engine import Engine

RUNNING = "running"
HUB = 0  # its number, among the nodes'

_OWNER_LABEL = "kiso-htcondor.sandbox"
LIMITS = ("--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096")
_HUB_CAPABILITIES = ("NET_ADMIN", "SYS_ADMIN")  # for its routers, each in a namespace
# What root needs to own files and to run programs as other users.
ROOT_CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "SETGID", "SETUID")
_NODE_CAPABILITIES = (
    *ROOT_CAPABILITIES,
    "KILL",  # for HTCondor to stop jobs
    *("NET_BIND_SERVICE", "SYS_CHROOT", "AUDIT_WRITE"),  # for sshd and sudo
    "NET_ADMIN",  # for its card and its firewall
    *("SYS_ADMIN", "SETPCAP"),  # for systemd's mounts, and its services' own limits
)


@dataclass(frozen=True)
class Container:
    id: str
    state: str  # running, paused or stopped

    @property
    def running(self) -> bool:
        return self.state == RUNNING


def only(capabilities: Iterable[str]) -> list[str]:
    return ["--cap-drop=ALL", *(f"--cap-add={name}" for name in capabilities)]


class Containers:
    """The containers that carry one owner's label, by number."""

    def __init__(self, engine: Engine, owner: str, busy_lock: Path) -> None:
        self._engine, self._owner, self._busy_lock = engine, owner, busy_lock

    def name_of(self, number: int) -> str:
        return f"{self._owner}-{f'node{number}' if number else 'hub'}"

    def with_hub(self) -> dict[int, Container]:
        ours, found = f"--filter=label={_OWNER_LABEL}={self._owner}", {}
        for item in self._engine.ask("ps", "--all", "--no-trunc", ours):
            name, state = "".join(item["Names"]), item["State"].lower()
            number = HUB if name.endswith("-hub") else int(name.rpartition("-node")[2])
            state = state if state in (RUNNING, "paused") else "stopped"
            found[number] = Container(item.get("Id") or item["ID"], state)
        return found

    def find(self) -> dict[int, Container]:
        return {number: each for number, each in self.with_hub().items() if number != HUB}

    def start_hub(self, image: str, options: Sequence[str]) -> None:
        own = ["--network=none", "--sysctl=net.ipv4.ip_forward=1", "--stop-signal=SIGKILL"]
        self._start(HUB, *only(_HUB_CAPABILITIES), *own, *options, image, "sleep", "infinity")

    def start_node(self, number: int, options: Sequence[str], image: str, *command: str) -> None:
        self._start(
            number,
            *only(_NODE_CAPABILITIES),
            "--cgroupns=host",  # boot.sh checks the group before it makes a namespace of it
            "--env=_CONDOR_ENABLE_KERNEL_TUNING=false",
            "--stop-signal=37",  # SIGRTMIN+3, by which systemd shuts down; macOS has no such name
            *options,
            image,
            *command,
        )

    def _start(self, number: int, *words: str) -> None:
        identity = f"--name={self.name_of(number)}", f"--label={_OWNER_LABEL}={self._owner}"
        options = ["--detach", "--pull=never", "--tmpfs=/run:exec,mode=755", *LIMITS]
        self._change("run", *identity, *options, *self._engine.facts.run_options, *words)

    def last_words(self, container: Container) -> str:
        said = self._engine.run("logs", "--tail=15", container.id, check=False)
        return said.stdout + said.stderr

    def power_on(self, container: Container) -> None:
        self._change("unpause" if container.state == "paused" else "start", container.id)

    def power_off(self, container: Container) -> None:
        if container.state == "paused":
            self.power_on(container)
        self._change("stop", "-t", "30", container.id)

    def remove(self, containers: Iterable[Container]) -> None:
        if ids := [container.id for container in containers]:
            at_once = ["--ignore", "--time=0"] if self._engine.is_podman else []
            self._engine.run("rm", "--force", *at_once, *ids)

    def _change(self, *words: str) -> None:
        self._engine.run(*words, holding=self._busy_lock)
