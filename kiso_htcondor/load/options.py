"""Settles the keys that hold on a node: its own entries' over the pool's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from kiso_htcondor.load import features
from kiso_htcondor.load.report import Report, line_of, listed
from kiso_htcondor.model.experiment import DeploymentEntry, DockerVolume, Kind, Member, Options
from kiso_htcondor.model.releases import is_numbered, major_of
from kiso_htcondor.model.releases.advisories import lapse_of_support

POOL_KINDS = (Kind.MANAGER, Kind.PERSONAL)  # whose entries speak for the whole pool


def settle(
    node: str,
    own: Sequence[DeploymentEntry],
    pool: Sequence[DeploymentEntry],
    defaults: Options,
    report: Report,
) -> Options:
    values: dict[str, Any] = {}
    places = {}
    overriding = [entry for entry in own if entry.kind not in POOL_KINDS]
    sources = {"version": (own, pool), "source": (own, pool), "gpus": (own,), "join": (own,)}
    for key, groups in {**sources, **features.sources(own, overriding, pool)}.items():
        if setters := _setters(key, *groups):
            _refuse_conflict(node, key, setters, report)
            values[key], places[key] = getattr(setters[0], key), setters[0].key_places[key]
    if setters := _setters("pegasus", overriding, pool):
        values["pegasus"] = any(entry.pegasus for entry in setters)
        places["pegasus"] = setters[0].key_places["pegasus"]
    if setters := _setters("shared_dirs", overriding, pool):
        folders = (folder for entry in setters for folder in entry.shared_dirs or ())
        values["shared_dirs"] = tuple(dict.fromkeys(folders))
        places["shared_dirs"] = setters[0].key_places["shared_dirs"]
    if any(entry.kind in (Kind.EXECUTE, Kind.PERSONAL) for entry in own):
        volumes = _volumes(node, pool, report) | _volumes(node, overriding, report)
        values["docker_volumes"] = tuple(volume for volume, _ in volumes.values())
        for _, entry in volumes.values():
            places["docker_volumes"] = entry.key_places["docker_volumes"]
    options = replace(defaults, **values, key_places=places)
    # A distribution looks after its own builds.
    version = options.version
    if is_numbered(version) and options.source != "distro" and (lapse := lapse_of_support(version)):
        fix = "move `version` on, by one major version for each `up`"
        report.notice(places["version"], lapse, fix)
    return options


def _setters(key: str, *groups: Sequence[DeploymentEntry]) -> list[DeploymentEntry]:
    """Those of the first group in which any entry has the key."""
    found = ([entry for entry in group if getattr(entry, key) is not None] for group in groups)
    return next(filter(None, found), [])


def _refuse_conflict(node: str, key: str, setters: list[DeploymentEntry], report: Report) -> None:
    def shown(value: str | bool) -> str:
        words: dict[str | bool, str] = {True: "auto" if key == "gpus" else "true", False: "false"}
        return f"`{key}: {words.get(value, value)}`"

    first = getattr(setters[0], key)
    for entry in (entry for entry in setters if getattr(entry, key) != first):
        clash = f"`{key}` differs from that"
        if isinstance(first, str | bool):
            clash = f"{shown(getattr(entry, key))} conflicts with {shown(first)}"
        report.error(
            entry.key_places[key],
            f"{clash} at {setters[0].key_places[key]}: both entries match {node}",
            "make the two agree, or remove one of them",
        )


def _volumes(
    node: str, entries: Sequence[DeploymentEntry], report: Report
) -> dict[str, tuple[DockerVolume, DeploymentEntry]]:
    volumes: dict[str, tuple[DockerVolume, DeploymentEntry]] = {}
    for entry in entries:
        for volume in entry.docker_volumes:
            first, owner = volumes.setdefault(volume.name.upper(), (volume, entry))
            if first != volume:
                report.error(
                    entry.key_places["docker_volumes"],
                    f"the volume {volume.name} conflicts with the one at "
                    f"{owner.key_places['docker_volumes']}: both entries match {node}",
                    "make the two agree, or rename one of them",
                )
    return volumes


def check_versions(members: Sequence[Member], report: Report) -> None:
    majors = {
        major_of(version): member.options.key_places["version"]
        for member in members
        if is_numbered(version := member.options.version)
    }
    if majors and max(majors) - min(majors) > 1:
        report.error(
            majors[min(majors)],
            f"HTCondor {min(majors)} cannot share a pool with HTCondor {max(majors)}, "
            f"asked for at {line_of(majors[max(majors)])}",
            "choose versions that are at most one major version apart",
        )


def settle_shared_dirs(members: Sequence[Member], report: Report) -> list[Member]:
    """Leave `shared_dirs` only on each zone's exporting submit node and the nodes that mount."""
    if not any(member.options.shared_dirs for member in members):
        return list(members)
    exporters = defaultdict(list)
    for member in members:
        if member.submits and member.options.shared_dirs:
            exporters[member.node.zone].append(member)
    for rivals in exporters.values():
        if len(rivals) > 1:
            report.error(
                rivals[0].options.key_places["shared_dirs"],
                f"`shared_dirs` is ambiguous: the submit nodes {listed(m.name for m in rivals)} "
                "are on one network, and only one can export",
                "give the others a submit entry of their own, with `shared_dirs: []`",
            )
    settled = []
    for member in members:
        exporter = next(iter(exporters.get(member.node.zone, ())), None)
        folders = _folders_of(member, exporter.options.shared_dirs if exporter else (), report)
        if folders != member.options.shared_dirs:
            member = replace(member, options=replace(member.options, shared_dirs=folders))
        settled.append(member)
    return settled


def _folders_of(member: Member, exported: tuple[str, ...], report: Report) -> tuple[str, ...]:
    if member.submits or not member.executes:
        return member.options.shared_dirs if member.submits else ()
    own = _setters("shared_dirs", [entry for entry in member.entries if entry.kind is Kind.EXECUTE])
    if not own:
        return exported
    if missing := [folder for folder in member.options.shared_dirs if folder not in exported]:
        report.error(
            own[0].key_places["shared_dirs"],
            f"no submit node on the network of these execute nodes exports {listed(missing)}",
            "set `shared_dirs` on the central manager's entry instead",
        )
    return member.options.shared_dirs
