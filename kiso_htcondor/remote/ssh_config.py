"""What OpenSSH would do for a login. Asking `ssh -G` gets Include, Match and tokens right."""

from __future__ import annotations

import os
import pwd
import shlex
import shutil
import subprocess
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from kiso_htcondor.errors import StepError
from kiso_htcondor.login import SshLogin


@dataclass(frozen=True)
class Route:
    host: str
    port: int
    user: str
    keys: tuple[str, ...]
    agent_socket: str | None
    identities_only: bool
    known_hosts: tuple[str, ...]  # new host keys go to the first
    host_key_name: str
    proxy_command: str | None
    jump: SshLogin | None


def openssh_program(name: str) -> str:
    path = shutil.which(name) or shutil.which(name, path=os.defpath)
    if path is None:
        raise StepError(
            f"`{name}` is not installed on this machine",
            "Install OpenSSH's client: `sudo apt-get install openssh-client`.",
        )
    return path


def ssh_arguments(login: SshLogin) -> list[str]:
    """Return `ssh` and its options for this login, less the jump host."""
    arguments = [openssh_program("ssh"), *_config_option(login)]
    if login.user:
        arguments += ["-l", login.user]
    if login.port:
        arguments += ["-p", str(login.port)]
    if login.key:
        arguments += ["-o", f"IdentityFile={_quoted(login.key)}", "-o", "IdentitiesOnly=yes"]
    if login.known_hosts:
        arguments += ["-o", f"UserKnownHostsFile={_quoted(login.known_hosts)}"]
    if login.host_key_alias:
        arguments += ["-o", f"HostKeyAlias={login.host_key_alias}"]
    if login.proxy_command:
        arguments += ["-o", f"ProxyCommand={login.proxy_command}"]
    return arguments


def interactive_command(login: SshLogin, *, may_prompt: bool) -> list[str]:
    """Return the command that opens a shell, by the route that the engine takes."""
    command = [
        *_hop_arguments(login),
        *["-o", "BatchMode=yes"] * (not may_prompt),
        "--",
        login.host,
    ]
    if login.network_namespace:
        return ["nsenter", f"--net={login.network_namespace}", *command]
    return command


def resolve(login: SshLogin) -> Route:
    answer = subprocess.run(
        [*ssh_arguments(login), "-G", "--", login.host],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        check=False,
    )
    if answer.returncode:
        raise StepError("ssh rejects its configuration", "Correct ~/.ssh/config.", answer.stderr)
    options: defaultdict[str, list[str]] = defaultdict(list)
    for line in answer.stdout.splitlines():
        name, _, value = line.partition(" ")
        options[name].append(value)
    one = {name: values[0] for name, values in options.items()}
    host, port, user = one["hostname"], int(one["port"]), one["user"]

    def expand(text: str) -> str:
        tokens = {"%h": host, "%p": str(port), "%r": user, "%n": login.host, "%d": str(Path.home())}
        parts = text.split("%%")
        for token, value in tokens.items():
            parts = [part.replace(token, value) for part in parts]
        return "%".join(parts)

    def path(text: str) -> str:
        # ssh expands ~ from the password database, where everything else here follows $HOME.
        account_ssh = f"{pwd.getpwuid(os.getuid()).pw_dir}/.ssh/"
        if text.startswith(account_ssh):
            text = "~/.ssh/" + text.removeprefix(account_ssh)
        return os.path.expanduser(expand(text))  # noqa: PTH111 (Path raises for an unknown user)

    hops = login.gateway or one.get("proxyjump")
    known_hosts = [login.known_hosts] if login.known_hosts else one["userknownhostsfile"].split()
    agent = one.get("identityagent", "SSH_AUTH_SOCK")
    return Route(
        host=host,
        port=port,
        user=user,
        keys=(login.key,) if login.key else tuple(map(path, options["identityfile"])),
        agent_socket=os.environ.get(agent.lstrip("$")) if "/" not in agent else path(agent),
        identities_only=one.get("identitiesonly") == "yes",
        known_hosts=(*map(path, known_hosts), *one["globalknownhostsfile"].split()),
        host_key_name=one.get("hostkeyalias") or (host if port == 22 else f"[{host}]:{port}"),
        proxy_command=expand(one["proxycommand"]) if "proxycommand" in one and not hops else None,
        jump=_last_hop(hops, login) if hops else None,
    )


def _last_hop(hops: str, behind: SshLogin) -> SshLogin:
    earlier, _, last = hops.rpartition(",")
    parts = urlsplit("ssh://" + last.removeprefix("ssh://"))
    return replace(
        behind,
        host=parts.hostname or last,
        user=parts.username,
        port=parts.port,
        gateway=earlier or None,
        key=None,
        also_offer=behind.key or behind.also_offer,
        proxy_command=None,
        host_key_alias=None,
    )


def _hop_arguments(login: SshLogin) -> list[str]:
    arguments = [*ssh_arguments(login), "-o", "StrictHostKeyChecking=accept-new"]
    route = resolve(login)
    arguments += ["-o", "UserKnownHostsFile=" + " ".join(map(_quoted, route.known_hosts))]
    for key in (*route.keys, login.also_offer):
        if key and Path(key).exists():
            arguments += ["-o", f"IdentityFile={_quoted(key)}"]
    if route.jump:
        # `ssh -J` would not pass the key or the known hosts on to the hop.
        hop = [*_hop_arguments(route.jump), "-W", f"[{route.host}]:{route.port}", route.jump.host]
        arguments += ["-o", "ProxyCommand=" + shlex.join(hop).replace("%", "%%")]
    return arguments


def _config_option(login: SshLogin) -> list[str]:
    if not login.use_ssh_config:
        return ["-F", os.devnull]
    if str(Path.home()) == pwd.getpwuid(os.getuid()).pw_dir:
        return []
    config = Path.home() / ".ssh/config"
    return ["-F", str(config) if config.exists() else os.devnull]


def _quoted(path: str) -> str:
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
