"""The failures that users are told about. Anything else that is raised is a bug of ours."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from textwrap import indent
from typing import Protocol

from kiso_htcondor.base.codes import Code

FOR_ALL_POOLS = " for all pools"  # after a command in a message, which then gets no --pool
_ALIKE_IN_FULL = 8


class Addressed(Protocol):
    """A node, as far as a finding names it."""

    @property
    def name(self) -> str: ...
    @property
    def address(self) -> str | None: ...


@dataclass(frozen=True, order=True)
class Place:
    """A line of one of the user's files; line 0 means the file as a whole."""

    file: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True, order=True)
class Problem:
    """Something wrong, or doubtful, in the user's input."""

    place: Place
    message: str
    fix: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}\n  fix: {self.fix}"


@dataclass(frozen=True)
class Finding:
    """Something wrong with a node, a job or a testbed.

    The words are for people. Programs, ours too, go by the `code` and the other fields.
    """

    code: Code = field(kw_only=True)
    cause: str
    fix: str
    evidence: str = ""
    node: str | None = None
    address: str | None = None
    job: str | None = None
    broken: bool = True  # False for advice about a pool that works

    def __str__(self) -> str:
        subject = f"{self.node} ({self.address})" if self.address else self.node
        if self.job:
            subject = f"{'job' if '.' in self.job else 'task'} {self.job} on {subject}"
        lines = [f"{subject}: {self.cause}" if subject else self.cause]
        if self.evidence.strip():
            lines.append("  evidence: " + indent(self.evidence.strip(), " " * 12).lstrip())
        lines.append(f"  fix: {self.fix}")
        return "\n".join(lines)


def worded(findings: Sequence[Finding]) -> list[str]:
    """A cause that many nodes share stands once, with all their names."""
    alike = defaultdict(list)
    for finding in findings:
        alike[finding.cause, finding.fix].append(finding)
    texts = {finding: str(finding) for finding in findings}
    for group in alike.values():
        of_nodes = [finding for finding in group if finding.node and not finding.job]
        if len(of_nodes) > _ALIKE_IN_FULL:
            first, *others = of_nodes
            names = ", ".join(str(other.node) for other in others)
            texts[first] += f"\n  the same on {len(others)} more nodes: {names}"
            texts |= dict.fromkeys(others, "")
    return list(filter(None, texts.values()))


class KisoHTCondorError(Exception):
    """Root of the errors that end a command with a message instead of a traceback."""

    exit_status = 1

    def _render_traceback_(self) -> list[str]:
        """What IPython and notebooks show."""
        kind = InputError if isinstance(self, InputError) else PoolError
        return [f"{kind.__name__}: {self}"]


class InputError(KisoHTCondorError):
    """The user's file or command line is wrong, and no node was changed."""

    exit_status = 2

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(set(problems))
        super().__init__("\n".join(map(str, self.problems)))


class PoolError(KisoHTCondorError):
    """The deployment or the pool failed."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = list(dict.fromkeys(findings))
        super().__init__("\n".join(worded(self.findings)))


class StepError(PoolError):
    """One step failed. A caller that knows the node adds its name, with `about`."""

    def __init__(self, cause: str, fix: str, evidence: str = "", *, code: Code) -> None:
        self.code, self.cause, self.fix, self.evidence = code, cause, fix, evidence
        super().__init__([Finding(cause, fix, evidence, code=code)])

    def about(self, node: Addressed) -> Finding:
        return Finding(self.cause, self.fix, self.evidence, node.name, node.address, code=self.code)


class UnreachableError(StepError):
    """A node does not answer at all, so it may be dead."""

    def __init__(
        self, cause: str, fix: str, evidence: str = "", *, code: Code = "unreachable"
    ) -> None:
        super().__init__(cause, fix, evidence, code=code)


class AsleepError(UnreachableError):
    def __init__(self) -> None:
        super().__init__("it is asleep", "Run `kiso-htcondor up --wake`.", code="asleep")
