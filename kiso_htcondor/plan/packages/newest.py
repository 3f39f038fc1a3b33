"""Which build a node gets, of those that its source offers."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.model.releases import build_order, channel_of, numbers, pattern_of, release_of
from kiso_htcondor.model.releases.advisories import is_open
from kiso_htcondor.observe.packages import Offer
from kiso_htcondor.plan.packages.source import Request


def releases_for_update(request: Request) -> list[str]:
    """A living node keeps its channel."""
    installed = request.facts.condor_version
    assert installed
    return [pattern_of(request.numbered_version or channel_of(installed))]


def later_build(request: Request) -> str | None:
    """What a node with an open build is updated to. Its administrator's hold or pin stands."""
    facts = request.facts
    if not (facts.offer and facts.build and is_open(facts.build)) or facts.held:
        return None
    preferred = _preferred(facts.offer, _matching(facts.offer, releases_for_update(request)))
    newest = max(preferred, key=build_order, default=facts.build)
    return newest if build_order(newest) > build_order(facts.build) else None


def newest_build(request: Request, releases: Sequence[str], origin: str) -> str | None:
    """What a node installs, or None where only the role can tell. Raises StepError."""
    offer = request.facts.offer
    if offer is None:
        return None
    if matching := _matching(offer, releases):
        return max(_preferred(offer, matching) or matching, key=build_order)
    if offer.complaint or not offer.builds:
        return None
    offered = sorted(set(filter(None, map(release_of, offer.builds))), key=numbers)
    raise StepError(
        f"no HTCondor that matches {' or '.join(releases[:3])} is in {origin}",
        f"Set {request.where('version')} to a release that is offered, or change `source`.",
        f"offered: {', '.join(offered)}",
        code="package_unavailable",
    )


def _matching(offer: Offer, releases: Sequence[str]) -> list[str]:
    return [
        build
        for build in offer.builds
        if any(fnmatchcase(release_of(build) or "", pattern) for pattern in releases)
    ]


def _preferred(offer: Offer, builds: Sequence[str]) -> list[str]:
    """apt's candidate is the newest that the node's pins allow."""
    limit = offer.candidate
    return [build for build in builds if not limit or build_order(build) <= build_order(limit)]
