"""What the manager accepts from each advertiser, and how visitors rank. Read after the user's."""

from __future__ import annotations

from collections.abc import Iterable

from kiso_htcondor.condor.names import GUEST_DOMAIN, GUEST_SUFFIX, VISITOR_DOMAIN, guest_identity
from kiso_htcondor.condor.tokens import NODE_DOMAIN, READER_DOMAIN
from kiso_htcondor.model.experiment import Kind
from kiso_htcondor.model.node_files import PROBE_USER
from kiso_htcondor.model.records import PoolRecord

ACL_FILE = "80-senders"
BARRED_FILE = "81-barred"
PROBE_GUARD_FILE = "95-probe-guard"

# The collector writes AuthenticatedIdentity itself. A schedd also sends an ad for each of its
# users, whose Name is the user's.
_NAMES = """\
KISO_SENDER = splitUserName(AuthenticatedIdentity ?: "")
KISO_FOR_A_USER = (MyType =?= "Submitter" && SlotID =?= undefined && regexp("@", Name))
KISO_OWN_NAME = \\
  substr(strcat("@", $(KISO_FOR_A_USER) ? ScheddName : Name), -size(Machine) - 1) \\
  =?= strcat("@", Machine)
KISO_FROM_NODE = Machine =?= $(KISO_SENDER)[0] \\
  && (!$(KISO_FOR_A_USER) || member(Machine, {submitters}))
"""
_VISITORS_AND_GUESTS = """\
KISO_MEMBERS = {members}
KISO_NOT_OUR_USER = !regexp("@.*@", Name) && splitUserName(Name)[1] != "$(UID_DOMAIN)" \\
  && !member(splitUserName(Name)[1], $(KISO_MEMBERS))
# HTCondor lets a session outlive its token.
KISO_EXPIRED = {expired}
KISO_GUEST_DOMAIN = strcat(".", $(KISO_SENDER)[0], "{suffix}")
KISO_FROM_GUEST = substr(Machine, -size($(KISO_GUEST_DOMAIN))) =?= $(KISO_GUEST_DOMAIN) \\
  && (!$(KISO_FOR_A_USER) || $(KISO_NOT_OUR_USER))
KISO_FROM_VISITOR = $(KISO_FOR_A_USER) ? ($(KISO_NOT_OUR_USER)) \\
  : (!member(Name, $(KISO_MEMBERS)) && splitUserName(Name)[0] != "$(UID_DOMAIN)" \\
    && substr(Machine, -{suffix_length}) != "{suffix}")
# The users of any other domain rank behind all of ours.
ACCOUNTANT_LOCAL_DOMAIN = $(UID_DOMAIN)
"""
_RULE = f"""\
COLLECTOR_REQUIREMENTS = ($(COLLECTOR_REQUIREMENTS:true)) && ( \\
  !member($(KISO_SENDER)[1], {{"{NODE_DOMAIN}", "{GUEST_DOMAIN}", "{VISITOR_DOMAIN}"}}) \\
  || $(KISO_OWN_NAME) && !($(KISO_EXPIRED:false)) \\
  && ($(KISO_SENDER)[1] == "{NODE_DOMAIN}" ? ($(KISO_FROM_NODE)) \\
    : $(KISO_SENDER)[1] == "{GUEST_DOMAIN}" ? ($(KISO_FROM_GUEST:false)) \\
    : ($(KISO_FROM_VISITOR:false))))
"""


def advertiser_rules(record: PoolRecord) -> str:
    members = record.members.values()
    submitters = _listed(each.machine for each in members if Kind.SUBMIT.value in each.kinds)
    expired = (
        f'AuthenticatedIdentity == "{guest_identity(name, guest.purposes)}" '
        f"&& time() > {guest.expires}"
        for name, guest in sorted(record.guests.items())
    )
    others = _VISITORS_AND_GUESTS.format(
        expired=" || ".join(expired) or "false",
        members=_listed(each.machine for each in members),
        suffix=GUEST_SUFFIX,
        suffix_length=len(GUEST_SUFFIX),
    )
    has_others = record.visitors or record.guests
    return _NAMES.format(submitters=submitters) + (others if has_others else "") + _RULE


def denied_readers(record: PoolRecord) -> list[str]:
    """The identities of the revoked nodes. Another node may since have taken such a name."""
    revoked = record.revoked_nodes
    staying = {own.machine for i, own in record.members.items() if i not in revoked}
    machines = sorted(set(revoked.values()) - staying)
    return [f"{name}@{domain}/*" for name in machines for domain in (NODE_DOMAIN, READER_DOMAIN)]


def barred_files(record: PoolRecord) -> dict[str, str]:
    """For a submit node. A denial also holds for open sessions, which a void token does not end."""
    denied = ", ".join(denied_readers(record))
    return {BARRED_FILE: f"# Revoked nodes.\nDENY_READ = $(DENY_READ) {denied}\n"} if denied else {}


def probe_guard(*, our_negotiator: bool) -> str:
    """A visitor can write any Owner, but the negotiator overwrites the priority in a job's ad."""
    start = "SLOT_TYPE_$(KISO_PROBE)_START"
    if not our_negotiator:
        return f"{start} = false\n"
    return (
        f'{start} = TARGET.Owner =?= "{PROBE_USER}" \\\n'
        "  && (TARGET.SubmitterUserPrio ?: 0) < $(REMOTE_PRIO_FACTOR) / 4\n"
    )


def _listed(machines: Iterable[str]) -> str:
    return "{" + ", ".join(f'"{machine}"' for machine in sorted(machines)) + "}"
