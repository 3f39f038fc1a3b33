"""`ssh`: a shell or a command on a node."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence
from contextlib import closing

from kiso_htcondor.errors import InputError, PoolError, Problem
from kiso_htcondor.login import SshLogin
from kiso_htcondor.model import Node
from kiso_htcondor.remote.connect import Connections
from kiso_htcondor.remote.ssh_config import interactive_command

_DAY = 86400


def shell_command(node: Node, words: Sequence[str]) -> list[str]:
    if not isinstance(node.login, SshLogin):
        raise PoolError([node.finding("the machine does not exist", "Run `kiso-htcondor up`.")])
    command = interactive_command(node.login, may_prompt=sys.stdin.isatty())
    return [*command, _as_line(words)] if words else command


def run_on_container(node: Node, words: Sequence[str]) -> int:
    if not words:
        message = f"{node.name} is a Chameleon Edge container, which has no interactive shell"
        raise InputError([Problem(node.place, message, "Give a command after `--`.")])
    with closing(Connections()) as connections:
        result = connections.host(node).run(_as_line(words), timeout=_DAY)
    sys.stdout.buffer.write(result.stdout)
    sys.stderr.buffer.write(result.stderr)
    return result.status


def _as_line(words: Sequence[str]) -> str:
    """One word is a line for the node's shell; several keep their boundaries."""
    return words[0] if len(words) == 1 else shlex.join(words)
