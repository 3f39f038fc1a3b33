import pytest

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
