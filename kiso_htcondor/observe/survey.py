"""The observations of one command, with the means to ask a node more."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from kiso_htcondor.errors import Finding, StepError
from kiso_htcondor.model import Member
from kiso_htcondor.observe.node import observe
from kiso_htcondor.observe.observation import Observation
from kiso_htcondor.remote.connect import Connections, for_each
from kiso_htcondor.remote.program import call
from kiso_htcondor.remote.python import find_python_function


@dataclass
class Survey:
    """Everything is by member name."""

    connections: Connections
    seen: dict[str, Observation] = field(default_factory=dict)
    failed: dict[str, StepError] = field(default_factory=dict)
    pythons: dict[str, str] = field(default_factory=dict)

    def observe(
        self, members: Iterable[Member], first: Callable[[Member], None] | None = None
    ) -> None:
        def look(member: Member) -> Observation:
            if first:
                first(member)
            with self.connections.to(member.node) as channel:
                return observe(channel, member)

        for member, outcome in for_each(members, look):
            if isinstance(outcome, StepError):
                self.fail(member, outcome)
                continue
            self.seen[member.name] = outcome
            if outcome.packages.python:
                self.pythons[member.name] = outcome.packages.python

    def forget(self) -> None:
        self.seen, self.failed, self.pythons = {}, {}, {}

    def fail(self, member: Member, error: StepError) -> None:
        self.failed[member.name] = error
        self.seen.pop(member.name, None)

    def findings(self, members: Iterable[Member]) -> list[Finding]:
        return [self.failed[m.name].about(m.node) for m in members if m.name in self.failed]

    def call(self, member: Member, program: str, timeout: float = 120, **arguments: Any) -> Any:
        python = self.python(member)
        return call(self.connections, member.node, python, program, arguments, timeout)

    def python(self, member: Member) -> str:
        """`status` observes no node, and a bare `python3` may be too old."""
        if member.name not in self.pythons:
            found = self.connections.run(member.node, f"{find_python_function()}find_python")
            if found.status:
                raise StepError("it has no Python that is new enough", "Run `kiso-htcondor up`.")
            self.pythons[member.name] = found.text.strip()
        return self.pythons[member.name]
