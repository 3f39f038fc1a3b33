from types import SimpleNamespace

import pytest

from kiso_htcondor.base.errors import StepError, UnreachableError
from kiso_htcondor.inventory.removed_nodes import RemovedNode
from kiso_htcondor.model.experiment import Kind, Member
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.pool import LivePool, Snapshot
from kiso_htcondor.reconcile.decommission import Decommission
from tests.stand_ins.nodes import make_node


@pytest.mark.parametrize(
    ("kind", "testbed", "error", "kept"),
    [
        (Kind.SUBMIT, "vagrant", StepError, True),
        (Kind.SUBMIT, "vagrant", UnreachableError, True),
        (Kind.SUBMIT, "ssh", UnreachableError, True),
        (Kind.SUBMIT, "fabric", StepError, True),
        (Kind.SUBMIT, "fabric", UnreachableError, False),
        (Kind.EXECUTE, "vagrant", StepError, False),
    ],
)
def test_a_removed_node_that_cannot_be_asked(kind, testbed, error, kept):
    member = Member(make_node("old", testbed, "10.0.0.1"), (kind,), ())
    node = RemovedNode("pool", member, record=None, manager="manager")
    snapshot = Snapshot({"old": error("no", "Mend it.", code="command_failed")})
    sites = SimpleNamespace(is_disposable=lambda _: testbed == "vagrant")
    decommission = Decommission(LivePool(None, None), SimpleNamespace(chosen=None), sites)

    [left] = decommission.plan([node], snapshot, Policy())
    [left] = decommission.guard_removals([left], snapshot, close=False)

    assert not left.steps
    if kept:
        assert "is kept" in left.refusal.cause
        assert "--force" in left.refusal.fix
    else:
        assert (left.refusal, left.summary) == (None, "revoke")
