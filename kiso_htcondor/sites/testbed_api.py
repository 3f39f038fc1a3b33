"""The testbeds that lease machines and lend public addresses, and a site's credentials for them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.load.text import expand_home
from kiso_htcondor.model.experiment import Experiment, Node
from kiso_htcondor.model.login import EdgeLogin
from kiso_htcondor.sites.chameleon import ChameleonSite
from kiso_htcondor.sites.edge import EdgeSite
from kiso_htcondor.sites.fabric import FabricSite

# Each signs in for one site, and has `lease_end`, `find`, `attach` and `release`.
# Their failures are StepErrors.
TestbedApi = ChameleonSite | EdgeSite | FabricSite

TESTBED_APIS: dict[str, type[TestbedApi]] = {
    "chameleon": ChameleonSite,
    "chameleon-edge": EdgeSite,
    "fabric": FabricSite,
}


def open_api(nodes: Sequence[Node], experiment: Experiment) -> TestbedApi:
    return TESTBED_APIS[nodes[0].testbed](_rc_file(nodes[0], experiment), experiment.name, nodes)


def open_chameleon(node: Node, experiment: Experiment) -> ChameleonSite:
    """Of the testbeds, only this one stops and starts its machines."""
    return ChameleonSite(_rc_file(node, experiment), experiment.name, [node])


def _rc_file(node: Node, experiment: Experiment) -> Path:
    written = node.settings.get("rc_file")
    if not written and isinstance(node.login, EdgeLogin):
        written = node.login.rc_file
    if not written:
        raise StepError(
            "its site has no `rc_file`",
            f"Set `rc_file` to your credentials for {node.testbed}, in the site of {node.place}.",
            code="site_credentials",
        )
    path = expand_home(written)
    candidates = [experiment.path.parent / path, path.absolute()]
    for candidate in candidates:
        if os.path.isfile(candidate):  # noqa: PTH113 (Path's raises where a folder is closed)
            return candidate
    # Left to itself, a client would fall back on other credentials.
    raise StepError(
        f"the rc_file {candidates[0]} does not exist",
        "Download your credentials from the testbed to that path, or correct `rc_file`.",
        code="site_credentials",
    )
