"""Machines that already exist. The file says all there is to know about them."""

from __future__ import annotations

from collections.abc import Sequence

from kiso_htcondor.model import Node
from kiso_htcondor.sites.base import Provider


class SshSite(Provider):
    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes

    def find(self) -> list[Node]:
        return list(self._nodes)
