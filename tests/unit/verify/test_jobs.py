import pytest

from kiso_htcondor.on_node.event_log import EventType
from kiso_htcondor.on_node.probe_jobs import unfinished
from kiso_htcondor.verify.jobs import choose_pairs
from tests.unit.plan.world import EXECUTE, MANAGER, SUBMIT, World

SITES = {"a": [[MANAGER], [SUBMIT], [EXECUTE]], "b": [[SUBMIT], [EXECUTE]]}


@pytest.mark.parametrize(
    ("unproven", "pairs"),
    [
        ([], []),
        (["execute-2"], [("submit-1", "execute-2")]),
        (["submit-2"], [("submit-2", "execute-1")]),
        (["central-manager-1"], [("submit-1", "execute-2")]),
        (
            ["submit-1", "submit-2", "execute-1", "execute-2"],
            [(f"submit-{s}", f"execute-{e}") for s, e in ((1, 1), (2, 2), (1, 2), (2, 1))],
        ),
    ],
)
def test_each_unproven_node_gets_a_job_and_submit_nodes_try_another_site(tmp_path, unproven, pairs):
    members = World(tmp_path, SITES).members
    chosen = choose_pairs(list(members.values()), [members[name] for name in unproven])
    assert [(submitter.name, executor.name) for submitter, executor in chosen] == pairs


SLOT = "slot1@a <10.0.0.2:9618?sock=startd_1> for condor-probe"
NO_CLAIM = [
    f"12/31/26 12:00:00 (pid:9) Failed to send REQUEST_CLAIM to startd {SLOT}: SECMAN:2003",
    f"12/31/26 12:00:00 (pid:9) Match record ({SLOT}, 4.1) deleted",
]


@pytest.mark.parametrize(
    ("job", "codes", "state", "detail"),
    [
        ("4.0", [EventType.SUBMIT], "idle", ""),
        (
            "4.1",
            [EventType.SUBMIT],
            "matched",
            "Failed to send REQUEST_CLAIM to startd slot1@a for condor-probe: SECMAN:2003",
        ),
        ("4.0", [EventType.SUBMIT, EventType.JOB_EVICTED], "matched", ""),
        ("4.1", [EventType.SUBMIT, EventType.EXECUTE, EventType.JOB_EVICTED], "evicted", ""),
        ("4.0", [EventType.SUBMIT, EventType.EXECUTE], "started", ""),
    ],
)
def test_a_test_job_that_does_not_finish_is_told_by_how_far_it_got(job, codes, state, detail):
    assert unfinished(job, codes, {}, NO_CLAIM) == {"state": state, "detail": detail}
