"""What a user can do about a build that has a known way in, where `up` finds no later one."""

from __future__ import annotations

from kiso_htcondor.model.experiment import Member
from kiso_htcondor.model.releases import LTS_CHANNELS, build_order, channel_of, major_of
from kiso_htcondor.model.releases.advisories import is_open, lapse_of_support, table
from kiso_htcondor.observe.packages import PackageFacts
from kiso_htcondor.plan.packages import NodePackages


def ways_to_a_sound_build(member: Member, facts: PackageFacts, own: NodePackages) -> str:
    offer, version = facts.offer, member.options.version
    if offer is None:
        return "Run `kiso-htcondor up`, which updates it if its source has a later build."
    sound = max((b for b in offer.builds if not is_open(b)), key=build_order, default=None)
    if facts.held:
        return "Run `sudo apt-mark unhold condor` on it, so that `up` can update it."
    if sound and offer.candidate and build_order(offer.candidate) < build_order(sound):
        return f"Remove the pin in its /etc/apt/preferences.d that keeps {sound} out."
    if sound:
        line = channel_of(sound.split(":")[-1])
        return f'Its source has {sound}, so set `version` to "{line}".'
    if offer.complaint:
        return f"Mend its package sources, which say: {offer.complaint.splitlines()[0]}."
    lts = LTS_CHANNELS[0]
    if not own.repository:
        ways = "Add its system's security updates to its package sources, or set `source: vendor`"
        return f"{ways}, for a release after {table().last_open[lts]}."
    if major_of(own.channel) < major_of(lts) and lapse_of_support(own.channel):
        return f'Set `version` to "{lts}", for a release after {table().last_open[lts]}.'
    unpin = f'set `version` to "{own.channel}", and ' if version and version != own.channel else ""
    last = table().last_open.get(own.channel)  # a newer line is open only while it has no build
    release = f"a release after {last}" if last else f"a release of {own.channel}"
    return f"When its source has {release}, {unpin}run `kiso-htcondor up`."
