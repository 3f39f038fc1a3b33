"""Machines on this computer, made by Vagrant."""

from __future__ import annotations

import shlex
import shutil
import socket
import threading
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from kiso_htcondor.base.errors import PoolError, StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.model.experiment import Experiment, Node
from kiso_htcondor.model.login import Login, SshLogin
from kiso_htcondor.remote.channel import Result
from kiso_htcondor.remote.connect import for_each, host_at
from kiso_htcondor.remote.ssh_config import resolve
from kiso_htcondor.sites.base import Provider
from kiso_htcondor.sites.vagrant.layout import Layout, Machine
from kiso_htcondor.sites.vagrant.program import Program

_recording = threading.Lock()

# Lets the keys of the box's own user, $1, log in as $2.
_ADMIT_USER = """
set -e
home() { getent passwd "$1" | cut -d: -f6; }
id -- "$2" >/dev/null
ssh="$(home "$2")/.ssh"
mkdir -p "$ssh"
touch "$ssh/authorized_keys"
missing=$(grep -vxFf "$ssh/authorized_keys" "$(home "$1")/.ssh/authorized_keys" || true)
[ -z "$missing" ] || printf '\\n%s\\n' "$missing" >>"$ssh/authorized_keys"
chown -R -- "$2:" "$ssh"
chmod go-rwx "$ssh" "$ssh/authorized_keys"
! command -v restorecon >/dev/null || restorecon -R "$ssh"
"""


