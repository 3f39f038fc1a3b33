from types import SimpleNamespace

import pytest

from kiso_htcondor.condor.records import QueueStates, StuckJob
from kiso_htcondor.doctor.queues import Queue
from kiso_htcondor.runs.follow import failed_starts
from tests.stand_ins.shell import ShellNode

ERROR = "Error from slot1_1@a: it's $(not) there"


@pytest.mark.parametrize(
    ("error", "later_size", "others_running", "held"),
    [
        pytest.param(ERROR, 5, 0, True, id="nothing moves"),
        pytest.param(ERROR, 4, 0, False, id="another job has ended"),
        pytest.param(ERROR, 5, 1, False, id="another job runs"),
        pytest.param("", 5, 0, False, id="it is evicted by policy"),
    ],
)
def test_a_job_is_held_only_if_it_cannot_start_and_no_other_gets_on(
    tmp_path, monkeypatch, error, later_size, others_running, held
):
    now, said = [0], tmp_path / "said"
    monkeypatch.setattr(failed_starts, "time", SimpleNamespace(monotonic=lambda: now[0]))
    tools = {"condor_q": f"echo {others_running}", "condor_hold": f'printf "%s\\n" "$@" >{said}'}
    starts = failed_starts.FailedStarts(SimpleNamespace(host=ShellNode(tmp_path, **tools)))
    queue = Queue([StuckJob(7, 0, restarting=1, start_error=error)])
    starts.hold_if_nothing_moves(queue, QueueStates(idle=5))
    assert not said.exists()
    now[0] = 31
    starts.hold_if_nothing_moves(queue, QueueStates(idle=later_size))
    assert said.exists() is held
    assert not held or said.read_text().splitlines()[1::3] == [ERROR, "7.0"]
