import itertools
from types import SimpleNamespace

import pytest

from plugins.module_utils.htcondor.changes import Changes
from tests.unit.roles.importing import import_module


@pytest.fixture
def role(tmp_path, monkeypatch):
    """Its daemons all run, and `done` lists what is done to them."""
    module = import_module("htcondor_service", monkeypatch, tmp_path)
    done = module.done = []
    service = SimpleNamespace(
        enable=lambda _: None,
        pid=lambda: 7,
        stop=lambda: done.append("stop"),
        start=lambda: done.append("start"),
    )
    values = {"DAEMON_LIST": "MASTER, STARTD", "LOCAL_CONFIG_DIR": str(tmp_path)}
    module.master = lambda: service
    module.processes = lambda name: [name]
    module.run = lambda program, knob: values[knob]
    module.os = SimpleNamespace(kill=lambda pid, number: done.append(f"{number.name} {pid}"))
    module.time = SimpleNamespace(sleep=lambda _: None, monotonic=itertools.count().__next__)
    return module


@pytest.mark.parametrize(
    ("owed", "done"),
    [
        (None, []),
        ("reconfig", ["SIGHUP 7"]),
        ("restart-collector", ["SIGHUP 7", "SIGTERM condor_collector"]),
        ("restart", ["stop", "start"]),
        ("cut sho", ["stop", "start"]),
    ],
)
def test_the_daemons_get_what_they_are_owed_and_no_more(role, owed, done):
    if owed:
        role.pending.PENDING.write_text(owed)
    predicted, made = Changes(check_mode=True), Changes()
    role.set_state(predicted, "started", 0, "nothing")
    assert role.done == []
    role.set_state(made, "started", 0, "nothing")
    assert (predicted.diff, bool(made.diff)) == (made.diff, bool(done))
    assert role.done == done
    assert not role.pending.PENDING.exists()


def test_a_drain_ends_with_its_last_job_and_owes_a_restart(role, tmp_path):
    role.running_jobs = iter([2, 1, 0]).__next__
    role.drain(Changes(), 60)
    assert (tmp_path / "zz-draining").read_text().startswith("START = false\n")
    assert role.pending.PENDING.read_text() == "restart"


def test_a_drain_that_runs_out_of_time_lets_jobs_start_again(role, tmp_path):
    role.running_jobs = lambda: 1
    with pytest.raises(role.ModuleError, match=r"1 job\(s\) still run after 3 s"):
        role.drain(Changes(), 3)
    assert role.done == ["SIGHUP 7", "SIGHUP 7"]
    assert not (tmp_path / "zz-draining").exists()
    assert not role.pending.PENDING.exists()


@pytest.fixture
def parking(role):
    """The startd takes two questions to read the marker."""
    answers, ask = iter(["Not defined", "Not defined", "True"]), role.run
    role.run = lambda *words: next(answers) if "-startd" in words else ask(*words)
    role.running_jobs = lambda: role.done.append(f"count after {next(answers, 'all')}") or role.jobs
    role.stop = lambda _: role.done.append("stop")
    return role


def test_parking_counts_jobs_only_once_the_startd_takes_no_more(parking, tmp_path):
    parking.jobs = 0
    parking.park(Changes())
    assert parking.done[:3] == ["SIGHUP 7", "count after all", "stop"]
    assert not (tmp_path / "zz-draining").exists()


def test_parking_opens_a_node_again_that_has_a_job(parking, tmp_path):
    parking.jobs = 1
    with pytest.raises(parking.ModuleError):
        parking.park(Changes())
    assert parking.done == ["SIGHUP 7", "count after all", "SIGHUP 7"]
    assert not (tmp_path / "zz-draining").exists()


@pytest.mark.parametrize("state", ["restarted", "drained", "parked", "stopped"])
def test_check_mode_leaves_the_daemons_alone(role, tmp_path, state):
    role.master().disable, role.running_jobs = lambda _: None, lambda: 0
    predicted = Changes(check_mode=True)
    role.set_state(predicted, state, 60, "nothing")
    assert (len(predicted.diff), role.done) == (1, [])
    assert not any(path.is_file() for path in tmp_path.rglob("*"))
