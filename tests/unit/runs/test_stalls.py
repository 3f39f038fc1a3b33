"""Telling a wait from a stall, with a queue and slots that are whatever a test says."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.condor.collector import Listing
from kiso_htcondor.condor.lost_jobs import LostNode
from kiso_htcondor.condor.records import Needs, QueueStates, Shape, Span, StuckJob
from kiso_htcondor.model.experiment import Autoscale
from kiso_htcondor.model.records import PowerRecord
from kiso_htcondor.pool.power import PowerView
from kiso_htcondor.runs.follow import stalls
from kiso_htcondor.runs.store.run import RunRecord
from tests.unit.plan.world import World

IDLE = Shape(Needs(request_cpus=1), [Span(7, 0, 0, 1)], ad="its ad")
HELD = StuckJob(7, 1, hold_code=1, hold_reason="via condor_hold (by user alice)")
FITS = {"suitable": True, "awake": True}
NEEDS_JAVA = {"suitable": False, "unmet": "TARGET.HasJava", "added_by": "condor_submit"}
DEFERRED = {"suitable": False, "unmet": "time() >= DeferralTime - DeferralPrepTime"}
FITS_ASLEEP = {"suitable": True, "asleep": True}


class Pool:
    """Stands in for the run, its schedd, its submit node and the pool's manager."""

    def __init__(self, pool):
        self.now, self.running, self.idle_jobs, self.held, self.lost = 1000, 0, [], [], []
        self.watched, self.script_runs, self.requeued = 0, False, False
        self.match, self.power_view = FITS, PowerView()
        machines = {member.name: f"{member.name}.lab" for member in pool.members}
        self.home = {"collector": "", "sizes": [[1000, 1, 1000, 0]], "machines": machines.values()}
        self.targets = []
        self.record = RunRecord("job.sub", False, [], "/run", "", "")
        self.member, self.host = pool.submitters[0], self
        self.detector = stalls.StallDetector(self, self, pool, machines, [], [pool])

    def examine(self, *, after=0):
        self.now += after
        waiting = self.detector.examine()
        return waiting.hopeless, [finding.code for finding in waiting.findings]

    def schedd(self, _):
        return SimpleNamespace(
            states=lambda: QueueStates(len(self.idle_jobs), self.running, len(self.held)),
            stuck=lambda: self.held,
            idle=lambda _: self.idle_jobs,
            failing=list,
            under_policy=lambda: self.watched,
        )

    def lost_jobs(self):
        def requeue_restarted():
            self.requeued = True

        return SimpleNamespace(find=lambda: self.lost, requeue_restarted=requeue_restarted)

    def power(self, _):
        return SimpleNamespace(read=lambda: self.power_view, kept=lambda *_: {})

    def collector(self, _, machines):
        return SimpleNamespace(listing=lambda: Listing([], machines, 60))

    def call(self, program, asked=None, *, function="main", **_):
        """As `Host.call`, or as `StoredRun.call`, whose second argument is the function."""
        match program, asked if isinstance(asked, str) else function:
            case "matching", "offers":
                return {"pools": [self.home, *self.targets], "read": [], "by_default": True}
            case "matching", "main":
                return {collector: [self.match] for collector in asked["collectors"]}
            case "job_files", "main":
                return {"missing_folders": [], "errors": {}}
            case "job_files", "commands":
                return [("universe", "job.sub:1: universe = java")]
            case "run_records", "dag_script_runs":
                return self.script_runs


@pytest.fixture
def pool(tmp_path, monkeypatch, request):
    planned = World(tmp_path).pool
    if getattr(request, "param", None) == "scaled":
        planned = planned.with_members(
            replace(m, options=replace(m.options, autoscale=Autoscale(0))) if m.executes else m
            for m in planned.members
        )
    pool = Pool(planned)
    monkeypatch.setattr(stalls, "time", SimpleNamespace(monotonic=lambda: pool.now))
    return pool


@pytest.mark.parametrize(
    ("match", "outcome"),
    [(FITS, (False, [])), (DEFERRED, (False, [])), (NEEDS_JAVA, (True, ["job_unmatched"]))],
)
def test_an_idle_job_is_hopeless_only_if_no_slot_will_ever_take_it(pool, match, outcome):
    pool.idle_jobs, pool.match = [IDLE], match
    assert pool.examine() == outcome
    assert pool.examine(after=60) == outcome


def test_a_job_that_no_slot_takes_is_shown_with_its_line(pool):
    pool.idle_jobs, pool.match = [IDLE], NEEDS_JAVA
    [finding] = pool.detector.examine().findings
    assert finding.evidence.startswith("job.sub:1: universe = java")


def test_a_fault_is_told_but_ends_nothing_while_another_job_runs(pool):
    pool.idle_jobs, pool.match, pool.running = [IDLE], NEEDS_JAVA, 1
    assert pool.examine() == (False, ["job_unmatched"])


def test_a_held_job_is_hopeless_unless_a_policy_or_a_dags_script_may_move_the_run(pool):
    pool.held = [HELD]
    assert pool.examine() == (True, ["job_held"])
    pool.watched = 1
    assert pool.examine() == (False, [])
    pool.watched, pool.script_runs, pool.record = 0, True, replace(pool.record, dag=True)
    assert not pool.examine()[0]


def test_a_node_that_is_not_listed_has_time_to_come_back_each_time(pool):
    listed, unlisted = pool.home, {"collector": ""}
    pool.idle_jobs, pool.home = [IDLE], unlisted
    assert not pool.examine()[0]
    pool.idle_jobs, pool.running, pool.home = [], 1, listed
    assert pool.examine(after=30) == (False, [])

    pool.idle_jobs, pool.running, pool.home = [IDLE], 0, unlisted
    assert not pool.examine(after=3600)[0]
    assert pool.examine(after=91) == (True, ["job_unmatched"])


def test_a_pool_to_flock_to_has_five_minutes_to_answer(pool):
    pool.idle_jobs, pool.match = [IDLE], NEEDS_JAVA
    pool.targets = [{"collector": "far", "error": "no answer"}]
    assert not pool.examine()[0]
    assert not pool.examine(after=299)[0]
    assert pool.examine(after=2) == (True, ["link_broken"])


@pytest.mark.parametrize("pool", ["scaled"], indirect=True)
def test_a_controller_has_time_to_take_over_however_long_ago_it_was_last_seen(pool):
    pool.idle_jobs, pool.match = [IDLE], FITS_ASLEEP
    pool.power_view = PowerView(PowerRecord(file="digest"), controlled=True)
    assert pool.examine() == (False, [])
    pool.power_view = replace(pool.power_view, controlled=False)
    assert pool.examine(after=60) == (False, [])
    assert pool.examine(after=21) == (True, ["controller_stopped"])


def test_slots_that_cannot_be_listed_are_an_error_and_no_stall(pool):
    pool.idle_jobs, pool.home = [IDLE], {"collector": "", "error": "no answer"}
    with pytest.raises(StepError) as raised:
        pool.examine()
    assert raised.value.code == "collector_unreadable"


@pytest.mark.parametrize("restarted", [True, False])
def test_a_lost_node_is_told_and_its_jobs_are_requeued_only_if_it_has_restarted(pool, restarted):
    pool.running, pool.lost = 1, [LostNode("gone.lab", restarted, ["7.0"], ["one"], 600)]
    assert (pool.examine(), pool.requeued) == ((False, ["node_lost"]), restarted)
