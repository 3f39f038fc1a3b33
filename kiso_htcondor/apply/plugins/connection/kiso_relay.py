"""Ansible connection plugin: commands go to the engine, which already has a line to each node."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.connection import ConnectionBase

from kiso_htcondor.apply.wire import ask_engine, decode, encode

DOCUMENTATION = """
name: kiso_relay
short_description: Run commands through the connections of kiso-htcondor
description: Run commands through the connections of kiso-htcondor.
extends_documentation_fragment: [connection_pipelining]
"""


class Connection(ConnectionBase):  # type: ignore[misc]
    transport = "kiso_relay"
    has_pipelining = True

    def _connect(self) -> Connection:
        self._connected = True
        return self

    def exec_command(
        self, cmd: str, in_data: bytes | None = None, sudoable: bool = True
    ) -> tuple[int, bytes, bytes]:
        reply: dict[str, Any] = ask_engine(
            "run", node=self._play_context.remote_addr, command=cmd, stdin=encode(in_data or b"")
        )
        if "error" in reply:
            raise AnsibleConnectionFailure(reply["error"])
        return reply["status"], decode(reply["stdout"]), decode(reply["stderr"])

    def put_file(self, in_path: str, out_path: str) -> None:
        self._transfer(f"cat >{shlex.quote(out_path)}", Path(in_path).read_bytes())

    def fetch_file(self, in_path: str, out_path: str) -> None:
        Path(out_path).write_bytes(self._transfer(f"cat {shlex.quote(in_path)}", b""))

    def close(self) -> None:
        self._connected = False

    def _transfer(self, command: str, stdin: bytes) -> bytes:
        status, stdout, stderr = self.exec_command(command, stdin)
        if status:
            raise AnsibleError(stderr.decode(errors="replace"))
        return stdout
