"""Reads `autoscale`, and refuses it on machines that must not, or cannot, be stopped."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from kiso_htcondor.load.document import Map
from kiso_htcondor.load.report import Report, line_of, listed, quoted
from kiso_htcondor.model.experiment import Autoscale, DeploymentEntry, Kind, Member

_SWITCHED_BY_US = ("vagrant", "chameleon", "kiso")  # "kiso": its `check` does not tell the testbed
_OWN_ENTRY = "give `autoscale` to an execute entry whose labels only execute nodes have"


def read_autoscale(entry: Map, position: int, report: Report) -> Autoscale | None:
    if "autoscale" not in entry:
        return None
    if entry.get("kind", "execute") != "execute":
        message = f"a {entry['kind']} node never sleeps, so its entry cannot have `autoscale`"
        report.error(entry.place("autoscale"), message, _OWN_ENTRY)
        return None
    written = entry.child("autoscale")
    fields = {"min": "least", "idle_seconds": "idle_seconds", "timeout_seconds": "timeout_seconds"}
    return Autoscale(position, **{f: int(written[k]) for k, f in fields.items() if k in written})


def check_autoscale(
    entries: Sequence[DeploymentEntry], members: Sequence[Member], report: Report, *, complete: bool
) -> None:
    scaled: defaultdict[int, list[Member]] = defaultdict(list)
    for member in members:
        for entry in member.entries if member.options.autoscale else ():
            scaled[id(entry)].append(member)
    for entry in entries:
        if not (rule := entry.autoscale):
            continue
        place, own = entry.key_places["autoscale"], scaled[id(entry)]
        if complete and rule.least > len(own):
            message = f"`min` is {rule.least}, and this entry has {len(own)} machine(s)"
            report.error(place, message, "lower `min`, or add machines with the entry's labels")
        if fixed := [member.name for member in own if member.kinds != (Kind.EXECUTE,)]:
            message = f"{listed(fixed)} cannot sleep: a node that manages or submits never does"
            report.error(place, message, _OWN_ENTRY)
        if twice := next((member for member in own if member.options.autoscale != rule), None):
            other = line_of(twice.options.key_places["autoscale"])
            message = f"{twice.name} has `autoscale` already, from {other}"
            report.error(place, message, "keep one of the two")
        _check_sites(entry, own, report)


def _check_sites(entry: DeploymentEntry, members: Sequence[Member], report: Report) -> None:
    unable: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for node in (member.node for member in members):
        if node.testbed == "ssh":
            if lacking := [f"`{key}`" for key in ("start", "stop") if key not in node.settings]:
                what = " and ".join(lacking)
                fix = f"add {what} to the site, or to each machine"
                unable[f"the site {quoted(node.site)} has no {what} command", fix].append(node.name)
        elif node.testbed not in _SWITCHED_BY_US:
            fix = "give these machines an execute entry of their own, without `autoscale`"
            unable[f"{node.testbed} cannot stop and start machines", fix].append(node.name)
    for (why, fix), names in unable.items():
        report.error(entry.key_places["autoscale"], f"{listed(names)} cannot sleep: {why}", fix)
