"""Choose where one node gets HTCondor."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.model.experiment import Member
from kiso_htcondor.model.records import DISTRO, PackageRecord
from kiso_htcondor.model.releases import (
    OLDEST_MAJOR,
    channel_of,
    is_numbered,
    numbers,
    release_of,
    satisfies,
)
from kiso_htcondor.observe.packages import PackageFacts, Reach
from kiso_htcondor.observe.packages.probe import is_offline
from kiso_htcondor.plan.packages import builds


@dataclass(frozen=True)
class Choice:
    source: str | None  # as in PackageRecord
    version: str | None  # a channel or a release; None where only the node can tell
    replaces: bool = False
    changes: bool = True
    note: str = ""

    @property
    def channel(self) -> str | None:
        return channel_of(self.version) if self.version else None

    @property
    def repository(self) -> str | None:
        return None if self.source == DISTRO else self.source

    @property
    def origin(self) -> str:
        return self.repository or "the node's own package sources"


@dataclass(frozen=True)
class Request:
    """One node's `version` and `source`, with what the node has."""

    member: Member
    facts: PackageFacts

    @property
    def version(self) -> str | None:
        return None if is_offline(self.member) else self.member.options.version

    @property
    def numbered_version(self) -> str | None:
        return self.version if is_numbered(self.version) else None

    @property
    def source(self) -> str:
        return DISTRO if is_offline(self.member) else self.member.options.source

    @property
    def is_met(self) -> bool:
        installed, origin = self.facts.condor_version, self.facts.installed_from
        if not installed or not satisfies(installed, self.version):
            return False
        wanted = DISTRO if self.source == DISTRO else self.facts.repository_url
        return self.source == "auto" or origin in (None, wanted)

    def where(self, key: str) -> str:
        place = self.member.options.key_places.get(key)
        return f"`{key}` ({place})" if place else f"`{key}`"


def choose(request: Request, default_channel: str, pool: Collection[PackageRecord]) -> Choice:
    """Raise StepError where the node cannot be served."""
    facts = request.facts
    if request.is_met:
        return Choice(facts.installed_from, facts.condor_version, changes=False)
    if not facts.platform.supported:
        raise _no_build(request, None)
    if request.source == DISTRO:
        return _from_distro(request)

    version = request.numbered_version or default_channel
    reach = _reach(request, channel_of(version))
    if request.source == "auto" and (choice := _fall_back(request, version, reach, pool)):
        return choice
    if reach is Reach.MISSING:
        raise _no_build(request, channel_of(version))
    if reach is Reach.UNREACHABLE:
        raise _outage(request, pool)
    return Choice(facts.repository_url, version, _replaces(facts, version))


def _reach(request: Request, channel: str) -> Reach:
    facts = request.facts
    if request.source in ("auto", "vendor") and builds.vendor_lacks(facts.platform, channel):
        return Reach.MISSING
    if channel in facts.reach:
        return facts.reach[channel]
    answered = any(reach is not Reach.UNREACHABLE for reach in facts.reach.values())
    return Reach.SERVED if answered else Reach.UNREACHABLE


def _fall_back(
    request: Request, version: str, reach: Reach, pool: Collection[PackageRecord]
) -> Choice | None:
    """Return the node's own sources where `auto` takes them."""
    platform = request.facts.platform
    alike = {other.source for other in pool if other.platform == str(platform)}
    if reach is Reach.SERVED:
        if alike != {DISTRO}:
            return None
        why = "the pool's other nodes came from there"
    elif reach is Reach.MISSING:
        why = f"the vendor has no {channel_of(version)} build for {platform}"
    else:
        if DISTRO not in alike and any(other.from_repository for other in pool):
            return None
        why = "the vendor's repository cannot be reached"

    release = _own_release(request)
    sources_known = "condor" in request.facts.offers or builds.knows_distro(platform)
    if release is None and (reach is Reach.SERVED or sources_known):
        return None
    note = f"HTCondor comes from the node's own package sources, because {why}"
    expected = release or request.numbered_version
    return Choice(DISTRO, expected, _replaces(request.facts, release), note=note)


def _from_distro(request: Request) -> Choice:
    facts, release = request.facts, _own_release(request)
    offered = _own_releases(facts)
    if release is None and "condor" in facts.offers:
        raise StepError(
            f"the node's own package sources have HTCondor {', '.join(offered) or 'before 23'}, "
            f"not {request.version or 'a release that works here'}",
            f"Change {request.where('version')}, or set {request.where('source')} to `vendor`.",
            code="package_unavailable",
        )
    version = release or request.numbered_version
    return Choice(DISTRO, version, _replaces(facts, version))


def _own_releases(facts: PackageFacts) -> list[str]:
    """Newest first."""
    versions = facts.offers.get("condor") or [builds.distro_release(facts.platform) or ""]
    releases = {release for release in map(release_of, versions) if release}
    usable = (release for release in releases if numbers(release)[0] >= OLDEST_MAJOR)
    return sorted(usable, key=numbers, reverse=True)


def _own_release(request: Request) -> str | None:
    releases = _own_releases(request.facts)
    return next((release for release in releases if satisfies(release, request.version)), None)


def _replaces(facts: PackageFacts, version: str | None) -> bool:
    return facts.condor_version is not None and not satisfies(facts.condor_version, version)


def _no_build(request: Request, channel: str | None) -> StepError:
    facts, platform = request.facts, request.facts.platform
    served = [c for c in facts.reach if c != "pegasus" and _reach(request, c) is Reach.SERVED]
    is_mirror = request.source not in ("auto", "vendor", DISTRO)
    channels = served if is_mirror else served or builds.vendor_channels(platform)
    others = sorted(set(channels) - {channel})
    ways = (
        [f"set this node's {request.where('version')} to {' or '.join(others)}"] if others else []
    )
    if own := _own_releases(facts):
        ways.append(f"set `source: distro` and no `version`, for the node's own {own[0]}")
    systems = builds.systems_with(platform.architecture, channel if others else None)
    if is_mirror:
        ways.append(f"check {request.where('source')}: it names the folder that holds repo/keys")
    elif systems := [system for system in systems if system != platform.system]:
        ways.append(f"use an image of {', '.join(systems)}")
    fix = "; or ".join(ways) or "Use an x86_64 or aarch64 machine"
    subject = f"{facts.repository_url} has" if is_mirror else "there is"
    return StepError(
        f"{subject} no build of HTCondor {channel + ' ' if channel else ''}for {platform}",
        f"{fix[0].upper()}{fix[1:]}.",
        facts.reasons.get(channel or "", ""),
        code="package_unavailable",
    )


def _outage(request: Request, pool: Collection[PackageRecord]) -> StepError:
    facts = request.facts
    cause = f"the node cannot reach the HTCondor repository at {facts.repository_url}"
    if request.source == "auto":
        if any(other.from_repository for other in pool):
            cause += ", which the pool was installed from"
        else:
            wanted = f" {request.version}" if request.version else ""
            cause += f", and its own package sources have no HTCondor{wanted}"
    return StepError(
        cause,
        "Check the node's route, DNS and proxy, and run `kiso-htcondor up` again; "
        f"or set {request.where('source')} to a mirror's URL.",
        next((why for subject, why in sorted(facts.reasons.items()) if subject != "pegasus"), ""),
        code="package_unavailable",
    )
