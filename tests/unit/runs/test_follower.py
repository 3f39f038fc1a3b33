"""How much following a run asks of its submit node, in simulated time."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from kiso_htcondor.base.progress import Progress
from kiso_htcondor.runs.follow import follower
from kiso_htcondor.runs.follow.stalls import Waiting


@pytest.mark.parametrize(("has_news", "examinations"), [(True, range(1)), (False, range(1, 6))])
def test_only_a_quiet_sweep_has_its_queue_examined(monkeypatch, has_news, examinations):
    now = [0.0]

    def sleep(seconds):
        now[0] += seconds

    def read(seconds=0):
        sleep(0.1 if has_news else seconds)
        return has_news

    clock = SimpleNamespace(time=lambda: now[0], monotonic=lambda: now[0], sleep=sleep)
    monkeypatch.setattr(follower, "time", clock)
    events = Mock(read=read, all_ended=False, ended=0, disk_is_full=False)
    events.log.materializing = False
    detector = Mock(**{"examine.return_value": Waiting([])})

    follower.Follower(events, Mock(), detector, Progress()).follow(Mock(seconds_left=600), 50)

    assert detector.examine.call_count in examinations