class VagrantMachines(Provider):
    disposable = True

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self._experiment)

    def find(self) -> list[Node]:
        return [self._located(node) for node in self._layout.nodes]

    def create(self, progress: Progress) -> list[Node]:
        for node in self._layout.follow_file():
            progress.warn(
                f"{node.name} exists already, so its new size or Vagrant settings "
                "take effect when it next boots"
            )
        for name, box in self._layout.kept_boxes().items():
            progress.note(f"{name} keeps the box that it was made from, {box}")
        answers = for_each(self._due_to_run(), self._is_ready)
        if silent := [node for node, answer in answers if not answer]:
            self._start(silent, progress)
        return self.find()

    def start(self, node: Node, seconds: float) -> Node:
        if not (machine := self._layout.machines.get(node.id)):
            raise StepError(
                "the machine does not exist", "Run `kiso-htcondor up`.", code="machine_missing"
            )
        settings = self._program().start(machine.name, seconds)
        with _recording:  # others are being started, each with its own copy of the record
            self._layout = Layout(self._experiment)
            self._record_login(self._layout.machines[node.id], node, settings)
            return self._located(node)

    def stop(self, node: Node, seconds: float) -> None:
        if machine := self._layout.machines.get(node.id):
            self._program().halt(machine.name, seconds)

    def unwanted(self) -> dict[str, str]:
        self._layout.refuse_to_guess()
        return {m.node_id: m.node_id for m in self._unwanted() if self._layout.instance(m)}

    def unwanted_logins(self) -> dict[str, Login]:
        made = filter(self._layout.instance, self._unwanted())
        return {machine.node_id: machine.login for machine in made if machine.login}

    def remove(self, node_ids: Collection[str], progress: Progress) -> None:
        """Also forget the unwanted machines that were never made."""
        ids = {*node_ids, *(m.node_id for m in self._unwanted() if not self._layout.instance(m))}
        machines = [each for each in self._layout.machines.values() if each.node_id in ids]
        if created := [machine for machine in machines if self._layout.instance(machine)]:
            progress.note(f"destroying {', '.join(machine.name for machine in created)}")
            self._program().destroy(created)
        for machine in machines:
            del self._layout.machines[machine.node_id]
        if machines:
            self._layout.save()

    def destroy(self, progress: Progress) -> None:
        machines = self._layout.machines
        self.remove(machines.keys() - self._listed_as_ssh, progress)
        if not machines and self._layout.folder.exists():
            shutil.rmtree(self._layout.folder)

    def _unwanted(self) -> list[Machine]:
        return [m for m in self._layout.unwanted() if m.node_id not in self._listed_as_ssh]

    @cached_property
    def _listed_as_ssh(self) -> set[str]:
        """Return the node ids of the machines that have moved to an `ssh` site of the file."""
        left = self._layout.unwanted()
        logins = [node.login for node in self._experiment.nodes if node.testbed == "ssh" and left]
        routes = [resolve(login) for login in logins if isinstance(login, SshLogin)]
        ends = {(route.host.replace("localhost", "127.0.0.1"), route.port) for route in routes}
        return {
            machine.node_id
            for machine in left
            if (machine.login and (machine.login.host, machine.login.port) in ends)
            or any((address, 22) in ends for address in machine.addresses)
        }

    def _program(self) -> Program:
        return Program.of_layout(self._layout.folder, self._experiment.path.parent)

    def _due_to_run(self) -> Iterator[Node]:
        """Leave out what --pool has not chosen, and what `autoscale` may have halted."""
        members = {member.node.id for member in self._experiment.members}
        scaled = {member.node.id for member in self._experiment.members if member.may_sleep}
        for declared, node in zip(self._layout.declared, self.find(), strict=True):
            has_booted = node.login and not self._layout.machines[node.id].booting
            chosen = self._experiment.chosen is None or declared.id in members
            if chosen and not (has_booted and declared.id in scaled):
                yield node

    def _is_ready(self, node: Node) -> bool:
        """Ask the machine rather than Vagrant, which takes seconds to say anything."""
        login = node.login
        if not isinstance(login, SshLogin) or self._layout.machines[node.id].has_new_user:
            return False
        try:
            if not login.proxy_command:
                socket.create_connection((login.host, login.port or 22), timeout=2).close()
            return _run(login, "true").status == 0
        except (OSError, StepError):
            return False

    def _located(self, node: Node) -> Node:
        machine = self._layout.machines.get(node.id)
        if not machine or not machine.login or machine.instance != self._layout.instance(machine):
            return node
        return replace(node, address=machine.addresses[0], login=machine.login)

    def _start(self, nodes: Sequence[Node], progress: Progress) -> None:
        program = self._program()
        machines = [self._layout.machines[node.id] for node in nodes]
        shown = {machine.name: node.name for machine, node in zip(machines, nodes, strict=True)}
        progress.note(f"asking Vagrant for {', '.join(shown.values())}")
        running = program.running(machines)
        # A boot that was cut short may have left a machine running without its network.
        half_booted = [item for item in machines if item.name in running and item.booting]
        stopped = [item for item in machines if item.name not in running]
        for command, group in (("reload", half_booted), ("up", stopped)):
            if group:
                self._mark(group, booting=True)
                program.boot(
                    command, group, lambda name, doing: progress.step(shown.get(name, name), doing)
                )
                self._mark(group, booting=False)
        ssh_settings = program.ssh_settings(machines)
        for machine, node in zip(machines, nodes, strict=True):
            self._record_login(machine, node, ssh_settings[machine.name])

    def _mark(self, machines: Sequence[Machine], *, booting: bool) -> None:
        for machine in machines:
            machine.booting = booting
        self._layout.save()

    def _record_login(self, machine: Machine, node: Node, ssh: dict[str, str]) -> None:
        known_hosts = self._layout.folder / f"{machine.name}.known_hosts"
        instance = self._layout.instance(machine)
        if instance != machine.instance:
            known_hosts.unlink(missing_ok=True)
        login = SshLogin(
            host=ssh["HostName"],
            user=ssh["User"],
            port=int(ssh["Port"]),
            key=ssh.get("IdentityFile"),
            proxy_command=ssh.get("ProxyCommand"),
            known_hosts=str(known_hosts),
            host_key_alias=machine.name,
            use_ssh_config=False,
        )
        if machine.user not in (None, login.user):
            _admit(node, login, str(machine.user))
            login = replace(login, user=machine.user)
        machine.instance, machine.login, machine.has_new_user = instance, login, False
        self._layout.save()


def _run(login: SshLogin, command: str) -> Result:
    with host_at(login) as host:
        return host.run(command, timeout=20)


def _admit(node: Node, login: SshLogin, user: str) -> None:
    try:
        result = _run(login, shlex.join(["sh", "-c", _ADMIT_USER, "sh", str(login.user), user]))
    except StepError as error:
        raise PoolError([error.about(node)]) from error
    if result.status:
        cause = f"cannot log in as {user}, the file's `user`"
        fix = f"Set `user` to an account that the box has, such as {login.user}."
        raise PoolError([node.finding(cause, fix, result.complaint, code="login_failed")])
