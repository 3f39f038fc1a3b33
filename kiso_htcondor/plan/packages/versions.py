"""Choose releases that work together, for a whole pool."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.model.records import DISTRO, PackageRecord
from kiso_htcondor.model.releases import LTS_CHANNELS, OLDEST_MAJOR, major_of, satisfies
from kiso_htcondor.plan.packages.source import Choice, Request, choose

_NEWEST_CONCEIVABLE_MAJOR = 40


@dataclass
class Selection:
    choices: dict[str, Choice] = field(default_factory=dict)
    refusals: dict[str, StepError] = field(default_factory=dict)
    majors: dict[str, int] = field(default_factory=dict)  # once applied, unreachable nodes too

    @property
    def compatible_majors(self) -> range:
        """What a node may take whose release only the node can tell."""
        majors = self.majors.values()
        return range(
            max(OLDEST_MAJOR, max(majors, default=0) - 1),
            min(majors, default=_NEWEST_CONCEIVABLE_MAJOR) + 2,
        )


def select(requests: Sequence[Request], origins: Mapping[str, PackageRecord]) -> Selection:
    """Try each channel that may be the default. The first that serves the most nodes wins."""
    trials = [
        _try_channel(channel, requests, origins) for channel in _default_channels(requests, origins)
    ]
    return min(trials, key=_shortcomings)


def _shortcomings(trial: Selection) -> tuple[int, int]:
    return len(trial.refusals), sum(choice.source == DISTRO for choice in trial.choices.values())


def _default_channels(
    requests: Sequence[Request], origins: Mapping[str, PackageRecord]
) -> list[str]:
    """A live pool keeps its channel. Nodes with a `version` of their own do not set it."""
    numbered = {request.member.name for request in requests if request.numbered_version}
    lts_only = any(request.version == "lts" for request in requests)
    live = [
        node
        for name, node in origins.items()
        if name not in numbered
        and node.source != DISTRO
        and (not lts_only or satisfies(f"{node.channel}.0", "lts"))
    ]
    if live and live[0].from_repository:
        return [live[0].channel]
    return [*(node.channel for node in live[:1]), *LTS_CHANNELS]


def _try_channel(
    channel: str, requests: Sequence[Request], origins: Mapping[str, PackageRecord]
) -> Selection:
    trial = Selection(majors={name: major_of(node.channel) for name, node in origins.items()})
    distinct = set(origins.values())
    for request in requests:
        name = request.member.name
        try:
            choice = choose(request, channel, distinct)
            _check_release(request, choice)
        except StepError as error:
            trial.refusals[name] = error
        else:
            trial.choices[name] = choice
            if choice.version:
                trial.majors[name] = major_of(choice.version)
    _refuse_gaps(trial, requests, origins)
    return trial


def _check_release(request: Request, choice: Choice) -> None:
    version, installed = choice.version, request.facts.condor_version
    if version is None:
        return
    if major_of(version) < OLDEST_MAJOR:
        raise StepError(
            f"HTCondor {version} is older than {OLDEST_MAJOR}.0, the oldest that is supported",
            f"Set {request.where('version')} to {LTS_CHANNELS[0]}"
            + (", and remove the node's `condor` package." if installed else "."),
            code="version_conflict",
        )
    if installed and abs(gap := major_of(version) - major_of(installed)) > 1:
        step = major_of(installed) + (1 if gap > 0 else -1)
        raise StepError(
            f"HTCondor {installed} is installed, and {version} is more than one major version away",
            f'Set {request.where("version")} to "{step}.0" and run `kiso-htcondor up` first; '
            "or remove the node's `condor` package to start afresh.",
            code="version_conflict",
        )


def _refuse_gaps(
    trial: Selection, requests: Sequence[Request], origins: Mapping[str, PackageRecord]
) -> None:
    """Refuse each change that would leave two nodes more than one major version apart."""
    changing = {name for name, choice in trial.choices.items() if choice.changes}
    accepted = {name: major for name, major in trial.majors.items() if name not in changing}
    first_with: dict[int, str] = {}
    for name, major in accepted.items():
        first_with.setdefault(major, name)
    for request in sorted(requests, key=lambda request: not request.member.manages):
        name = request.member.name
        if name not in changing or name not in trial.majors:
            continue
        major = trial.majors[name]
        far = next((node for other, node in first_with.items() if abs(other - major) > 1), None)
        if far is None:
            accepted[name] = major
            first_with.setdefault(major, name)
            continue
        between = (major + accepted[far]) // 2
        trial.refusals[name] = StepError(
            f"it would get HTCondor {trial.choices[name].version} while {far} has "
            f"{accepted[far]}, and releases more than one major version apart do not work together",
            f'Set {request.where("version")} to "{between}.0" for the nodes of the vendor\'s '
            "repository, or give all nodes one `source` and one image.",
            code="version_conflict",
        )
        del trial.choices[name]
        if name in origins:
            accepted[name] = major_of(origins[name].channel)
            first_with.setdefault(accepted[name], name)
    trial.majors = accepted
