"""What Kiso's `check` and `up` do with a pool: the stages of our own command, on Kiso's hosts."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import yaml

from kiso_htcondor import load
from kiso_htcondor.api.advice import DEFAULT_FILE, Advice
from kiso_htcondor.base.errors import InputError, KisoHTCondorError, Place, Problem
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.base.version import __version__
from kiso_htcondor.model.experiment import Experiment, Kind, Node
from kiso_htcondor.plan import overrides
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.plugin import hosts
from kiso_htcondor.plugin.exposure import exposed_secrets
from kiso_htcondor.plugin.source import find_file
from kiso_htcondor.plugin.task import Task, named_file
from kiso_htcondor.sites.kiso_record import remember

Entries = list[dict[str, Any]]

_NO_FILE = "(Kiso's configuration)"
_MANAGING_KINDS = (Kind.MANAGER.value, Kind.PERSONAL.value)


def check(entries: Entries, label_to_machines: Mapping[str, Any], task: Task) -> None:
    # Looking a label up in Kiso's map creates it.
    labels = {label: machines for label, machines in label_to_machines.items() if machines}
    if path := find_file(entries, labels, task.folder):
        experiment = load.load(path)
        _check_pegasus_submitters(experiment, path)
    else:
        experiment = _without_file(entries, task.folder, _placeholders(labels), {})
    # This also refuses what cannot be followed, before Kiso reserves machines. `up` warns itself.
    risky = overrides.warnings(*experiment.pools)
    exposed = exposed_secrets(experiment, task.folder)
    if exposed and task.name not in ("check", "up"):  # a task that is not known may be `run`
        raise InputError(exposed)
    if task.name != "run":
        from kiso_htcondor.reconcile.admission import read_tokens

        read_tokens(experiment)
        notices = [*experiment.notices, *_unsteady_labels(experiment), *exposed]
        for notice in (*notices, *risky * (task.name != "up")):
            Progress().warn(str(notice))
    if task.name == "up":
        from kiso_htcondor.plugin.boxes import supply_boxes

        supply_boxes(experiment, task.sites, task.folder)
    if task.name == "up" and not task.force:  # which deletes the servers
        from kiso_htcondor.plugin.stopped_servers import start_stopped_servers

        with closing(Progress()) as progress:
            start_stopped_servers(experiment, progress)


def deploy(entries: Entries, env: Mapping[str, Any]) -> None:
    from kiso_htcondor.commands.up import up
    from kiso_htcondor.reconcile.decommission import forget_destroyed
    from kiso_htcondor.sites.sites import Sites

    print(f"kiso-htcondor {__version__} is deploying the HTCondor pool", flush=True)
    folder, given = Path(env["wd"]), hosts.gather(env["labels"])
    if path := find_file(entries, env["labels"].keys(), folder):
        experiment = load.load(path)
    else:
        nodes = hosts.undeclared(given, folder / _NO_FILE)
        experiment = _without_file(entries, folder, nodes, hosts.software(given))
    saved_env = Path(env["resultdir"], "env") if "providers" in env else None
    # The new record will no longer show which machines `kiso down` has released.
    forget_destroyed(experiment, Sites(experiment))
    remember(experiment, hosts.as_nodes(given, experiment), saved_env)

    advice = Advice(named_file() or path or Path(DEFAULT_FILE))
    with closing(Progress(advice.complete)) as progress:
        try:
            # Kiso goes on to log in to every machine.
            sites, policy = Sites(experiment, progress=progress), Policy(wake=True)
            report = up(experiment, sites, progress, policy=policy)
        except KisoHTCondorError as error:
            advice.amend(error)
            raise
    print(advice.complete(str(report)), flush=True)


def _without_file(
    entries: Entries, folder: Path, nodes: list[Node], software: dict[str, Any]
) -> Experiment:
    # Nothing tells whether a Pegasus experiment follows, so it is installed, as Kiso's own
    # installer does. Assuming the experiment itself would turn `docker_for_jobs` on.
    entries = [
        {"pegasus": True, **entry} if entry.get("kind") in _MANAGING_KINDS else entry
        for entry in entries
    ]
    document = {"deployment": {"htcondor": entries}, "software": software}
    return load.from_document(document, folder / _NO_FILE, nodes)


def _placeholders(labels: Mapping[str, Any]) -> list[Node]:
    """Kiso's `check` knows only which labels each machine has."""
    by_machine: dict[str, list[str]] = {}
    for label, machines in labels.items():
        for machine in machines:
            by_machine.setdefault(machine.alias, []).append(label)
    # Of the kinds of site, only this one has a rule that needs no other key of the site.
    kinds = {name: "vagrant" if "vagrant" in own else "kiso" for name, own in by_machine.items()}
    return [
        Node(name, name, kind, kind, kind, tuple(by_machine[name]), Place(_NO_FILE))
        for name, kind in sorted(kinds.items())
    ]


def _check_pegasus_submitters(experiment: Experiment, path: Path) -> None:
    """Kiso makes this check itself only under the key `htcondor`."""
    # Kiso cannot log in to the machines of an `ssh_site`.
    kisos = [member for member in experiment.members if member.node.testbed != "ssh"]
    submitting = {label for member in kisos if member.submits for label in member.node.labels}
    if problems := [
        Problem(
            Place(str(path)),
            f"experiment {item['name']} has no submit node among its `submit_node_labels`",
            "name a label that a `submit` or `personal` entry gives to a machine under `sites`",
        )
        for item in yaml.safe_load(path.read_bytes())["experiments"]
        if item["kind"] == "pegasus" and submitting.isdisjoint(item["submit_node_labels"])
    ]:
        raise InputError(problems)


def _unsteady_labels(experiment: Experiment) -> list[Problem]:
    known = {label for node in experiment.nodes if node.testbed != "ssh" for label in node.labels}
    return [
        Problem(
            entry.place,
            f"Kiso numbers machines afresh at each `kiso up`, so {label} may move to another one",
            "give that machine an entry and a label of its own under `machines`",
        )
        for entry in experiment.entries
        for label in entry.labels
        if label.startswith("kiso.") and f"{label.rpartition('.')[0]}.2" in known
    ]
