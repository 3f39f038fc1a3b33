from types import SimpleNamespace

import pytest

from kiso_htcondor.engine import departures
from kiso_htcondor.errors import StepError, UnreachableError
from kiso_htcondor.model import Kind, Member
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.progress import Progress
from tests.stand_ins.nodes import make_node


@pytest.mark.parametrize(
    ("kind", "testbed", "error", "force", "kept"),
    [
        (Kind.SUBMIT, "vagrant", StepError, False, True),
        (Kind.SUBMIT, "vagrant", UnreachableError, False, True),
        (Kind.SUBMIT, "ssh", UnreachableError, False, True),
        (Kind.SUBMIT, "fabric", StepError, False, True),
        (Kind.SUBMIT, "fabric", UnreachableError, False, False),
        (Kind.SUBMIT, "vagrant", StepError, True, False),
        (Kind.EXECUTE, "vagrant", StepError, False, False),
    ],
)
def test_a_former_node_that_cannot_be_asked(monkeypatch, kind, testbed, error, force, kept):
    member = Member(make_node("old", testbed, "10.0.0.1"), (kind,), ())
    monkeypatch.setattr(departures, "former_members", lambda *_: {member: {}})
    survey = SimpleNamespace(seen={}, failed={"old": error("no", "Mend it.")}, observe=list)
    run = SimpleNamespace(survey=survey, progress=Progress(), apply_or_find=list)

    left = departures.retire(
        run, SimpleNamespace(members=[]), None, Policy(force=force), uninstall=testbed != "vagrant"
    )

    assert (set(left.still_leaving), left.gone_ids) == (
        ({"old"}, set()) if kept else (set(), {"old"})
    )
    assert ["is kept" in f.cause and "--force" in f.fix for f in left.findings] == (
        [True] if kept else []
    )
