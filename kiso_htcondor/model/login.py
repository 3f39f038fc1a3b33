"""How to reach a node. Logins are stored, so they name secret files and never hold a secret."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

# A key of a node's settings: the state of a machine that has no login now, but has its disk.
NOT_RUNNING = "not running"


@dataclass(frozen=True)
class SshLogin:
    """What is left as None comes from ~/.ssh/config and the agent."""

    host: str
    user: str | None = None
    port: int | None = None
    key: str | None = None
    also_offer: str | None = None  # a key to try beside the configured ones
    gateway: str | None = None  # as for `ssh -J`; the hops are offered `key` too
    proxy_command: str | None = None
    known_hosts: str | None = None
    host_key_alias: str | None = None
    use_ssh_config: bool = True
    by: Literal["ssh"] = "ssh"  # tells the two apart once stored


@dataclass(frozen=True)
class EdgeLogin:
    """A Chameleon Edge container, reached by execute and upload calls."""

    uuid: str
    rc_file: str
    by: Literal["edge"] = "edge"


Login = SshLogin | EdgeLogin


def host_and_port(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
