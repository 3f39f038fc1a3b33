"""`.kisoignore`."""

from __future__ import annotations

import re
from pathlib import Path

from pathspec import GitIgnoreSpec

from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.load.report import Report
from kiso_htcondor.load.text import UnreadableError, read_text

IGNORE_FILE = ".kisoignore"

Rules = list[tuple[str, GitIgnoreSpec]]  # by folder, the nearest first


def is_ignored(rules: Rules, path: str, is_folder: bool) -> bool:
    """The nearest file decides."""
    verdicts = (_is_ignored(spec, path[len(prefix) :], is_folder) for prefix, spec in rules)
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _is_ignored(spec: GitIgnoreSpec, name: str, is_folder: bool) -> bool | None:
    if not is_folder:
        return spec.check_file(name).include
    # `check_file` is for files: it would let `*` win over a later `!*/`.
    patterns = (p for p in reversed(list(spec.patterns)) if p.include is not None)
    for pattern in patterns:
        only_within = str(pattern.pattern).rstrip().endswith("/**")
        if pattern.match_file(name if only_within else f"{name}/"):
            return bool(pattern.include)
    return None


def read_rules(file: Path) -> GitIgnoreSpec:
    try:
        lines = read_text(file, str(file), 1 << 20, Report()).split("\n")
    except UnreadableError as error:
        problem = Problem(Place(str(file), error.line), f"cannot read it: {error}", error.fix)
        raise InputError([problem]) from error
    for number, line in enumerate(lines, 1):
        try:
            GitIgnoreSpec.from_lines([line])
        except (ValueError, re.error) as error:
            fix = "Write it as in a .gitignore file."
            problem = Problem(Place(str(file), number), f"{line!r} is not a pattern", fix)
            raise InputError([problem]) from error
    return GitIgnoreSpec.from_lines(lines)
