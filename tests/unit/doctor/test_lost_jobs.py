"""Which jobs count as lost. tests/live/losses/test_lost_nodes.py has the real daemons."""

import re
import time
from subprocess import CompletedProcess

import pytest

from kiso_htcondor.condor.lost_jobs import LostNode
from kiso_htcondor.doctor.lost_nodes import explain_lost
from kiso_htcondor.model.node_files import RUNS_FOLDER
from kiso_htcondor.on_node import lost_jobs
from kiso_htcondor.plan import launch
from kiso_htcondor.plan.disruption import Action, action_for_config
from kiso_htcondor.plan.watchdog import WATCHDOG_FILE
from tests.stand_ins.nodes import make_node
from tests.unit.plan.world import World

OLD, NEW = "<10.0.0.2:9618?sock=startd_1_a>", "<10.0.0.2:9618?sock=startd_9_b>"
BORN = 1000


@pytest.fixture
def pool(monkeypatch):
    """Job 7.0 on `worker`. Times are in seconds ago, and `heard=None` is an unlisted startd."""
    ended = []
    monkeypatch.setattr(lost_jobs, "_end_shadows", lambda cs: ended.extend(c.id for c in cs))

    def make(*, heard=1, address=OLD, born=BORN, shadow=500, lost=None, answers=False, ours=1):
        now = int(time.time())
        times = BORN, now - shadow, now - lost if lost else 0, 2400
        claim = "7.0", "worker", "", OLD, f"{RUNS_FOLDER}/r1/1/jobs.log", ours, *times
        said = {
            "condor_q": [claim],
            "condor_status": [] if heard is None else [("worker", address, born, 30, now - heard)],
            "condor_ping": [("AUTHENTICATE:1003",)] if answers else [],
        }

        def run_tool(*command, **_):
            text = "".join("\t".join(map(str, row)) + "\n" for row in said[command[0]])
            return CompletedProcess(command, command[0] == "condor_ping", text, "")

        monkeypatch.setattr(lost_jobs, "run_tool", run_tool)
        monkeypatch.setattr(lost_jobs, "query_lines", lambda *q: run_tool(*q).stdout.splitlines())
        return ended

    return make


@pytest.mark.parametrize(
    ("state", "restarted", "requeued"),
    [
        pytest.param({"answers": True}, None, False, id="healthy"),
        pytest.param({}, None, False, id="only we cannot dial it"),
        pytest.param({"heard": None, "answers": True}, None, False, id="the collector is down"),
        pytest.param({"heard": 200, "answers": True}, None, False, id="it updates seldom"),
        pytest.param({"heard": 60}, False, False, id="dead, or behind a partition"),
        pytest.param({"heard": None, "lost": 400}, False, False, id="long dead"),
        pytest.param({"heard": 60, "ours": 0}, None, False, id="a stranger's"),
        pytest.param({"heard": 60, "shadow": 5}, None, False, id="a dead claim, tried again"),
        pytest.param({"born": BORN + 9, "lost": 5, "answers": True}, True, True, id="new startd"),
        pytest.param({"address": NEW, "born": 5}, True, True, id="rebooted, with an early clock"),
        pytest.param({"address": NEW, "answers": True}, None, False, id="a namesake"),
        pytest.param({"address": NEW, "shadow": 3}, True, False, id="the second shadow"),
    ],
)
def test_only_a_job_that_is_surely_dead_is_requeued(pool, state, restarted, requeued):
    ended = pool(**state)
    found = [(node["machine"], node["jobs"], node["restarted"]) for node in lost_jobs.main("true")]
    assert (found, ended) == ([] if restarted is None else [("worker", ["7.0"], restarted)], [])
    lost_jobs.requeue_restarted()
    assert ended == (["7.0"] if requeued else [])


def test_the_wait_is_what_is_left_of_the_lease(pool):
    pool(heard=600)
    [node] = lost_jobs.main("true")
    submitter = make_node("submit-1", "ssh", "10.0.0.1")
    finding = explain_lost(LostNode.parse(**node), submitter, {})
    assert finding.node == "worker"
    assert "7.0 of submit-1 count as running there, for up to 30 min more" in finding.evidence
    assert "`kiso-htcondor resume --run r1`" in finding.fix


def test_a_shadow_that_went_on_to_another_job_is_known_by_its_last_line():
    log = (
        "12/31/26 12:00:00 (1.0) (50): Switching to new job 1.7\n"
        "12/31/26 12:00:01 (pid:50) (1.7) (50): Request to run on slot1_1@a was ACCEPTED\n"
        "12/31/26 12:00:02 (2.0) (60): Job's reason: (9.9) (50): text of a user\n"
        "12/31/26 12:00:03 (3.0) (70): EXITING\n"
    )
    assert lost_jobs.last_jobs(log, {50, 60}) == {50: "1.7", 60: "2.0"}


def test_a_pool_from_before_the_watchdog_and_the_installer_gains_them_with_no_restart(tmp_path):
    config = World(tmp_path).up().nodes["submit-1"].config
    ours = {WATCHDOG_FILE, *launch.programs()}
    before = {n: re.sub(", KISO_(WATCHDOG|INSTALLER)", "", config[n]) for n in config.keys() - ours}
    assert action_for_config(before, config, executes=True) is Action.RECONFIG
