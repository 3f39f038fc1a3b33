"""Which adapters serve a file."""

from __future__ import annotations

from kiso_htcondor.errors import InputError, Problem
from kiso_htcondor.model import Experiment
from kiso_htcondor.nodes.base import Machines, PublicAddresses
from kiso_htcondor.nodes.kiso import KisoMachines
from kiso_htcondor.nodes.public import TestbedAddresses
from kiso_htcondor.nodes.ssh import SshMachines


def select(experiment: Experiment, *, local: bool) -> tuple[Machines, PublicAddresses]:
    if local:
        from kiso_htcondor.nodes.local import Rehearsal

        rehearsal = Rehearsal(experiment)
        return rehearsal, rehearsal
    return _machines(experiment), TestbedAddresses(experiment)


def _machines(experiment: Experiment) -> Machines:
    testbeds = {node.testbed for node in experiment.nodes}
    if testbeds == {"ssh"}:
        return SshMachines(experiment)
    if "ssh" in testbeds:
        node = next(node for node in experiment.nodes if node.testbed != "ssh")
        message = f"one file cannot deploy both `ssh` and `{node.testbed}` sites"
        fix = "List those machines under an `ssh` site too, once they exist, or use two files."
        raise InputError([Problem(node.place, message, fix)])
    if testbeds == {"vagrant"} and not KisoMachines.knows(experiment):
        from kiso_htcondor.nodes.vagrant import VagrantMachines

        return VagrantMachines(experiment)
    return KisoMachines(experiment)
