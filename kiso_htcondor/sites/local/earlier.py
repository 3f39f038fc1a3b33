"""A rehearsal that release 07508a7 left running. It can be used and taken down, but not changed.

Its network is made of this machine's own namespaces, and its folder is in /run.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from kiso_htcondor.base import laptop
from kiso_htcondor.base.errors import StepError
from kiso_htcondor.sites.local.containers import Container
from kiso_htcondor.sites.local.engine import Engine
from kiso_htcondor.sites.local.sandbox import Host, Sandbox

_FOLDERS, _NAMESPACES = Path("/run/kiso-htcondor"), Path("/run/netns")


class EarlierSandbox(Sandbox):
    @classmethod
    def find(cls, identity: str) -> Sandbox | None:
        folder = _FOLDERS / identity
        return cls(identity, folder) if os.path.isdir(folder) else None  # noqa: PTH112 (Path's raises)

    @cached_property
    def engine(self) -> Engine:
        return Engine("podman")

    def start_hub(self, image: str | None, options: Sequence[str] = ()) -> None:
        raise StepError(
            "an earlier release made this rehearsal, so its nodes and addresses cannot change",
            "Fetch its runs, then run `kiso-htcondor down` and `kiso-htcondor up`.",
            code="pool_conflict",
        )

    def wait_for_logins(self, hosts: Iterable[Host]) -> None:
        """They booted long ago."""

    def _proxy_command(self, container: Container) -> str:
        return f"{self._exec_in(container.id)} /usr/sbin/sshd -i"

    def destroy(self) -> None:
        self.settle()
        self.containers.remove(self.containers.find().values())
        for namespace in _NAMESPACES.glob(f"{self.name}-*"):
            laptop.run("ip", "netns", "delete", namespace.name, timeout=60)
        super().destroy()
