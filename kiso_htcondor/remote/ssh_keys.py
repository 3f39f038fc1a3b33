"""Logging in with the keys that OpenSSH would offer."""

from __future__ import annotations

import contextlib
import socket
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.agent import AgentSSH

from kiso_htcondor.errors import StepError
from kiso_htcondor.remote.ssh_config import Route


def log_in(transport: paramiko.Transport, route: Route, also_offer: str | None) -> None:
    files = [*([also_offer] if also_offer else []), *route.keys]
    loaded = {file: _load(file) for file in files if Path(file).is_file()}
    from_files = [key for key in loaded.values() if key is not None]
    with _agent_keys(route.agent_socket) as in_agent:
        wanted = {_public_half(file) for file in files}
        # sshd hangs up after six tries, so the keys that were asked for go first.
        keys = [key for key in in_agent if key.get_base64() in wanted]
        keys += from_files
        if not route.identities_only or len(from_files) < len(loaded):
            keys += [key for key in in_agent if key not in keys]
        for key in keys:
            with contextlib.suppress(paramiko.SSHException):
                transport.auth_publickey(route.user, key)
            if transport.is_authenticated():
                return
    raise _refusal(route, loaded, offered=len(keys))


def _refusal(route: Route, loaded: dict[str, paramiko.PKey | None], offered: int) -> StepError:
    login = f"{route.user}@{route.host}"
    if locked := [file for file, key in loaded.items() if key is None]:
        return StepError(
            f"the SSH key {locked[0]} has a passphrase or is not a private key, "
            f"and {login} took no other",
            f"Run `ssh-add {locked[0]}`, or set `key` to the private key's file.",
        )
    if not offered:
        return StepError(
            f"there is no SSH key to log in as {login} with",
            "Set the site's `key` to your private key's file, or add the key with `ssh-add`.",
            "looked for " + ", ".join(route.keys),
        )
    return StepError(
        f"the SSH key was refused for {login}",
        "Check the site's `user` and `key`, and that the public key is in that user's "
        "~/.ssh/authorized_keys on the node.",
        f"offered {offered} key(s): " + (", ".join(loaded) or "the agent's"),
    )


@lru_cache
def _load(file: str) -> paramiko.PKey | None:
    try:
        return paramiko.PKey.from_path(Path(file))
    except (OSError, TypeError, ValueError, UnsupportedAlgorithm, paramiko.SSHException):
        return None
    except paramiko.pkey.UnknownKeyType:  # a hardware key, which only the agent can use
        return None


def _public_half(file: str) -> str | None:
    try:
        return Path(file.removesuffix(".pub") + ".pub").read_text(errors="replace").split()[1]
    except (OSError, IndexError):
        return None


@contextlib.contextmanager
def _agent_keys(path: str | None) -> Iterator[Sequence[paramiko.PKey]]:
    # paramiko.Agent knows only $SSH_AUTH_SOCK, and ~/.ssh/config may name another agent.
    agent = AgentSSH()
    with socket.socket(socket.AF_UNIX) as connection:
        if path:
            with contextlib.suppress(OSError, paramiko.SSHException):
                connection.connect(path)
                agent._connect(connection)  # type: ignore[attr-defined]
        yield agent.get_keys()
