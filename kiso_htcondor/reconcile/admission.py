"""Reading the tokens with which the file's nodes enter other people's pools."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from kiso_htcondor.base.errors import InputError, Problem
from kiso_htcondor.model.experiment import Experiment, ExternalPool, Pool

if TYPE_CHECKING:
    from kiso_htcondor.condor.foreign_tokens import Admission


def read_tokens(experiment: Experiment) -> dict[ExternalPool, Admission]:
    """Raises InputError for all that can be told without asking the other pools."""
    if not experiment.token_files:
        return {}
    from kiso_htcondor.condor.foreign_tokens import read_admission

    needs: dict[ExternalPool, set[str]] = {}
    for member in (member for pool in experiment.pools for member in pool.distinct_members):
        for other, own in member.external_pools.items():
            needs.setdefault(other, set()).update(own)
    admissions, problems = {}, []
    for other, purposes in needs.items():
        try:
            admissions[other] = read_admission(other, purposes, time.time())
        except InputError as error:
            problems += error.problems
    if problems := problems + [p for pool in experiment.pools for p in _alike(pool, admissions)]:
        raise InputError(problems)
    return admissions


def _alike(pool: Pool, admissions: Mapping[ExternalPool, Admission]) -> list[Problem]:
    """HTCondor picks a token by these two names, so it would show both pools the first."""
    first: dict[tuple[str, str], ExternalPool] = {}
    problems = []
    for other in (t for t in pool.flock_to if isinstance(t, ExternalPool) and t in admissions):
        token = admissions[other].token
        if (twin := first.setdefault((token.issuer, token.key_name), other)) != other:
            message = (
                f"the tokens for {twin.name} and {other.name} name one trust domain, "
                f"{token.issuer!r}, so HTCondor cannot tell the two pools apart"
            )
            fix = (
                f"Check that {other.token_file.name} is of {other.name}. If so, ask its "
                "administrator to set a TRUST_DOMAIN of its own, and then for a new token."
            )
            problems.append(Problem(other.place, message, fix))
    return problems
