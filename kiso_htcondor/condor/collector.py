"""What `condor_status` shows."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.condor.ads import Ad, Contact
from kiso_htcondor.condor.names import VISITOR_DOMAIN, daemons
from kiso_htcondor.model.experiment import Member
from kiso_htcondor.on_node.errors import ToolError
from kiso_htcondor.remote.host import Host


class Listing:
    def __init__(
        self, ads: Iterable[Ad], machines: Mapping[str, str], max_age: int, error: str = ""
    ) -> None:
        self.error = error
        self.machines, self._max_age = machines, max_age
        self._ads: defaultdict[tuple[str, str], list[Ad]] = defaultdict(list)
        for ad in sorted(ads, key=lambda ad: ad.age):
            # A visitor's machine may have the name of one of ours.
            visits = ad.sender.endswith(f"@{VISITOR_DOMAIN}")
            self._ads[ad.machine, "visitor" if visits else ad.daemon].append(ad)

    def ads(self, member: Member, daemon: str) -> list[Ad]:
        """The collector keeps a dead daemon's ads for minutes; those do not count."""
        ads = self.all_ads(self.machines.get(member.name, ""), daemon)
        return ads if any(ad.age <= self._max_age for ad in ads) else []

    def missing(self, member: Member, ignoring: Collection[str] = ()) -> list[str]:
        return [daemon for daemon in daemons(member, ignoring) if not self.ads(member, daemon)]

    def contact(self, member: Member, daemon: str) -> Contact | None:
        ads = self.ads(member, daemon)
        return Contact.parse(ads[0].address) if ads else None

    def lacks_call_back(self, member: Member) -> bool:
        contacts = (self.contact(member, daemon) for daemon in ("startd", "schedd"))
        return any(contact and not contact.calls_back for contact in contacts)

    def job_slots(self, member: Member) -> list[Ad]:
        return [ad for ad in self.ads(member, "startd") if not ad.probe]

    def machines_of(self, sender: str) -> list[str]:
        """Those whose fresh ads came with that identity's token."""
        fresh = (ad for ads in self._ads.values() for ad in ads if ad.age <= self._max_age)
        return sorted({ad.machine for ad in fresh if ad.sender == sender})

    def all_ads(self, machine: str, daemon: str) -> list[Ad]:
        """Newest first."""
        return self._ads.get((machine, daemon), [])


@dataclass(frozen=True)
class Collector:
    """A pool's collector, asked on the node that runs it, or on one that has joined it."""

    host: Host
    machines: Mapping[str, str]  # a member's name, to its name in HTCondor
    max_age: int  # seconds, past which an ad is a dead daemon's
    among: str | None = None  # narrows a listing, as another's pool may be large

    def listing(
        self, awaited: Iterable[Member] = (), seconds: float = 0, ignoring: Collection[str] = ()
    ) -> Listing:
        """Wait up to `seconds` for the awaited members' daemons. A failure is in its `error`."""
        arguments = {
            "attributes": Ad.attributes(),
            "await_daemons": [
                (self.machines[member.name], daemon)
                for member in awaited
                for daemon in daemons(member, ignoring)
            ],
            "max_age": self.max_age,
            "seconds": seconds,
            **({"among": self.among} if self.among else {}),
        }
        try:
            ads, failure = self.host.call("ads", arguments, raises=[ToolError]), ""
        except ToolError as error:
            ads, failure = [], error.complaint.partition("\n")[0]
        except StepError as error:
            ads, failure = [], error.cause
        return Listing(map(Ad.parse, ads), self.machines, self.max_age, failure)

    def forget(self, listing: Listing, gone: Iterable[tuple[str, str]]) -> None:
        """Drop the ads of each (machine, daemon) now, rather than when they expire."""
        for machine, daemon in gone:
            ads = listing.all_ads(machine, daemon) + listing.all_ads(machine, f"{daemon} itself")
            queries = "\n".join(
                f'MyType = "Query"\nTargetType = "{ad.type}"\n'
                f"Name = {json.dumps(ad.name)}\nMyAddress = {json.dumps(ad.address)}\n"
                for ad in ads
            )
            if queries:
                command = f"condor_advertise -multiple INVALIDATE_{daemon.upper()}_ADS"
                self.host.run(command, stdin=queries.encode())


def advertise_now(host: Host) -> None:
    """A reconfig makes a node's daemons advertise at once, as a restarted collector needs."""
    host.run("condor_reconfig")
