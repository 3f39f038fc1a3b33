"""Installing Python, when the node's answers are bad. Live tests have the real apt."""

from types import SimpleNamespace

import pytest
from ansible.module_utils import basic

from kiso_htcondor.apply import python
from kiso_htcondor.base.errors import StepError
from kiso_htcondor.remote.channel import Result
from kiso_htcondor.remote.python import OUR_LEAST_PYTHON, least_python
from tests.unit.plan.packages.pools import facts

LOCKED = Result(1, b"", b"E: Could not get lock /x. It is held by process 7 (apt)")
FAILED = Result(1, b"", b"E: Failed to fetch x")
FOUND = Result(0, b"/usr/bin/python3.13\n", b"")


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(python, "_LOCK_POLL", 0)
    monkeypatch.setattr(python, "_RETRY_PAUSES", (0, 0))


def ensure(*answers):
    left = iter(answers)
    return python.ensure_python(SimpleNamespace(run=lambda *_, **__: next(left)), facts(), print)


def test_waiting_for_the_lock_uses_up_no_retries():
    assert ensure(FAILED, *[LOCKED] * 5, FAILED, FOUND) == "/usr/bin/python3.13"


@pytest.mark.parametrize(
    ("answers", "cause"),
    [
        ([FAILED] * 3, "its package sources did not supply one"),
        ([Result(1, b"", b"No space left on device")], "the disk is full"),
        ([LOCKED], "process 7 (apt) has held the package lock"),
    ],
)
def test_what_does_not_pass_is_named(monkeypatch, answers, cause):
    monkeypatch.setattr(python, "_LOCK_PATIENCE", -1)
    with pytest.raises(StepError) as caught:
        ensure(*answers)
    assert cause in caught.value.cause


def test_the_least_python_is_the_one_that_ansible_itself_demands():
    assert least_python() == max(OUR_LEAST_PYTHON, getattr(basic, "_PY_MIN", ()))
