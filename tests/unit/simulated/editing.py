"""Giving a simulated laptop's file the keys that its desk does not have."""

import json

from kiso_htcondor.load import load
from tests.unit.simulated.laptop import Laptop


def edit_file(laptop, change):
    """`change` gets the document that the desk makes, from now on and in place of any earlier."""

    def experiment():
        laptop._loaded.clear()
        Laptop._experiment(laptop)
        change(document := json.loads(laptop.path.read_text()))
        laptop.path.write_text(json.dumps(document, indent=1))
        return load(laptop.path)

    laptop._experiment = experiment
