"""Judging a user's configuration by what each node's own parser makes of it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from kiso_htcondor import bundled
from kiso_htcondor.base.errors import Finding, InputError, Place, Problem, StepError
from kiso_htcondor.model.experiment import Member, Pool, Statement
from kiso_htcondor.plan import overrides
from kiso_htcondor.plan.config import users_place
from kiso_htcondor.plan.wanted import NodePlan
from kiso_htcondor.pool import LivePool
from kiso_htcondor.remote.connect import for_each
from kiso_htcondor.remote.host import Host


def judge(live: LivePool, pool: Pool, nodes: Iterable[NodePlan]) -> list[Problem]:
    """Return the warnings that the text alone does not give. Raises InputError for a refusal.

    The nodes must have HTCondor. Nothing on them changes.
    """
    hidden = {m.entries for m in pool.distinct_members if overrides.may_hide_settings(m.statements)}
    asked = [node for node in nodes if node.member.entries in hidden]
    warnings: set[Problem] = set()
    for node, outcome in for_each(asked, lambda node: _users_settings(live, node)):
        if isinstance(outcome, StepError):
            message = f"{node.member.name} could not be asked what this configuration sets"
            place = node.member.entries[-1].place
            warnings.add(
                Problem(place, f"{message}: {outcome.evidence or outcome.cause}", outcome.fix)
            )
        elif isinstance(outcome, Problem):
            raise InputError([outcome])
        else:
            warnings.update(overrides.judge_effective(outcome, node.member, pool))
    return sorted(warnings)


def try_on(
    host: Host, member: Member, files: Mapping[str, str], leave_out: Sequence[str] = ()
) -> Problem | None:
    """Have a node parse the member's files, and return the user's line that it rejects."""
    question = {"files": dict(files), "leave_out": leave_out}
    answer = host.call(bundled.TRIAL_PROGRAM, question, function="rejection")
    place = users_place(member, answer["file"], answer["line"]) if answer else None
    return rejected_line(place, answer["complaint"]) if place else None


def rejected_line(place: Place, complaint: str) -> Problem:
    detail = " ".join(
        line.strip() for line in complaint.splitlines() if "while reading" not in line
    )
    return Problem(
        place,
        f"HTCondor rejects this line{f' ({detail})' if detail else ''}, so it was not applied",
        "Write `NAME = value`, `use CATEGORY : Template`, or a comment that starts with #.",
    )


def as_finding(member: Member, problem: Problem) -> Finding:
    """For a mistake that shows only once nodes have been changed."""
    cause = f"{problem.place}: {problem.message}"
    return member.node.finding(cause, problem.fix, code="config_invalid")


def _users_settings(live: LivePool, node: NodePlan) -> list[Statement] | Problem:
    member = node.member
    host = live.host(member)
    if not host.python:
        raise StepError(
            "it has no Python yet", "Run `kiso-htcondor up`, which installs it.", code="not_set_up"
        )
    question = {
        "files": dict(node.config),
        "users": [name for name in node.config if users_place(member, name, 1)],
        "leave_out": node.set_aside,
    }
    answer = host.call(bundled.TRIAL_PROGRAM, question, function="users_settings")
    if "complaint" in answer:
        place = users_place(member, answer["file"], answer["line"])
        return rejected_line(place or _fallback_place(member), answer["complaint"])
    return [
        Statement(name, value, users_place(member, file, line) or _fallback_place(member))
        for name, value, file, line in answer["settings"]
    ]


def _fallback_place(member: Member) -> Place:
    """For a line of an included file, which the user did not write here."""
    includes = (s.place for s in member.statements if s.name == "INCLUDE")
    return next(includes, member.entries[-1].place)
