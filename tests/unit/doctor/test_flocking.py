"""Why a job does not flock, in the cases that tests/live/runs/test_flocking.py has no time for."""

from dataclasses import replace

import pytest

from kiso_htcondor.doctor.jobs import diagnose_jobs
from kiso_htcondor.doctor.offers import Match, Offer, Offers
from kiso_htcondor.doctor.queues import Queue
from tests.unit.doctor.test_jobs import SUBMITTER, job

HOME = Offer(sizes=[(1000, 1, 0, 0)], jobs_run=True)
BIG = Offer("10.0.0.2:9618", "big", sizes=[(9000, 8, 0, 0)], jobs_run=True)
NONE, REFUSED = Match(False), Match(True)
BUSY, FREE = Match(True, awake=True), Match(True, awake=True, free=True)


def diagnose(shape, at_home, *targets, home=HOME, **more):
    matches = {(shape.ad, offer.collector): m for offer, m in [(home, at_home), *targets] if m}
    offers = Offers(home, [offer for offer, _ in targets], **more)
    return diagnose_jobs(SUBMITTER, Queue(idle=[shape], offers=offers, matches=matches))


@pytest.mark.parametrize("home", [HOME, Offer()])
def test_a_job_that_only_another_pool_takes_is_no_fault(home):
    assert diagnose(job(request_cpus=4), NONE, (BIG, FREE), home=home) == []
    [late] = diagnose(job(request_cpus=4, overdue=True), NONE, (BIG, FREE), home=home)
    [busy] = diagnose(job(request_cpus=4), NONE, (BIG, BUSY), home=home)
    assert "a free slot of the pool big" in late.cause
    assert "pool big: it is busy, and its own users come first" in busy.evidence
    assert not late.broken
    assert not busy.broken


@pytest.mark.parametrize(
    ("needs", "target", "match", "why"),
    [
        ({"request_cpus": 9}, BIG, NONE, "it asks for more CPUs than any slot has: 9, against"),
        ({}, BIG, replace(NONE, unmet="HasTeapot"), "no slot meets its requirement\n  HasTeapot"),
        ({}, BIG, REFUSED, "the START policy"),
        ({"transfers": "NO"}, BIG, NONE, "the job does not transfer its files"),
        ({"universe": 11}, BIG, FREE, "jobs of the parallel universe do not flock"),
        ({}, replace(BIG, sizes=[]), None, "it lists no slot"),
        ({}, Offer("c:1", "big", "no answer"), None, "its collector cannot be read\n  no answer"),
    ],
)
@pytest.mark.parametrize(("at_home", "broken"), [(NONE, True), (BUSY, False)])
def test_each_target_has_its_cause(needs, target, match, why, at_home, broken):
    other = replace(BIG, collector="10.0.0.3:9618", name="other")
    [finding] = diagnose(job(**needs), at_home, (target, match), (other, REFUSED))
    assert f"pool big: {why}" in finding.evidence
    assert "pool other: " in finding.evidence
    assert finding.broken == broken


def test_a_pool_that_cannot_be_asked_is_not_said_to_refuse():
    [finding] = diagnose(job(), NONE, (Offer("c:1", "big", "no answer"), None))
    assert finding.cause.endswith("its own pool has no slot for it, and big cannot be asked")


def test_the_users_own_settings_can_keep_a_job_at_home():
    [barred] = diagnose(job(), NONE, (BIG, FREE), flocks_by_default=False)
    assert '+FlockTo = "10.0.0.2:9618"' in barred.fix
    named = job(flock_to="a:1, 10.0.0.2:9618")
    assert diagnose(named, NONE, (BIG, FREE), flocks_by_default=False) == []
    [dropped] = diagnose(job(), NONE, unlisted=["big"])
    assert "pool big: FLOCK_TO on the submit node leaves it out" in dropped.evidence
