"""Pools and facts with only what the package plan reads."""

from kiso_htcondor.base.errors import Place
from kiso_htcondor.model.experiment import DeploymentEntry, Kind, ManagedPool, Member, Node, Options
from kiso_htcondor.model.releases import CHANNELS
from kiso_htcondor.observe.packages import PackageFacts, Platform, Reach

VENDOR = "http://vendor.invalid"
PEGASUS = "http://pegasus.invalid"
PLACE = Place("experiment.yml", 7)


def member(name, kind=Kind.PERSONAL, *, offline=False, public=False, entry=None, **options):
    node = Node(name, f"id-{name}", "site", "ssh", "site", (name,), PLACE, {"offline": offline})
    options["software"] = frozenset(options.get("software", ()))
    places = {key: PLACE for key in ("version", "source") if key in options}
    entries = (DeploymentEntry(kind, (name,), PLACE, **(entry or {})),)
    reason = "other sites dial it" if public else None
    return Member(node, (kind,), entries, Options(**options, key_places=places), reason)


def pool_of(*members):
    return ManagedPool(members[0], members)


def facts(platform="debian 13 x86_64", *, vendor=Reach.SERVED, pegasus=Reach.SERVED, **more):
    """A fresh node. `vendor` is the answer for every channel."""
    reach = {**dict.fromkeys(CHANNELS, vendor), "pegasus": pegasus}
    defaults = {"repository_url": VENDOR, "pegasus_url": PEGASUS, "reach": reach}
    return PackageFacts(Platform(*platform.split()), **defaults | more)


def installed(release, source=VENDOR, platform="debian 13 x86_64", **more):
    more.setdefault("build", f"{release}-1")
    return facts(platform, condor_version=release, installed_from=source, **more)
