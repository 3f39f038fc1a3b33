"""Why a node does not work. Each node gets its root cause, not the symptoms that follow."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kiso_htcondor.base.errors import Finding, StepError
from kiso_htcondor.condor import names
from kiso_htcondor.condor.collector import Listing
from kiso_htcondor.model.experiment import Member, Pool
from kiso_htcondor.model.records import Endpoint
from kiso_htcondor.observe import daemons
from kiso_htcondor.pool import LivePool
from kiso_htcondor.remote.connect import for_each
from kiso_htcondor.verify.reach import check_reach

_SKEW_SECONDS = 120
_UP = "Run `kiso-htcondor up`"
_LOGS = {"startd": "StartLog", "schedd": "SchedLog"}


@dataclass(frozen=True)
class Vitals:
    daemons: frozenset[str]
    waiting: bool  # for the manager, before it starts them
    ahead: float  # seconds, of the laptop's clock
    config_error: str | None = None  # with one, nothing below could be read
    unit: Mapping[str, str] = field(default_factory=dict)  # as `systemctl show` has it
    journal: str = ""
    full: Mapping[str, int] = field(default_factory=dict)  # folders, to their free kB
    execute: str = ""
    execute_fault: str = ""
    fatal: Mapping[str, str] = field(default_factory=dict)  # daemons, to their last errors


def diagnose_nodes(
    live: LivePool,
    pool: Pool,
    endpoints: Mapping[str, Endpoint],
    listing: Listing,
    members: Sequence[Member],
) -> dict[str, Finding]:
    """Return the causes that can be shown, by node name. The members include the manager."""
    findings: dict[str, Finding] = {}
    vitals: dict[str, Vitals] = {}
    for member, outcome in for_each(members, lambda member: _read_vitals(live, member)):
        if isinstance(outcome, StepError):
            findings[member.name] = outcome.about(member.node)
        else:
            vitals[member.name] = outcome
    alive = [member for member in members if member.name in vitals]
    for member in alive:
        if finding := on_the_node(member, vitals[member.name]):
            findings[member.name] = finding
    managers = [vitals[member.name] for member in pool.managers if member.name in vitals]
    collectors = [own for own in managers if "collector" in own.daemons and not listing.error]
    # With the collector down, every other node would only repeat that it cannot be reached.
    if len(collectors) == len(pool.managers):
        sound = [m for m in alive if m.name not in findings and m.name in endpoints]
        findings = {**check_reach(live, pool, endpoints, listing, sound), **findings}
    for member in alive:
        skew = vitals[member.name].ahead - managers[0].ahead if managers else 0
        if abs(skew) > _SKEW_SECONDS:
            findings.setdefault(member.name, _clock_skew(member, skew))
    return findings


def not_listed(member: Member, listing: Listing) -> Finding:
    """The finding of last resort, for a node whose daemons show no fault."""
    missing = listing.missing(member)
    return member.node.finding(
        f"its {', '.join(missing)} did not appear in `condor_status`",
        f"Take back your last change to the configuration, or see {_log(missing[-1])} on the node.",
        listing.error,
        code="not_in_collector",
    )


def on_the_node(member: Member, vitals: Vitals) -> Finding | None:
    finding = member.node.finding
    if vitals.config_error is not None:
        return finding(
            "HTCondor cannot read its configuration",
            f"{_UP}, which restores its own files and sets a broken one aside.",
            vitals.config_error,
            code="config_invalid",
        )
    if full := vitals.full:
        return finding(
            "the disk is full",
            f"Free some space in {next(iter(full))}, then run `kiso-htcondor up`.",
            "\n".join(f"{folder} has {free} kB free" for folder, free in full.items()),
            code="disk_full",
        )
    if member.executes and vitals.execute_fault:
        return finding(
            f"the execute folder {vitals.execute} cannot be used",
            "Make it a writable folder of the user condor, with mode 755, or set EXECUTE to one.",
            f"it {vitals.execute_fault}",
            code="folder_unusable",
        )
    return _daemon_fault(member, vitals)


def _daemon_fault(member: Member, vitals: Vitals) -> Finding | None:
    missing = [name for name in names.daemons(member) if name not in vitals.daemons]
    if not missing:
        return None
    daemon, unit, finding = missing[0], vitals.unit, member.node.finding
    last_words = vitals.fatal[daemon]
    if daemon == "master":
        if vitals.waiting:
            return None  # for the manager; the connection check says why
        if unit.get("SubState") == "auto-restart" or unit.get("ActiveState") == "failed":
            last_words = last_words or vitals.journal
        elif unit.get("ActiveState") != "active":
            return finding(
                "HTCondor is stopped", f"{_UP}.", "condor_master does not run", code="daemon_down"
            )
    if last_words:
        return finding(
            f"condor_{daemon} keeps crashing",
            f"Mend what the evidence names (more in {_log(daemon)}), then run `kiso-htcondor up`.",
            last_words,
            code="daemon_down",
        )
    return finding(
        f"condor_{daemon} is stopped or frozen",
        f"{_UP}. If it stays so, run `sudo systemctl restart condor` on the node.",
        "these run: " + (", ".join(sorted(vitals.daemons)) or "none"),
        code="daemon_down",
    )


def _clock_skew(member: Member, seconds: float) -> Finding:
    direction = "ahead of" if seconds > 0 else "behind"
    return member.node.finding(
        f"its clock is {abs(seconds):.0f} s {direction} the manager's, "
        "which breaks leases and security sessions",
        "Run `sudo timedatectl set-ntp true` on whichever is wrong.",
        code="clock_skew",
    )


def _read_vitals(live: LivePool, member: Member) -> Vitals:
    waiting = "section waiting; grep -ls '^kiso-htcondor-s' /proc/[0-9]*/comm"
    host = live.host(member)
    sections = host.text_sections(daemons.SCRIPT + waiting)
    asked = time.time()
    answer = host.call("vitals")
    ahead = answer.pop("clock") - asked
    return Vitals(daemons.parse(sections["processes"]), bool(sections["waiting"]), ahead, **answer)


def _log(daemon: str) -> str:
    return "/var/log/condor/" + _LOGS.get(daemon, f"{daemon.capitalize()}Log")
