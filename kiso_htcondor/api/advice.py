"""Making the commands in our messages work as printed.

A command to type stands whole in backticks, as `kiso-htcondor doctor`; a bare `up` only names one.
Here it gets the file, --local, --pool, and a way to start the program.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from kiso_htcondor.base.errors import (
    FOR_ALL_POOLS,
    Finding,
    InputError,
    KisoHTCondorError,
    PoolError,
    Problem,
)
from kiso_htcondor.base.result import Result

DEFAULT_FILE = "experiment.yml"
FILE_VARIABLE, LOCAL_VARIABLE = "KISO_HTCONDOR_FILE", "KISO_HTCONDOR_LOCAL"
YES, NO = ("1", "true", "yes", "on"), ("", "0", "false", "no", "off")

_PROGRAM = "kiso-htcondor"
_WITHOUT_NODES = ("init", "check")
_NEED_AN_ARGUMENT = (
    "run",
    "exec",
    "sweep",
    "ssh",
    "pull",
    "revoke",
    "invite",
)  # or are only mentioned
_COMMAND = re.compile(rf"`{_PROGRAM} (?P<ours>[a-z][^`\n]*)`|`(?P<kiso>kiso (?:up|down))`")

Advised = TypeVar("Advised", Finding, Problem)
Shown = TypeVar("Shown", bound=Result)


@dataclass(frozen=True)
class Advice:
    file: Path
    local: bool = False
    pool: str | None = None

    def complete(self, text: str) -> str:
        return _COMMAND.sub(self._completed, text)

    def with_fix(self, item: Advised) -> Advised:
        """Evidence is left alone: it is what a node or a job wrote."""
        return replace(item, fix=self.complete(item.fix))

    def with_commands(self, result: Shown) -> Shown:
        changes: dict[str, Any] = {"completed_summary": self.complete(result.summary)}
        if findings := getattr(result, "findings", None):
            changes["findings"] = list(map(self.with_fix, findings))
        return replace(result, **changes)

    def amend(self, error: KisoHTCondorError) -> None:
        if isinstance(error, InputError):
            InputError.__init__(error, map(self.with_fix, error.problems))
        elif isinstance(error, PoolError):
            PoolError.__init__(error, map(self.with_fix, error.findings))

    def _completed(self, match: re.Match[str]) -> str:
        if match["kiso"]:
            return f"`{' '.join([match['kiso'], *self._file_unless(DEFAULT_FILE)])}`"
        own, dashes, passed_on = match["ours"].partition(" -- ")
        words = own.split()
        if own in _NEED_AN_ARGUMENT or words[0] == "compare":  # which takes no file
            return match[0]
        flags = []
        if words[0] not in _WITHOUT_NODES and "--local" not in words:
            if self.local:
                flags = ["--local"]
            elif os.environ.get(LOCAL_VARIABLE, "").strip().lower() not in NO:
                flags = ["--no-local"]
        for_all = match.string.startswith(FOR_ALL_POOLS, match.end())
        if self.pool and words[0] != "init" and "--pool" not in words and not for_all:
            flags += ["--pool", shlex.quote(self.pool)]
        # A variable may have been set for one command only, so it is never relied on.
        file = self._file_unless(DEFAULT_FILE, os.environ.get(FILE_VARIABLE) or DEFAULT_FILE)
        return f"`{' '.join([_program(), own, *flags, *file])}{dashes}{passed_on}`"

    def _file_unless(self, *defaults: str) -> list[str]:
        if all(Path(default).absolute() == self.file.absolute() for default in defaults):
            return []
        name = str(self.file)
        return [shlex.quote(f"./{name}" if name.startswith("-") else name)]


def _program() -> str:
    # The state is root's then, and sudo has a PATH of its own.
    sudo = ["sudo"] if "SUDO_UID" in os.environ and os.geteuid() == 0 else []
    if not sudo and shutil.which(_PROGRAM):
        return _PROGRAM
    script = Path(sys.executable).with_name(_PROGRAM)
    program = [str(script)] if script.exists() else [sys.executable, "-m", "kiso_htcondor"]
    return shlex.join([*sudo, *program])
