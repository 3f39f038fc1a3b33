"""Starts the Chameleon servers that are stopped, before EnOSlib waits for them for ever.

It reuses a site's servers, and polls until each is ACTIVE or in ERROR. It starts none.
"""

from __future__ import annotations

from kiso_htcondor.base.errors import PoolError, StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.model.experiment import Autoscale, Experiment, Node
from kiso_htcondor.remote.connect import for_each
from kiso_htcondor.sites.kiso_record import recorded_nodes
from kiso_htcondor.sites.testbed_api import open_chameleon


def start_stopped_servers(experiment: Experiment, progress: Progress) -> None:
    """Nova is asked, and not the manager, since the way to that may lead through one of them."""
    rules = [Autoscale(0), *(entry.autoscale for entry in experiment.entries if entry.autoscale)]
    seconds = max(rule.timeout_seconds for rule in rules)

    def start(node: Node) -> None:
        try:
            site = open_chameleon(node, experiment)
            if not site.is_stopped(node):
                return
        except StepError as error:
            unasked.setdefault(error.cause, []).append(node.name)
            return
        progress.step(node.name, "starting its server, which is stopped")
        site.switch(node, seconds, on=True)

    unasked: dict[str, list[str]] = {}
    servers = [node for node in recorded_nodes(experiment.path) if node.testbed == "chameleon"]
    failures = [error.about(node) for node, error in for_each(servers, start) if error]
    # The credentials on record may be outdated, and only this `kiso up` can record the new ones.
    for cause, names in unasked.items():
        progress.warn(
            f"cannot tell whether {', '.join(sorted(names))} run: {cause}. If Kiso goes on waiting "
            "for its servers, start them in the site's dashboard."
        )
    if failures:
        raise PoolError(failures)
