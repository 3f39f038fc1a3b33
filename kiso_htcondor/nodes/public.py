"""Public addresses for an experiment's nodes, each from its own testbed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from kiso_htcondor.errors import Finding, PoolError, StepError
from kiso_htcondor.load.addresses import is_public
from kiso_htcondor.login import EdgeLogin
from kiso_htcondor.model import Experiment, Node
from kiso_htcondor.nodes.base import PublicAddress
from kiso_htcondor.nodes.chameleon import ChameleonSite
from kiso_htcondor.nodes.edge import EdgeSite
from kiso_htcondor.nodes.fabric import FabricSite
from kiso_htcondor.progress import Progress


class Site(Protocol):
    """One entry under `sites`, at a testbed that lends addresses. Failures are StepErrors."""

    def find(self, node: Node) -> PublicAddress | None: ...

    def attach(self, node: Node, port: int, progress: Progress) -> PublicAddress: ...

    def release(self, progress: Progress) -> list[str]: ...


# Each takes the rc file, the experiment's name and the site's nodes.
_TESTBEDS: dict[str, Callable[[Path, str, Sequence[Node]], Site]] = {
    "chameleon": ChameleonSite,
    "chameleon-edge": EdgeSite,
    "fabric": FabricSite,
}


class TestbedAddresses:
    """`PublicAddresses` for any mix of testbeds. One node's failure does not stop the others."""

    __test__ = False  # pytest collects by name

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment

    def find(self, nodes: Sequence[Node]) -> dict[str, PublicAddress]:
        existing = [node for node in nodes if node.login and node.testbed in _TESTBEDS]
        return self._ask(existing, lambda site, node: site.find(node)) | _given(nodes)

    def attach(
        self, nodes: Sequence[Node], port: int, progress: Progress
    ) -> dict[str, PublicAddress]:
        given = _given(nodes)
        if hopeless := [n for n in nodes if n.name not in given and n.testbed not in _TESTBEDS]:
            raise PoolError(map(_no_address_to_lend, hopeless))
        return self._ask(nodes, lambda site, node: site.attach(node, port, progress)) | given

    def release(self, nodes: Sequence[Node], progress: Progress) -> list[str]:
        released: list[str] = []
        findings: list[Finding] = []
        for group in _by_site([node for node in nodes if node.testbed in _TESTBEDS]):
            try:
                released += self._open(group).release(progress)
            except StepError as error:
                cause = f"cannot release the public addresses of {group[0].site}: {error.cause}"
                findings.append(group[0].finding(cause, error.fix, error.evidence))
        if findings and any(member.public_reason for member in self._experiment.members):
            raise PoolError(findings)
        # This file needs no address, so only an earlier version of it can have left one.
        for finding in findings:
            progress.warn(str(finding))
        return released

    def _ask(
        self, nodes: Sequence[Node], question: Callable[[Site, Node], PublicAddress | None]
    ) -> dict[str, PublicAddress]:
        addresses: dict[str, PublicAddress] = {}
        findings: list[Finding] = []
        given = _given(nodes)
        for group in _by_site([node for node in nodes if node.name not in given]):
            site = None
            for node in group:
                try:
                    site = site or self._open(group)
                    if address := question(site, node):
                        addresses[node.name] = address
                except StepError as error:
                    findings.append(node.finding(error.cause, error.fix, error.evidence))
        if findings:
            raise PoolError(findings)
        return addresses

    def _open(self, nodes: Sequence[Node]) -> Site:
        return _TESTBEDS[nodes[0].testbed](self._rc_file(nodes[0]), self._experiment.name, nodes)

    def _rc_file(self, node: Node) -> Path:
        written = node.settings.get("rc_file")
        if not written and isinstance(node.login, EdgeLogin):
            written = node.login.rc_file
        if not written:
            raise StepError(
                "its site has no `rc_file`",
                f"Set `rc_file` to your credentials for {node.testbed}, in the site of "
                f"{node.place}.",
            )
        path = Path(written).expanduser()
        candidates = [self._experiment.path.parent / path, path.absolute()]
        for candidate in candidates:
            if candidate.is_file():
                return candidate
        # Left to itself, a client would fall back on other credentials.
        raise StepError(
            f"the rc_file {candidates[0]} does not exist",
            "Download your credentials from the testbed to that path, or correct `rc_file`.",
        )


def _by_site(nodes: Sequence[Node]) -> list[list[Node]]:
    sites: dict[str, list[Node]] = {}
    for node in nodes:
        sites.setdefault(node.site, []).append(node)
    return list(sites.values())


def _given(nodes: Sequence[Node]) -> dict[str, PublicAddress]:
    given = {}
    for node in nodes:
        if node.public_address:
            given[node.name] = PublicAddress(node.public_address)
        elif node.testbed == "ssh" and node.address and is_public(node.address):
            given[node.name] = PublicAddress(node.address)
    return given


def _no_address_to_lend(node: Node) -> Finding:
    return node.finding(
        f"other sites must reach this node, and `kind: {node.testbed}` lends no public addresses",
        f"Set `public_address` at {node.place}, or give its kinds to a node that has one.",
    )
