"""From the file's wishes and what the nodes have, to what `htcondor_install` does on each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from kiso_htcondor.base.errors import Finding, StepError
from kiso_htcondor.load.report import listed
from kiso_htcondor.model.experiment import Pool
from kiso_htcondor.model.records import DISTRO, PackageRecord
from kiso_htcondor.model.releases import channel_of, pattern_of, satisfies
from kiso_htcondor.model.releases.advisories import is_open
from kiso_htcondor.observe.packages import PackageFacts
from kiso_htcondor.observe.packages.probe import is_offline
from kiso_htcondor.plan.packages.newest import later_build, newest_build, releases_for_update
from kiso_htcondor.plan.packages.software import plan_software
from kiso_htcondor.plan.packages.source import Choice, Request
from kiso_htcondor.plan.packages.versions import select

_NAMES_IN_A_NOTE = 4


@dataclass(frozen=True)
class NodePackages:
    variables: Mapping[str, Any]  # of the role
    changes: tuple[str, ...]  # empty when the role need not run
    notes: tuple[str, ...]
    repository: str | None  # None for the node's own package sources
    channel: str
    replaces_condor: bool  # drain before the role, and restart after it
    installs: bool  # a first HTCondor, or another release than it has
    build: str | None  # that it has afterwards, where that is known
    is_open: bool  # that build has a known way in, or its source would not say

    @property
    def brings_apptainer(self) -> bool:
        return "apptainer" in self.variables["htcondor_install_packages"]


@dataclass(frozen=True)
class PoolPackages:
    nodes: dict[str, NodePackages]
    record: dict[str, PackageRecord]  # by node id, for the pool's record
    findings: list[Finding]  # of nodes that are not in `nodes`
    notes: list[str]


def plan_packages(
    pool: Pool,
    facts: Mapping[str, PackageFacts],
    recorded: Mapping[str, PackageRecord],
    extras: Mapping[str, Collection[str]],
) -> PoolPackages:
    requests = [Request(m, facts[m.name]) for m in pool.members if m.name in facts]
    origins = _origins(pool, facts, recorded)
    selection = select(requests, origins)
    majors = selection.compatible_majors

    nodes, findings = {}, []
    notes: dict[str, list[str]] = defaultdict(list)
    for request in requests:
        member, name = request.member, request.member.name
        try:
            if name in selection.refusals:
                raise selection.refusals[name]
            choice = selection.choices[name]
            own = nodes[name] = _plan_node(request, choice, extras.get(name, ()), majors)
        except StepError as error:
            findings.append(error.about(member.node))
            continue
        if choice.channel:
            platform, open_build = str(request.facts.platform), own.build if own.is_open else None
            origins[name] = PackageRecord(choice.source, choice.channel, platform, open_build)
        for note in own.notes:
            notes[note].append(name)
    worded = [f"{listed(names, _NAMES_IN_A_NOTE)}: {note}" for note, names in notes.items()]
    record = {
        member.node.id: origin if member.may_sleep else replace(origin, open_build=None)
        for member in pool.members
        if (origin := origins.get(member.name))
    }
    return PoolPackages(nodes, record, findings, worded)


def _origins(
    pool: Pool, facts: Mapping[str, PackageFacts], recorded: Mapping[str, PackageRecord]
) -> dict[str, PackageRecord]:
    """Of the nodes that have HTCondor, manager first. The record speaks for unreachable ones."""
    found = {}
    for member in sorted(pool.members, key=lambda member: not member.manages):
        if node := facts.get(member.name):
            if node.condor_version:
                channel = channel_of(node.condor_version)
                found[member.name] = PackageRecord(node.installed_from, channel, str(node.platform))
        elif member.node.id in recorded:
            found[member.name] = recorded[member.node.id]
    return found


def _plan_node(
    request: Request, choice: Choice, extras: Collection[str], majors: range
) -> NodePackages:
    facts = request.facts
    installs = facts.condor_version is None or choice.replaces
    from_vendor = installs and choice.source != DISTRO
    software = plan_software(request.member, facts, extras, gets_vendors_build=from_vendor)
    releases, changes = _releases(request, choice, majors), [*_describe(request, choice)]
    if installs:
        new = build = newest_build(request, releases, choice.origin)
    else:
        new = later_build(request)
        build = new or facts.build
    if updates := bool(new and not installs):
        releases = releases_for_update(request)
        changes.append(f"update HTCondor {facts.build}, which has a known way in, to {new}")
    variables = {
        "htcondor_install_source": choice.repository or DISTRO,
        "htcondor_install_channel": choice.channel or "",
        "htcondor_install_releases": releases,
        "htcondor_install_build": new or "",
        "htcondor_install_pegasus_source": software.pegasus_source,
        "htcondor_install_docker_source": software.docker_source,
        "htcondor_install_packages": software.packages,
        "htcondor_install_optional_packages": software.optional_packages,
        "htcondor_install_services": software.services,
    }
    return NodePackages(
        variables,
        (*changes, *software.changes),
        (*_remarks(request, choice), *software.notes),
        repository=choice.repository,
        channel=choice.channel or "",
        replaces_condor=choice.replaces or updates,
        installs=installs,
        build=build,
        is_open=is_open(build) if build else facts.offer is not None,
    )


def _releases(request: Request, choice: Choice, majors: range) -> list[str]:
    if choice.version is None:
        minor = "0.*" if request.version == "lts" else "*"
        return [f"{major}.{minor}" for major in majors]
    if choice.source == DISTRO and choice.changes and not choice.replaces:
        # The node's lists may be stale, so any release that suits the file and the pool will do.
        return [pattern_of(request.numbered_version or choice.channel)]
    return [pattern_of(choice.version)]


def _describe(request: Request, choice: Choice) -> Iterator[str]:
    if not choice.changes:
        return
    origin, installed = choice.origin, request.facts.condor_version
    if choice.replaces:
        yield f"replace HTCondor {installed} with {choice.version} from {origin}"
    elif installed:
        yield f"take later HTCondor packages from {origin}"
    else:
        yield f"install HTCondor {choice.version + ' ' if choice.version else ''}from {origin}"


def _remarks(request: Request, choice: Choice) -> Iterator[str]:
    options = request.member.options
    if choice.note:
        yield choice.note
    if is_offline(request.member):
        other_version = not satisfies(choice.version or "", options.version)
        if other_version or options.source not in ("auto", DISTRO):
            yield "a rehearsal has no network, so `version` and `source` are not followed"
