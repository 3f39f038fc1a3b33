"""A set of local nodes with their hub and their key, which is removed as a whole."""

from __future__ import annotations

import shlex
import shutil
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kiso_htcondor.base import laptop
from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.file_lock import locked
from kiso_htcondor.base.files import atomic_write
from kiso_htcondor.model.login import SshLogin
from kiso_htcondor.sites.local import network
from kiso_htcondor.sites.local.containers import HUB, Container, Containers
from kiso_htcondor.sites.local.engine import Engine, choose_engine
from kiso_htcondor.sites.local.image import BOOT, USER
from kiso_htcondor.sites.local.network import Zone
from kiso_htcondor.sites.local.sizes import memory_for_a_node

LAYOUT_FILE, _KEY = "layout.json", "id_ed25519"
_COPIES = "/var/lib/rehearsal"  # in the hub
_STARTING_AT_ONCE = 8
_BOOT_SECONDS, _ROUND_SECONDS = 90, 5


@dataclass(frozen=True)
class Host:
    number: int  # unique in the sandbox, from 1
    hostname: str
    zone: Zone
    address: str


class Sandbox:
    """Every container carries the sandbox's name from the moment that it exists.

    So `destroy` needs no record, and works however the making of them ended.
    """

    def __init__(self, identity: str, folder: Path) -> None:
        self.name, self.folder, self.key = f"kiso-htcondor-{identity}", folder, folder / _KEY
        self._busy_lock, self._engine_note = folder / "busy.lock", folder / "engine"

    @cached_property
    def engine(self) -> Engine:
        noted = self._engine_note.read_text().strip() if self._engine_note.exists() else None
        return choose_engine(noted, lambda engine: bool(self._in(engine).with_hub()))

    @cached_property
    def containers(self) -> Containers:
        return self._in(self.engine)

    def _in(self, engine: Engine) -> Containers:
        return Containers(engine, self.name, self._busy_lock)

    def start_hub(self, image: str | None, options: Sequence[str] = ()) -> None:
        """Unless it runs. It needs an `image` if it does not exist."""
        found = self.containers.with_hub()
        if HUB in found and found[HUB].running:
            return
        if HUB in found:
            for number, node in found.items():  # their cables have gone with its last start
                if number != HUB and node.state != "stopped" and found[HUB].state == "stopped":
                    self.containers.power_off(node)
            self.containers.power_on(found[HUB])
            return
        if not image:
            fix = "Run `kiso-htcondor down --force`, and then `up`."
            raise StepError("the rehearsal's hub has been removed", fix, code="machine_missing")
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._note_engine()
        if not self._public_key.exists():
            self.key.unlink(missing_ok=True)
            laptop.run("ssh-keygen", "-qted25519", "-N", "", "-C", "", "-f", self.key, timeout=60)
        self.containers.start_hub(image, options)

    def connect(self, zones: Collection[Zone], layout: str = "") -> None:
        """Make the hub's network match the zones, and give it copies of the layout and the key."""
        files = {path.name: path.read_text() for path in (self.key, self._public_key)}
        copies = (
            f"printf %s {shlex.quote(text)} >{_COPIES}/{name}\n"
            for name, text in (files | {LAYOUT_FILE: layout}).items()
        )
        self.in_hub(f"{network.script(zones)}umask 077; mkdir -p {_COPIES}\n{''.join(copies)}")

    def recover(self) -> None:
        """From the hub's copies, for a laptop that has lost its own, or for another user of it."""
        if not (hub := self.containers.with_hub().get(HUB)):
            return
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._note_engine()
        for name in (_KEY, self._public_key.name, LAYOUT_FILE):  # a stopped hub has them too
            self.engine.run(
                "cp", f"{hub.id}:{_COPIES}/{name}", str(self.folder / name), check=False
            )

    def in_hub(self, script: str) -> str:
        hub = self.containers.name_of(HUB)
        return self.engine.run("exec", "--interactive", hub, "sh", "-e", stdin=script).stdout

    def start(self, hosts: Sequence[Host], image: str) -> None:
        """Power on fresh nodes. Each waits for its zone, and no other may have its number."""
        with ThreadPoolExecutor(_STARTING_AT_ONCE) as threads:
            list(threads.map(lambda host: self._start(host, image), hosts))

    def _start(self, host: Host, image: str) -> None:
        facts, megabytes = self.engine.facts, memory_for_a_node(self.engine)
        options = [f"--network=container:{self.containers.name_of(HUB)}", *self.identity_of(host)]
        cable = network.cable(host.number, host.zone, host.address)
        options += [f"--env=NODE_{name}={value}" for name, value in cable.items()]
        options += [f"--memory={megabytes}m"] * facts.limits_memory
        options += [f"--memory-swap={megabytes}m"] * (facts.limits_memory and facts.limits_swap)
        self.containers.start_node(host.number, options, image, BOOT)

    def identity_of(self, host: Host) -> list[str]:
        key = self._public_key.read_text().strip()
        return [f"--env=NODE_NAME={host.hostname}", f"--env=NODE_KEY={key}"]

    def wait_for_logins(self, hosts: Iterable[Host]) -> None:
        waiting, deadline = {host.number: host for host in hosts}, time.monotonic() + _BOOT_SECONDS
        while waiting:
            places = {number: (host.zone, host.address) for number, host in waiting.items()}
            for number in self.in_hub(network.await_sshd(places, _ROUND_SECONDS)).split():
                del waiting[int(number)]
            if waiting:
                self._check_booting(waiting, is_late=time.monotonic() > deadline)

    def _check_booting(self, hosts: Mapping[int, Host], *, is_late: bool) -> None:
        found = self.containers.find()
        for number, host in hosts.items():
            if is_late or not (number in found and found[number].running):
                raise StepError(
                    f"the container of {host.hostname} did not get as far as starting sshd",
                    f"Run `kiso-htcondor down --local`, and check that {self.engine.name} has "
                    "cgroup2 and is not itself in a container.",
                    self.containers.last_words(found[number]) if number in found else "",
                    code="power_failed",
                )

    def login(self, address: str, container: Container) -> SshLogin:
        """The engine vouches for the way there, so a new container's host key is taken as it is."""
        return SshLogin(
            address,
            user=USER,
            key=str(self.key),
            proxy_command=self._proxy_command(container),
            known_hosts=str(self.folder / "known_hosts"),
            host_key_alias=container.id[:12],
            use_ssh_config=False,
        )

    def _proxy_command(self, container: Container) -> str:
        return f"{self._exec_in(self.containers.name_of(HUB))} {network.RELAY}"

    def _exec_in(self, container: str) -> str:
        return shlex.join([self.engine.program, "exec", "-i", container]).replace("%", "%%")

    def remove(self, numbers: Collection[int]) -> None:
        found = self.containers.find() if numbers else {}
        self.containers.remove(found[number] for number in numbers if number in found)

    def settle(self) -> None:
        """Wait for the commands that an interrupted run left going."""
        with locked(self._busy_lock):
            pass

    def destroy(self) -> None:
        self.settle()
        found = self.containers.with_hub()
        hub = found.pop(HUB, None)
        self.containers.remove(found.values())
        self.containers.remove([hub] if hub else [])
        shutil.rmtree(self.folder)

    def _note_engine(self) -> None:
        with atomic_write(self._engine_note) as file:
            file.write(f"{self.engine.name}\n")

    @property
    def _public_key(self) -> Path:
        return self.key.with_suffix(".pub")
