"""The `ssh` command for a login. OpenSSH reads the user's files itself; we only add to them."""

from __future__ import annotations

import os
import pwd
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from kiso_htcondor.base import laptop
from kiso_htcondor.base.errors import StepError
from kiso_htcondor.model.login import SshLogin

_HOP = re.compile(r"(?:ssh://)?(?:(?P<user>.*)@)?\[?(?P<host>.*?)\]?(?::(?P<port>\d+))?")
_MOST_HOPS = 8

login_failed = partial(StepError, code="login_failed")


@dataclass(frozen=True)
class Route:
    login: SshLogin
    ssh: tuple[str, ...]  # the program and its options, less the jump host and the destination
    host: str
    port: int
    user: str
    keys: tuple[str, ...]
    host_key_name: str
    jump: SshLogin | None
    has_proxy_command: bool

    def command(self, *options: str) -> list[str]:
        return [*self.ssh, *options, "--", self.login.host]

    def through(self, hop_command: Iterable[str]) -> list[str]:
        """Return the option that reaches this host by an `ssh` command for its jump host."""
        *options, _, hop = hop_command
        words = [*options, "-W", f"[{self.host}]:{self.port}", "--", hop]
        return as_options(ProxyCommand=shlex.join(words).replace("%", "%%"))


def as_options(**settings: object) -> list[str]:
    return [f"-o{name}={value}" for name, value in settings.items()]


def resolve(login: SshLogin, depth: int = 0) -> Route:
    if depth > _MOST_HOPS:
        raise login_failed(
            f"the jump host {login.host} is reached through itself",
            f"Put `ProxyJump none` under `Host {login.host}`, at the top of ~/.ssh/config.",
        )
    ssh = ["ssh", *_given_options(login)]
    answer = laptop.run(*ssh, "-G", "--", login.host, timeout=30, check=False)
    if answer.returncode:
        raise login_failed("ssh rejects its configuration", "Correct ~/.ssh/config.", answer.stderr)
    settings = [line.partition(" ") for line in answer.stdout.splitlines()]
    one = {name: value for name, _, value in reversed(settings)}  # the first of each
    host, port = one["hostname"], int(one["port"])

    keys = [key for key in (login.key, login.also_offer) if key]
    keys += [_at_home(value) for name, _, value in settings if name == "identityfile"]
    # Naming one key makes ssh drop its defaults, so all are named.
    ssh += [f"-oIdentityFile={_quoted(key)}" for key in keys if os.path.isfile(key)]  # noqa: PTH113
    if _home_is_moved() and not login.known_hosts:
        files = map(_at_home, one["userknownhostsfile"].split())
        ssh += as_options(UserKnownHostsFile=" ".join(map(_quoted, files)))
    if one["stricthostkeychecking"] == "ask":
        ssh += as_options(StrictHostKeyChecking="accept-new")
    if one.get("forkafterauthentication") == "yes":  # unknown before OpenSSH 8.7
        ssh += as_options(ForkAfterAuthentication="no")
    hops = login.gateway or one.get("proxyjump")
    return Route(
        login=login,
        ssh=tuple(ssh),
        host=host,
        port=port,
        user=one["user"],
        keys=tuple(dict.fromkeys(keys)),
        host_key_name=one.get("hostkeyalias") or (host if port == 22 else f"[{host}]:{port}"),
        jump=_last_hop(hops, login) if hops else None,
        has_proxy_command="proxycommand" in one and not hops,
    )


def jump_hosts(login: SshLogin) -> Iterator[SshLogin]:
    """Yield those that its `gateway` names, the last first."""
    while login.gateway:
        yield (login := _last_hop(login.gateway, login))


def interactive_command(login: SshLogin, *, may_prompt: bool) -> list[str]:
    """Return the command that opens a shell, by the route that the engine takes."""
    batch = [] if may_prompt else as_options(BatchMode="yes")

    def command(login: SshLogin, depth: int) -> list[str]:
        route = resolve(login, depth)
        # `ssh -J` would not pass the key or the known hosts on to the hop.
        proxy = route.through(command(route.jump, depth + 1)) if route.jump else []
        return route.command(*batch, *proxy)

    return command(login, 0)


def _given_options(login: SshLogin) -> list[str]:
    options = []
    config = Path.home() / ".ssh/config"
    if not login.use_ssh_config:
        options += ["-F", os.devnull]
    elif _home_is_moved():
        options += ["-F", str(config) if config.exists() else os.devnull]
    if login.user:
        options += ["-l", login.user]
    if login.port:
        options += ["-p", str(login.port)]
    if login.key:
        options += as_options(IdentityFile=_quoted(login.key), IdentitiesOnly="yes")
    if login.known_hosts:  # a machine made for this experiment, whose key nobody can know yet
        options += as_options(
            UserKnownHostsFile=_quoted(login.known_hosts), StrictHostKeyChecking="accept-new"
        )
    if login.host_key_alias:
        options += as_options(HostKeyAlias=login.host_key_alias, CheckHostIP="no")
    if login.proxy_command and not login.gateway:
        options += as_options(ProxyCommand=login.proxy_command)
    return options


def _last_hop(hops: str, behind: SshLogin) -> SshLogin:
    earlier, _, last = hops.rpartition(",")
    hop = _HOP.fullmatch(last)
    assert hop  # every part of the pattern is optional
    return replace(
        behind,
        host=hop["host"],
        user=hop["user"],
        port=int(hop["port"]) if hop["port"] else None,
        gateway=earlier or None,
        key=None,
        also_offer=behind.key or behind.also_offer,
        proxy_command=None,
        host_key_alias=None,
    )


def _home_is_moved() -> bool:
    """ssh takes ~ from the password database, where everything else here follows $HOME."""
    return str(Path.home()) != pwd.getpwuid(os.getuid()).pw_dir


def _at_home(path: str) -> str:
    account_ssh = f"{pwd.getpwuid(os.getuid()).pw_dir}/.ssh/"
    if path.startswith(account_ssh):
        path = "~/.ssh/" + path.removeprefix(account_ssh)
    return os.path.expanduser(path)  # noqa: PTH111 (Path raises for an unknown user)


def _quoted(path: str) -> str:
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
