"""Gives the Vagrant machines that Kiso makes the boxes that ours get."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.model.experiment import Experiment
from kiso_htcondor.reconcile.boxes import unsupported_boxes
from kiso_htcondor.sites.kiso_record import has_machines
from kiso_htcondor.sites.vagrant import boxes

_KISOS_BACKEND = "libvirt"


def supply_boxes(experiment: Experiment, sites: Sequence[dict[str, Any]], folder: Path) -> None:
    """Change Kiso's own `sites` in place, before its `up` reads them.

    Vagrant has on record the box of each machine that exists, and stays with that.
    """
    nodes = [node for node in experiment.nodes if node.testbed == "vagrant"]
    place = nodes[0].place if nodes else Place(experiment.path.name)
    is_new = not has_machines(experiment.path)
    wanted = {node.id: node.settings.get("box") or boxes.OWN_BOX for node in nodes}
    if is_new and (problems := unsupported_boxes(experiment, wanted)):
        raise InputError(problems)
    for site in (site for site in sites if site["kind"] == "vagrant"):
        for machine in site["resources"]["machines"]:
            box = machine.get("box") or site.get("box") or boxes.OWN_BOX
            backend = machine.get("backend") or site.get("backend") or _KISOS_BACKEND
            own = machine.get("config_extra_vm", "")
            ruby = site.get("config_extra", "") + own
            if setup := boxes.setup(box, [backend], ruby, folder, place):
                # Kiso writes `box` into Ruby as it is, and the setup renames any that is not ours.
                machine.update(box=boxes.OWN_BOX, config_extra_vm=f"{setup}\n{own}")
            elif is_new and _needs_the_registry(box, ruby):
                problem = Problem(place, boxes.registry_has_closed(box), boxes.WRITE_OWN_BOX)
                Progress().warn(str(problem))


def _needs_the_registry(box: str, ruby: str) -> bool:
    has_address = "box_url" in ruby or "box_server_url" in ruby or boxes.own_registry()
    return boxes.is_registry_name(box) and not (has_address or boxes.is_installed(box))
