"""HTCondor ignores a misspelled setting without a word, so compare with the names it knows."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection

from kiso_htcondor.errors import Problem
from kiso_htcondor.model import Pool, Statement
from kiso_htcondor.observe import Survey

# Families of names that HTCondor builds at run time, and so does not list.
_BUILT = re.compile(
    r"(SEC|ALLOW|DENY|MACHINE_RESOURCE|DOCKER_VOLUME_DIR|GROUP|NUM_SLOTS_TYPE|JOB_TRANSFORM"
    r"|SUBMIT_REQUIREMENT|\w+_CRON|ENVIRONMENT_\w+|SYSTEM_PERIODIC)_\w+|SLOT\w+"
    r"|\w+_(DEBUG|LOG|ARGS|ATTRS|ENVIRONMENT|NAME)|USE|INCLUDE"
)


def check_spelling(survey: Survey, pool: Pool, ours: Collection[str]) -> list[Problem]:
    statements = list(dict.fromkeys(s for m in pool.distinct_members for s in m.statements))
    if not statements:
        return []
    listing = survey.connections.run(
        pool.manager.node, "CONDOR_CONFIG=ONLY_ENV condor_config_val -dump -default"
    ).text
    known = {name.upper() for name in re.findall(r"^(\w+) =", listing, re.MULTILINE)}
    return misspelled(statements, known.union(ours))


def misspelled(statements: Collection[Statement], known: Collection[str]) -> list[Problem]:
    """A name of the user's own is fine if another setting uses it, or if it resembles none."""
    used = {word.upper() for s in statements for word in re.findall(r"\w+", s.value)}
    return [
        Problem(
            statement.place,
            f"HTCondor has no setting {statement.knob}, and would ignore it",
            f"Did you mean {nearest[0]}?",
        )
        for statement in statements
        if not (statement.knob in known or statement.knob in used or "$" in statement.name)
        and not statement.template
        and not _BUILT.fullmatch(statement.knob)
        and (nearest := difflib.get_close_matches(statement.knob, known, 1, 0.88))
    ]
