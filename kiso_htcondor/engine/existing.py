"""Finding the nodes of a pool that is already up."""

from __future__ import annotations

import difflib

from kiso_htcondor import load
from kiso_htcondor.errors import InputError, Place, Problem
from kiso_htcondor.model import Experiment, Node
from kiso_htcondor.nodes.base import Machines


def existing(experiment: Experiment, machines: Machines) -> Experiment:
    nodes = machines.find()
    if not machines.disposable and not any(node.login for node in nodes):
        message = (
            f"machines on {nodes[0].testbed} are made by Kiso, which has made none for this file"
        )
        fix = "Run `kiso up` first, or add --local for a rehearsal."
        raise InputError([Problem(nodes[0].place, message, fix)])
    return load.assign(experiment, nodes)


def nodes_called(word: str, experiment: Experiment) -> list[Node]:
    """Return the nodes that have this name, address or label."""
    if nodes := [n for n in experiment.nodes if word in (n.name, n.address)]:
        return nodes
    if nodes := [n for n in experiment.nodes if word in n.labels]:
        return nodes
    words = {word for node in experiment.nodes for word in (node.name, *node.labels)}
    nearest = difflib.get_close_matches(word, words, 1)
    fix = f"Did you mean {nearest[0]}?" if nearest else "`kiso-htcondor plan` lists the nodes."
    raise InputError([Problem(Place(experiment.path.name), f"no node is called {word}", fix)])
