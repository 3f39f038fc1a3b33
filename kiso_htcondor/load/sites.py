"""Declares a node for every machine under `sites`, or in an entry's `ssh_site`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import ip_network
from pathlib import Path
from typing import Any

from kiso_htcondor.base.errors import Place
from kiso_htcondor.base.openrc import region_in
from kiso_htcondor.load import limits, ssh_sites
from kiso_htcondor.load.document import Map, plain
from kiso_htcondor.load.names import slug
from kiso_htcondor.load.report import Report, line_of, quoted
from kiso_htcondor.load.schema import entries_in
from kiso_htcondor.load.text import locate
from kiso_htcondor.load.zones import FABRIC_DEFAULT_LOCATION, zone_of
from kiso_htcondor.model.experiment import Node
from kiso_htcondor.model.login import SshLogin

_KISO_LABEL = re.compile(r"[a-zA-Z0-9._-]+")


@dataclass(frozen=True)
class _Site:
    name: str
    testbed: str
    settings: dict[str, Any]
    login_keys: dict[str, Any]
    zone: str | None  # None on FABRIC, where it depends on each machine's location


def declare(
    document: Map, folder: Path, report: Report, given: Iterable[Node] | None = None
) -> Declared:
    """`given` nodes stand in for those of a `sites` section that the document lacks."""
    declared = Declared(folder, report, list(given or ()))
    declared.complete = given is not None or _is_whole(document, "sites")
    # Those of the entries come last, so that they change no number that Kiso gives a label.
    sites = [*document.children("sites"), *_entries_sites(document, declared, report)]
    for (site, _), name in zip(sites, _site_names(sites, report), strict=True):
        if "kind" in site:
            declared.read_site(site, name)
        else:
            declared.complete = False
    vagrant = [place for site, place in sites if site.get("kind") == "vagrant"]
    for place in vagrant[1:]:
        report.error(
            place,
            f"a file can have only one vagrant site, and there is one at {line_of(vagrant[0])}",
            "move these machines into that site",
        )
    declared.nodes = ssh_sites.tell_apart(declared.nodes, report)
    return declared


def _entries_sites(document: Map, declared: Declared, report: Report) -> list[tuple[Map, Place]]:
    """Several entries may repeat one site, as a YAML alias does."""
    entries = entries_in(document)
    used = {label for entry in entries for label in entry.get("labels", ())}
    sites: dict[str, tuple[Map, Place]] = {}
    for entry in entries:
        if "ssh_site" not in entry:
            declared.complete &= "ssh_site" not in entry.lines  # its value was refused
            continue
        site = entry["ssh_site"]
        if site.setdefault("kind", "ssh") != "ssh":
            fix = "remove `kind`, or move this site under `sites`"
            report.error(site.place("kind"), f"an `ssh_site` cannot be {site['kind']}", fix)
            declared.complete = False
        else:
            sites.setdefault(repr(site), (site, entry.place("ssh_site")))
    for site, _ in sites.values():
        _notice_unused(site, used, report)
    return list(sites.values())


def _notice_unused(site: Map, used: set[str], report: Report) -> None:
    for machine, place in site.child("resources").children("machines"):
        if _is_whole(machine, "labels") and used.isdisjoint(["ssh", *machine["labels"]]):
            report.notice(
                place,
                "no entry has a label of this machine, and `ssh_site` alone gives it no kind",
                "add one of its labels to an entry's `labels`",
            )


def _is_whole(mapping: Map, key: str) -> bool:
    return key in mapping and None not in mapping[key]


def _networks_refused(resources: Map) -> bool:
    networks = resources.get("networks", [None] if "networks" in resources.lines else [])
    return not all(network and "kind" in network for network in networks)


def _site_names(sites: list[tuple[Map, Place]], report: Report) -> list[str]:
    taken: dict[str, Place] = {}
    for site, _ in sites:
        if site.get("name") in taken:
            report.error(
                site.place("name"),
                f"the site at {line_of(taken[site['name']])} is also named {quoted(site['name'])}",
                "give each site its own name",
            )
        elif "name" in site:
            taken[site["name"]] = site.place("name")
    names = []
    unnamed: Counter[str] = Counter()
    for site, _ in sites:
        name, kind = site.get("name"), site.get("kind", "")
        while name is None or ("name" not in site and name in taken):
            unnamed[kind] += 1
            name = kind if unnamed[kind] == 1 else f"{kind}-{unnamed[kind]}"
        names.append(name)
    return names


class Declared:
    def __init__(self, folder: Path, report: Report, given: list[Node]) -> None:
        self.folder, self.report = folder, report
        self.nodes = given
        self.unused_labels: set[str] = set()  # of machines with `number: 0`
        self.complete = True  # False if an error hides machines, whose labels are then unknown
        self.names = Counter(node.name.rpartition("-")[0] for node in given)
        self.labels = Counter(label for node in given for label in node.labels)
        self.label_uses = 0

    def read_site(self, mapping: Map, name: str) -> None:
        testbed, resources = mapping["kind"], mapping.child("resources")
        settings = {key: plain(value) for key, value in mapping.items() if key != "resources"}
        settings["networks"] = plain(resources.get("networks") or [])
        if testbed == "fabric":
            settings.setdefault("site", FABRIC_DEFAULT_LOCATION)
        elif testbed == "vagrant":
            self._check_ranges(resources)
        elif testbed != "ssh":
            settings["region"] = region_in(locate(settings.get("rc_file", ""), self.folder))
        login = ssh_sites.login_keys(mapping, self.folder, self.report) if testbed == "ssh" else {}
        zone = None
        if testbed != "fabric":
            zone = zone_of(testbed, name, settings)
        elif _networks_refused(resources):
            zone = "fabric"  # blaming the machines for having no network would mislead
        site = _Site(name, testbed, settings, login, zone)
        self.complete &= _is_whole(resources, "machines")
        for machine, place in resources.children("machines"):
            if _is_whole(machine, "labels"):
                self._read_machine(site, machine, place)
            else:
                self.complete = False

    def _read_machine(self, site: _Site, machine: Map, place: Place) -> None:
        settings = site.settings | plain(machine) | {"networks": site.settings["networks"]}
        labels = self._labels(site, machine, settings)
        count = self._count(site, machine, labels)
        if count == 0:
            self.unused_labels.update(labels)
        stem = slug(str(machine.get("name_prefix") or labels[0]))
        zone = site.zone or zone_of(site.testbed, site.name, settings)
        address = public_address = login = None
        if site.testbed == "ssh":
            address = ssh_sites.host(machine, "address", self.report)
            public_address = ssh_sites.host(machine, "public_address", self.report)
            keys = site.login_keys | ssh_sites.login_keys(machine, self.folder, self.report)
            login = SshLogin(address, **keys) if address else None
        for _ in range(count):
            self.names[stem] += 1
            name = f"{stem}-{self.names[stem]}"
            node = Node(
                name=name,
                id=ssh_sites.machine_id(site.name, login) if login else name,
                site=site.name,
                testbed=site.testbed,
                zone=zone,
                labels=(*labels, *map(self._next_numbered, labels)),
                place=place,
                settings=settings,
                address=address,
                public_address=public_address,
                login=login,
            )
            self.nodes.append(node)

    def _next_numbered(self, label: str) -> str:
        self.labels[label] += 1
        return f"kiso.{label}.{self.labels[label]}"

    def _labels(self, site: _Site, machine: Map, settings: dict[str, Any]) -> list[str]:
        for index, label in enumerate(machine["labels"]):
            if label.startswith("kiso.") or not _KISO_LABEL.fullmatch(label):
                self._report_label(label, machine["labels"].place(index))
        labels = [*machine["labels"], site.testbed]
        if site.testbed == "fabric":
            labels.append(f"fabric.{settings['site']}")
        elif site.testbed.startswith("chameleon") and site.settings.get("region"):
            labels.append(site.settings["region"])
        return list(dict.fromkeys(labels))

    def _report_label(self, label: str, place: Place) -> None:
        if label.startswith("kiso."):
            self.report.error(
                place,
                f"the label {quoted(label)} starts with `kiso.`, as only generated labels may",
                "choose another label",
            )
        elif "," in label or ";" in label:
            self.report.error(
                place,
                f"{quoted(label)} is one label, but looks like several",
                "write a list, such as `labels: [manager, submit]`",
            )
        else:
            self.report.notice(
                place,
                f"{quoted(label)} was read as one label, which Kiso would refuse",
                "use ASCII letters, digits, dots, underscores and hyphens; commas separate labels",
            )

    def _count(self, site: _Site, machine: Map, labels: list[str]) -> int:
        if site.testbed == "ssh":
            key, count = "address", 1
        else:
            edge = site.testbed == "chameleon-edge"
            key, other = ("count", "number") if edge else ("number", "count")
            count = int(machine.get(key, 1))
            if other in machine and machine[other] != count:
                self.report.error(
                    machine.place(other),
                    f"{site.testbed} machines are counted with `{key}`, not `{other}`",
                    f"keep only `{key}`",
                )
        self.label_uses += count * len(labels)
        if len(self.nodes) + count > limits.NODES:
            limit = f"{limits.NODES:,} nodes"
        elif self.label_uses > limits.LABEL_USES:
            limit = f"{limits.LABEL_USES:,} labels on nodes"
        else:
            return count
        raise self.report.stop(
            machine.place(key),
            f"the file declares more than the limit of {limit}",
            "ask for fewer machines, or split them between several files",
        )

    def _check_ranges(self, resources: Map) -> None:
        for network, _ in resources.children("networks"):
            try:
                if "cidr" in network:
                    ip_network(network["cidr"], strict=False)
            except ValueError:
                self.report.error(
                    network.place("cidr"),
                    f"{quoted(network['cidr'])} is not an address range",
                    "write, for example, `cidr: 172.16.42.0/24`",
                )
