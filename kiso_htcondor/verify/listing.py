"""What `condor_status` shows."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, urlsplit

from kiso_htcondor.errors import StepError
from kiso_htcondor.model import Member, Pool
from kiso_htcondor.observe import Survey
from kiso_htcondor.plan.config import daemons, intervals
from kiso_htcondor.plan.network import safe_name
from kiso_htcondor.plan.overrides import slowest_update
from kiso_htcondor.plan.slots import PROBE_SLOT_ATTRIBUTE

Ad = Mapping[str, Any]

_ATTRIBUTES = [
    *("MyAddress", "DaemonStartTime", "State", "SlotType", "Arch", PROBE_SLOT_ATTRIBUTE),
    *("Cpus", "Memory", "TotalSlotCpus", "TotalSlotMemory", "TotalSlotDisk", "TotalSlotGPUs"),
    *("Start", "BackfillSlot", "Draining", "Activity", "GlobalJobId", "JobStart", "MyCurrentTime"),
    *("HasDocker", "DockerOfflineReason", "HasSingularity", "SingularityOfflineReason"),
]


@dataclass(frozen=True)
class Contact:
    """An address as a daemon advertises it."""

    public: tuple[str, int]
    private: tuple[str, int]
    network: str
    calls_back: bool  # through CCB

    @classmethod
    def parse(cls, text: str) -> Contact:
        parts = urlsplit("//" + text.strip("<>"))
        query = parse_qs(parts.query)
        public = (parts.hostname or "", parts.port or 0)
        private = cls.parse(query["PrivAddr"][0]).public if "PrivAddr" in query else public
        return cls(public, private, query.get("PrivNet", [""])[0], "CCBID" in query)

    def dialled_from(self, zone: str) -> tuple[str, int] | None:
        if self.network == safe_name(zone):
            return self.private
        return None if self.calls_back else self.public


class Listing:
    def __init__(
        self, ads: Iterable[Ad], machines: Mapping[str, str], max_age: int, error: str = ""
    ) -> None:
        self.error = error
        self._machines, self._max_age = machines, max_age
        self._ads: defaultdict[tuple[str, str], list[Ad]] = defaultdict(list)
        for ad in sorted(ads, key=lambda ad: ad["Age"]):
            self._ads[ad["Machine"], ad["Daemon"]].append(ad)

    def ads(self, member: Member, daemon: str) -> list[Ad]:
        """The collector keeps a dead daemon's ads for minutes; those do not count."""
        ads = self.all_ads(self._machines.get(member.name, ""), daemon)
        return ads if any(ad["Age"] <= self._max_age for ad in ads) else []

    def missing(self, member: Member, but: Collection[str] = ()) -> list[str]:
        return [name for name in daemons(member) if name not in but and not self.ads(member, name)]

    def contact(self, member: Member, daemon: str) -> Contact | None:
        ads = self.ads(member, daemon)
        return Contact.parse(ads[0]["MyAddress"]) if ads else None

    def lacks_call_back(self, member: Member) -> bool:
        contacts = (self.contact(member, daemon) for daemon in ("startd", "schedd"))
        return any(contact and not contact.calls_back for contact in contacts)

    def job_slots(self, member: Member) -> list[Ad]:
        return [ad for ad in self.ads(member, "startd") if not ad.get(PROBE_SLOT_ATTRIBUTE)]

    def all_ads(self, machine: str, daemon: str) -> list[Ad]:
        """Newest first."""
        return self._ads.get((machine, daemon), [])


def read_listing(
    survey: Survey,
    pool: Pool,
    machines: Mapping[str, str],
    awaited: Iterable[Member] = (),
    seconds: float = 0,
    but: Collection[str] = (),
) -> Listing:
    """Ask the manager, waiting up to `seconds` for the daemons of the awaited members."""
    max_age = 2 * max(intervals(len(pool.members))[0], slowest_update(pool)) + 10
    try:
        answer = survey.call(
            pool.manager,
            "ads",
            attributes=_ATTRIBUTES,
            await_daemons=[
                (machines[m.name], name) for m in awaited for name in daemons(m) if name not in but
            ],
            max_age=max_age,
            seconds=seconds,
        )
    except StepError as error:
        return Listing([], machines, max_age, error.cause)
    return Listing(answer["ads"], machines, max_age, answer["error"])


def forget(survey: Survey, pool: Pool, listing: Listing, gone: Iterable[tuple[str, str]]) -> None:
    """Drop the ads of each (machine, daemon) now, rather than when they expire."""
    for machine, daemon in gone:
        ads = listing.all_ads(machine, daemon) + listing.all_ads(machine, f"{daemon} itself")
        queries = "\n".join(
            f'MyType = "Query"\nTargetType = "{ad["MyType"]}"\n'
            f"Name = {json.dumps(ad['Name'])}\nMyAddress = {json.dumps(ad['MyAddress'])}\n"
            for ad in ads
        )
        if queries:
            command = f"condor_advertise -multiple INVALIDATE_{daemon.upper()}_ADS"
            survey.connections.run(pool.manager.node, command, stdin=queries.encode())
