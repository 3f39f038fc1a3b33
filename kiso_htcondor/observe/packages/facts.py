"""What the probe found, as typed values."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from kiso_htcondor.model.releases import release_of
from kiso_htcondor.observe.packages.platform import Platform


class Reach(Enum):
    SERVED = "served"
    MISSING = "missing"  # the server answers, and has nothing for this platform
    UNREACHABLE = "unreachable"


@dataclass(frozen=True)
class Offer:
    """The builds of HTCondor that one source has, by fresh lists."""

    builds: tuple[str, ...] = ()
    candidate: str | None = None  # the one that apt would take
    complaint: str = ""  # why there may be more


@dataclass(frozen=True)
class PackageFacts:
    platform: Platform
    condor_version: str | None = None  # as 25.0.13; None unless it is wholly installed
    build: str | None = None  # its package's version, as 25.0.13-1+deb13
    held: bool = False  # by `apt-mark hold`
    codename: str = ""
    sources: str = ""  # a checksum of the files that name its package sources and pins
    lacking_tools: tuple[str, ...] = ()
    python: str | None = None  # a path that the controller's ansible-core can use
    installed_from: str | None = None  # "distro" or a URL; None unless we installed HTCondor
    commands: frozenset[str] = frozenset()  # of those that the probe looks for
    lacks_downloader: bool = False  # it has neither curl nor wget
    unavailable: frozenset[str] = frozenset()  # optional packages that it once failed to get
    systemd: bool = True
    apparmor: bool = False
    docker_needs_start: bool = False  # its service exists, and is stopped or disabled
    repository_url: str = ""  # the vendor's or the mirror's
    pegasus_url: str = ""
    docker_url: str = ""
    # The next three are asked only when something is to be installed.
    offers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # own sources' versions
    reach: Mapping[str, Reach] = field(default_factory=dict)  # by channel, and "pegasus"
    reasons: Mapping[str, str] = field(default_factory=dict)  # for those that are not served
    offer: Offer | None = None  # asked apart from the rest, of the source that the plan has chosen


def parse(sections: Mapping[str, str]) -> PackageFacts:
    def lines(name: str) -> list[str]:
        return [line for line in sections.get(f"package.{name}", "").splitlines() if line.strip()]

    node = dict(line.split("=", 1) for line in lines("node") if "=" in line)
    source, unavailable = _read_record(sections.get("package.record", ""))
    commands = frozenset(lines("commands"))
    answers = [(*line.split(" ", 2), "")[:3] for line in lines("repositories")]
    release = release_of(node.get("condor", ""))
    return PackageFacts(
        platform=Platform.from_fields(node),
        condor_version=release,
        build=node["condor"] if release else None,
        held=bool(node.get("held")),
        codename=node.get("codename", ""),
        sources=node.get("sources", ""),
        lacking_tools=tuple(lines("lacking")),
        python=node.get("python") or None,
        installed_from=source,
        commands=commands,
        lacks_downloader=commands.isdisjoint(["curl", "wget"]),
        unavailable=unavailable,
        systemd="systemd" in node,
        apparmor="apparmor" in node,
        docker_needs_start=node.get("LoadState") == "loaded"
        and (node.get("ActiveState") != "active" or node.get("UnitFileState") == "disabled"),
        repository_url=node.get("repository", ""),
        pegasus_url=node.get("pegasus", ""),
        docker_url=node.get("docker", ""),
        offers=_own_offers(lines("offers"), source),
        reach={subject: Reach(outcome) for subject, outcome, _ in answers},
        reasons={subject: reason for subject, _, reason in answers if reason},
    )


def _read_record(record: str) -> tuple[str | None, frozenset[str]]:
    """A damaged record counts as none here. The role, which writes it, reports it."""
    try:
        stored = json.loads(record)
        source, unavailable = stored["source"], frozenset(stored.get("unavailable", ()))
    except (ValueError, KeyError, TypeError):
        return None, frozenset()
    return source if isinstance(source, str) else None, unavailable


def _own_offers(lines: list[str], our_source: str | None) -> dict[str, tuple[str, ...]]:
    offers: dict[str, tuple[str, ...]] = {}
    for line in lines:
        name, version, origin = (*map(str.strip, line.split("|")), "", "")[:3]
        ours = origin.startswith((f"{our_source}/repo/", "kiso-htcondor"))
        if version and not ours and not origin.endswith("Sources"):
            offers[name] = (*offers.get(name, ()), version)
    return offers
