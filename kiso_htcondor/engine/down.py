"""`down`: remove what `up` made."""

from __future__ import annotations

from dataclasses import dataclass

from kiso_htcondor.engine.departures import former_members, guard_queue, holds, may_hold_queue
from kiso_htcondor.engine.identities import as_observed, as_remembered, drop_copy
from kiso_htcondor.engine.run import Run, start_run
from kiso_htcondor.errors import Finding, PoolError, UnreachableError
from kiso_htcondor.model import Experiment, Member
from kiso_htcondor.plan.undo import leave
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.progress import Progress
from kiso_htcondor.sites.sites import Sites


@dataclass(frozen=True)
class DownReport:
    cleaned: list[str]
    destroyed: list[str]
    released: list[str]

    def __str__(self) -> str:
        done = {
            "Removed HTCondor from": self.cleaned,
            "Destroyed": self.destroyed,
            "Released": self.released,
        }
        lines = [f"{verb} {', '.join(names)}." for verb, names in done.items() if names]
        return "\n".join([*lines, "The pool is down."])


def down(experiment: Experiment, sites: Sites, progress: Progress, *, force: bool) -> DownReport:
    with start_run(experiment, progress, local=sites.local) as run:
        experiment = as_remembered(experiment, sites.find(), sites)
        members = [member for member in experiment.members if member.node.login]
        unanswered: list[Member] = []
        if not (force and sites.disposable):
            run.lock_and_observe(members)
            experiment = as_observed(experiment, run.survey, sites)
            members = [member for member in experiment.members if member.node.login]
            former, unanswered = _former_members(run, experiment)
            members += former
        if not force and (refusals := _refusals(run, members + unanswered, sites)):
            raise PoolError(refusals)

        findings: list[Finding] = []
        work = {}
        if not sites.disposable:
            work = {
                member: leave(seen, Policy(force=True), uninstall=True)
                for member in members
                if (seen := run.survey.seen.get(member.name))
                and (seen.node_record or seen.packages.installed_from or seen.signing_key)
            }
            findings = run.apply_or_find(work)
            # A testbed's machine that does not answer has ended with its lease.
            findings += run.survey.findings(
                m for m in experiment.members if m.node.testbed == "ssh"
            )
        run.survey.connections.raise_if_halted()
        try:
            released = sites.release_public(experiment.nodes, progress)
        except PoolError as error:
            released, findings = [], findings + error.findings
        sites.destroy(progress)
    if findings:
        raise PoolError(findings)
    drop_copy(experiment, sites)
    destroyed = [member.name for member in members if sites.disposable]
    return DownReport([member.name for member in work], destroyed, released)


def _former_members(run: Run, experiment: Experiment) -> tuple[list[Member], list[Member]]:
    """Of the nodes that left the file: those that hold what `up` put there, and those that may."""
    entries = {
        member: entry
        for pool in experiment.pools
        for member, entry in former_members(experiment, pool, run.survey).items()
    }
    run.survey.observe(entries)
    seen = run.survey.seen
    ours = [m for m, entry in entries.items() if m.name in seen and holds(seen[m.name], entry)]
    return ours, [member for member in entries if member.name not in seen]


def _refusals(run: Run, members: list[Member], sites: Sites) -> list[Finding]:
    refusals = []
    for member in members:
        if error := run.survey.failed.get(member.name):
            never_up = sites.disposable and not any(
                seen.node_record for seen in run.survey.seen.values()
            )
            if never_up and isinstance(error, UnreachableError):
                continue
            if may_hold_queue(member, error, disposable=sites.disposable):
                cause = f"its queue cannot be checked: {error.cause}"
                fix = f"{error.fix} Or use --force."
                refusals.append(member.node.finding(cause, fix, error.evidence))
        elif finding := guard_queue(run.survey, member, Policy(), "the pool is to go down"):
            refusals.append(finding)
    return refusals
