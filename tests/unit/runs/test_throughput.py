"""The rate, the time left, and the lease."""

import time
from datetime import datetime, timedelta, timezone

import pytest

from kiso_htcondor.base.progress import JobCounts, Progress
from kiso_htcondor.runs.follow.throughput import Throughput
from kiso_htcondor.sites.base import Lease


@pytest.mark.parametrize(("minutes", "warnings"), [(30, 1), (120, 0)])
def test_one_warning_if_the_jobs_would_outlast_the_lease(monkeypatch, capsys, minutes, warnings):
    lease = Lease("tacc", datetime.now(timezone.utc) + timedelta(minutes=minutes))
    # Whole seconds, or rounding can put the rate just under one a minute.
    throughput, start = Throughput(Progress(), lambda: lease), int(time.monotonic())
    for ended in range(4):
        monkeypatch.setattr(time, "monotonic", lambda ended=ended: start + 60 * ended)
        throughput.show(JobCounts({"idle": 60 - ended, "succeeded": ended}))
    said = capsys.readouterr().err
    assert "1.0 a minute, about 57 min left" in said
    assert said.count("warning: the lease of tacc ends") == warnings
