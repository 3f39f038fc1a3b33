"""A site whose machines `kiso up` makes. We only find them, and borrow their public addresses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from kiso_htcondor.base.errors import Finding, Place, PoolError, Problem, StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.base.state import state_folder
from kiso_htcondor.model.experiment import Experiment, Node
from kiso_htcondor.model.login import SshLogin
from kiso_htcondor.sites.base import Provider, PublicAddress
from kiso_htcondor.sites.kiso_record import KisoMachines, machine_counts, remember_login
from kiso_htcondor.sites.testbed_api import TESTBED_APIS, TestbedApi, open_api, open_chameleon
from kiso_htcondor.sites.vagrant.program import LOG, Program


class KisoSite(Provider):
    def __init__(
        self,
        nodes: Sequence[Node],
        given: KisoMachines | None,
        experiment: Experiment,
        progress: Progress,
    ) -> None:
        self._nodes, self._given, self._progress = nodes, given, progress
        self._experiment, self._file = experiment, experiment.path
        self._site = nodes[0].site
        self.lends_addresses = nodes[0].testbed in TESTBED_APIS

    def find(self) -> list[Node]:
        if self._given is None:
            return list(self._nodes)
        for change in self.preflight():
            self._progress.warn(str(change))
        return [node for node in self._given.nodes if node.site == self._site]

    def preflight(self) -> list[Problem]:
        if self._given is None:
            node = self._nodes[0]
            message = (
                f"machines on {node.testbed} are made by Kiso, which has made none for this file"
            )
            fix = (
                "Run `kiso up` first, or rehearse on this computer with `kiso-htcondor up --local`."
            )
            return [Problem(node.place, message, fix)]
        then, now = Counter(self._given.machine_counts), machine_counts(self._given.declared)
        if changes := [
            f"{group}: {then[group]} then, {now[group]} now"
            for group in sorted({*then, *now})
            if group.endswith(f"] on {self._site}") and then[group] != now[group]
        ]:
            message = f"the machines have changed since `kiso up` ({'; '.join(changes)})"
            return [Problem(Place(str(self._file)), message, "Run `kiso up` again.")]
        return []

    def start(self, node: Node, seconds: float) -> Node:
        if node.testbed == "chameleon":
            open_chameleon(node, self._experiment).switch(node, seconds, on=True)
            return node
        if node.testbed != "vagrant" or not isinstance(node.login, SshLogin):
            return super().start(node, seconds)
        ssh = self._vagrant().start(node.settings["alias"], seconds)
        node = replace(node, login=replace(node.login, host=ssh["HostName"], port=int(ssh["Port"])))
        remember_login(self._file, node)
        return node

    def stop(self, node: Node, seconds: float) -> None:
        if node.testbed == "chameleon":
            open_chameleon(node, self._experiment).switch(node, seconds, on=False)
        else:
            self._vagrant().halt(node.settings["alias"], seconds)

    def find_public(self, nodes: Sequence[Node]) -> dict[str, PublicAddress]:
        existing = [node for node in nodes if node.login and self.lends_addresses]
        return self._ask(existing, lambda api, node: api.find(node))

    def attach_public(
        self, nodes: Sequence[Node], port: int, progress: Progress
    ) -> dict[str, PublicAddress]:
        return self._ask(nodes, lambda api, node: api.attach(node, port, progress))

    def release_public(self, nodes: Sequence[Node], progress: Progress) -> list[str]:
        return open_api(nodes, self._experiment).release(progress) if self.lends_addresses else []

    def _vagrant(self) -> Program:
        assert self._given
        return Program(self._given.vagrant_folder, state_folder(self._file) / LOG)

    def _ask(
        self, nodes: Sequence[Node], question: Callable[[TestbedApi, Node], PublicAddress | None]
    ) -> dict[str, PublicAddress]:
        """One node's failure does not stop the others."""
        addresses: dict[str, PublicAddress] = {}
        findings: list[Finding] = []
        api = None
        for node in nodes:
            try:
                api = api or open_api(nodes, self._experiment)
                if address := question(api, node):
                    addresses[node.name] = address
            except StepError as error:
                findings.append(error.about(node))
        if findings:
            raise PoolError(findings)
        return addresses
