"""All of a file's sites, each behind its own provider."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial

from kiso_htcondor.base.errors import Finding, InputError, PoolError, StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.base.state import state_folder
from kiso_htcondor.load.addresses import is_public
from kiso_htcondor.model.experiment import Experiment, Node
from kiso_htcondor.model.login import Login
from kiso_htcondor.sites.base import Lease, Provider, PublicAddress
from kiso_htcondor.sites.kiso import KisoSite
from kiso_htcondor.sites.kiso_record import ID_PREFIX, KisoMachines, given_by_kiso, released_by_kiso
from kiso_htcondor.sites.ssh import SshSite
from kiso_htcondor.sites.testbed_api import TESTBED_APIS, open_api
from kiso_htcondor.sites.vagrant import VagrantMachines

Addresses = dict[str, PublicAddress]  # by node name


class Sites:
    """What the engine asks of the testbeds. One site's failure with an address stops no other."""

    def __init__(
        self,
        experiment: Experiment,
        *,
        local: bool = False,
        bare: bool = False,  # a rehearsal's new nodes start without HTCondor
        progress: Progress | None = None,
    ) -> None:
        self._experiment, self._progress = experiment, progress or Progress()
        self.local = local
        self._rehearsal: Provider | None = None
        if local:
            from kiso_htcondor.sites.local import Rehearsal

            self._rehearsal = Rehearsal(experiment, bare=bare)

    def afresh(self, experiment: Experiment) -> Sites:
        """Providers remember where machines are, and one that has slept may have moved."""
        return Sites(experiment, local=self.local, progress=self._progress)

    def is_disposable(self, node: Node) -> bool:
        """Tell whether `down` destroys its machine, rather than clean it."""
        return self._provider_of(node).disposable

    @cached_property
    def went_with_kiso(self) -> Callable[[str], bool]:
        """Tells by a node's id that its machine is no more, and its address may be anyone's."""
        return released_by_kiso(self._experiment.path)

    def find(self) -> list[Node]:
        return [node for provider in self._providers for node in provider.find()]

    def create(self, progress: Progress) -> list[Node]:
        if problems := [problem for each in self._providers for problem in each.preflight()]:
            raise InputError(problems)
        return [node for provider in self._providers for node in provider.create(progress)]

    def start(self, node: Node, seconds: float) -> Node:
        return self._provider_of(node).start(node, seconds)

    def stop(self, node: Node, seconds: float) -> None:
        self._provider_of(node).stop(node, seconds)

    def unwanted_by_id(self) -> dict[str, str]:
        return {i: name for provider in self._providers for i, name in provider.unwanted().items()}

    def unwanted_logins(self) -> dict[str, Login]:
        return {i: login for each in self._providers for i, login in each.unwanted_logins().items()}

    def remove(self, node_ids: Collection[str], progress: Progress) -> None:
        for provider in self._providers:
            provider.remove(node_ids, progress)

    def destroy(self, progress: Progress) -> None:
        for provider in self._providers:
            provider.destroy(progress)

    def lease_questions(self) -> dict[str, Callable[[], Lease]]:
        """Return a call for each leased site. It asks the testbed, and may take long."""
        nodes = [n for n in self._given.nodes if n.testbed in TESTBED_APIS] if self._given else []
        sites = (own for _, own in self._by_provider(nodes))
        return {own[0].site: partial(_lease, own, self._experiment) for own in sites}

    def find_public(self, nodes: Sequence[Node]) -> Addresses:
        return self._ask(nodes, lambda provider, own: provider.find_public(own))

    def attach_public(self, nodes: Sequence[Node], port: int, progress: Progress) -> Addresses:
        if hopeless := [n for n in nodes if not (_own(n) or self._provider_of(n).lends_addresses)]:
            raise PoolError(map(_no_address_to_lend, hopeless))
        return self._ask(nodes, lambda provider, own: provider.attach_public(own, port, progress))

    def release_public(self, nodes: Sequence[Node], progress: Progress) -> list[str]:
        released: list[str] = []
        findings: list[Finding] = []
        for provider, own in self._by_provider(nodes):
            try:
                released += provider.release_public(own, progress)
            except StepError as error:
                cause = f"cannot release the public addresses of {own[0].site}: {error.cause}"
                findings.append(own[0].finding(cause, error.fix, error.evidence, code=error.code))
        if findings and any(member.public_reason for member in self._experiment.members):
            raise PoolError(findings)
        # This file needs no address, so only an earlier version of it can have left one.
        for finding in findings:
            progress.warn(str(finding))
        return released

    def _ask(
        self, nodes: Sequence[Node], question: Callable[[Provider, list[Node]], Addresses]
    ) -> Addresses:
        addresses = {node.name: PublicAddress(own) for node in nodes if (own := _own(node))}
        findings: list[Finding] = []
        for provider, own_nodes in self._by_provider([n for n in nodes if not _own(n)]):
            try:
                addresses |= question(provider, own_nodes)
            except PoolError as error:
                findings += error.findings
        if findings:
            raise PoolError(findings)
        return addresses

    @cached_property
    def _given(self) -> KisoMachines | None:
        return None if self.local else given_by_kiso(self._experiment)

    @cached_property
    def _providers(self) -> list[Provider]:
        """A site that has left the file has one too, while Kiso or Vagrant has its machines."""
        given, nodes = self._given, list(self._experiment.nodes)
        if given:
            nodes = [*given.nodes, *given.declared, *(n for n in nodes if n.testbed == "ssh")]
        providers = [provider for provider, _ in self._by_provider(nodes)]
        declared = self.local or any(node.testbed == "vagrant" for node in nodes)
        if not declared and (state_folder(self._experiment.path) / "vagrant").exists():
            providers.append(VagrantMachines(self._experiment))
        return providers

    def _provider_of(self, node: Node) -> Provider:
        return self._rehearsal or self._open([node])

    def _by_provider(self, nodes: Sequence[Node]) -> list[tuple[Provider, list[Node]]]:
        if self._rehearsal:  # its sites share one network, which is made and removed as a whole
            return [(self._rehearsal, list(nodes))] if nodes else []
        by_site: dict[str, list[Node]] = {}
        for node in nodes:
            by_site.setdefault(node.site, []).append(node)
        return [(self._open(own), own) for own in by_site.values()]

    def _open(self, nodes: Sequence[Node]) -> Provider:
        if nodes[0].testbed == "ssh":
            return SshSite(nodes, self._experiment.path.parent)
        if nodes[0].testbed == "vagrant" and not (self._given or nodes[0].id.startswith(ID_PREFIX)):
            return VagrantMachines(self._experiment)
        return KisoSite(nodes, self._given, self._experiment, self._progress)


def _lease(nodes: Sequence[Node], experiment: Experiment) -> Lease:
    try:
        return Lease(nodes[0].site, open_api(nodes, experiment).lease_end())
    except StepError as error:
        return Lease(nodes[0].site, None, error.cause)


def _own(node: Node) -> str | None:
    """Return the public address that a node has without any testbed's help."""
    if node.testbed == "ssh" and node.address and is_public(node.address):
        return node.public_address or node.address
    return node.public_address


def _no_address_to_lend(node: Node) -> Finding:
    return node.finding(
        f"other sites must reach this node, and `kind: {node.testbed}` lends no public addresses",
        f"Set `public_address` at {node.place}, or give its kinds to a node that has one.",
        code="no_public_address",
    )
