"""A pool's collector, for the stages that have a survey."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from kiso_htcondor.condor.collector import Collector, Listing
from kiso_htcondor.condor.timing import intervals, slowest_update
from kiso_htcondor.errors import StepError
from kiso_htcondor.model import Member, Pool
from kiso_htcondor.observe import Survey


def read_listing(
    survey: Survey,
    pool: Pool,
    machines: Mapping[str, str],
    awaited: Iterable[Member] = (),
    seconds: float = 0,
    ignoring: Collection[str] = (),
) -> Listing:
    try:
        collector = _collector(survey, pool, machines)
    except StepError as error:
        return Listing([], machines, 0, error.cause)
    return collector.listing(awaited, seconds, ignoring)


def forget(survey: Survey, pool: Pool, listing: Listing, gone: Iterable[tuple[str, str]]) -> None:
    _collector(survey, pool, {}).forget(listing, gone)


def _collector(survey: Survey, pool: Pool, machines: Mapping[str, str]) -> Collector:
    max_age = 2 * max(intervals(len(pool.members))[0], slowest_update(pool)) + 10
    manager = pool.manager
    return Collector(survey.connections, manager.node, survey.python(manager), machines, max_age)
