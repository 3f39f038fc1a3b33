"""Experiment files whose machines can be edited."""

import yaml

from kiso_htcondor.load import load

KINDS = {"central-manager": "manager", "submit": "manager", "execute": "execute"}


def site(kind, *machines, **keys):
    resources = {"machines": list(machines)}
    if kind == "fabric":
        resources["networks"] = [{"labels": ["net"], "kind": "FABNetv4"}]
    if kind not in ("ssh", "vagrant"):
        keys = {"rc_file": f"{kind}.sh", **keys}
    return {"kind": kind, **keys, "resources": resources}


def group(*labels, **keys):
    return {"labels": list(labels), **keys}


def vagrant_sites():
    workers = [group("execute", flavour=size) for size in ("small", "big", "large")]
    return [site("vagrant", group("manager"), *workers)]


def mixed_sites():
    return [
        site("fabric", group("manager"), group("execute", number=2)),
        site("chameleon", group("execute"), lease_name="first"),
    ]


def ssh_sites():
    """The two have no name, and share a private range."""
    manager = group("manager", address="10.0.0.1", public_address="203.0.113.1")
    near, far = ([group("execute", address=f"10.0.0.{n}") for n in (2, 3)] for _ in range(2))
    return [site("ssh", manager, *near, gateway="near"), site("ssh", *far, gateway="far")]


def machines(site):
    return site["resources"]["machines"]


def loaded(folder, sites, **keys):
    entries = [{"kind": kind, "labels": [label]} for kind, label in KINDS.items()]
    path = folder / "experiment.yml"
    path.write_text(yaml.safe_dump({**keys, "sites": sites, "deployment": {"htcondor": entries}}))
    return load(path)
