"""The dispatcher, on real files. The tests play its pilots and HTCondor's event log."""

import json
from types import SimpleNamespace

import pytest

from kiso_htcondor.accounting.tasks import TaskLog
from kiso_htcondor.on_node import dispatcher, packing
from kiso_htcondor.on_node.packing import Backlog
from kiso_htcondor.on_node.pilot_jobs import COMMAND_FILE, PILOT_FILE, PILOT_PROGRAM, PilotJobs
from kiso_htcondor.on_node.task_sandbox import TaskSandbox

OVER_MEMORY = "Job was held.\n\tJob has gone over cgroup memory limit\n\tCode 34 Subcode 0"
ENDED = "Job terminated.\n\t(1) Normal termination (return value {})"


class World:
    def __init__(self, path, count):
        self.own, folder = path / "record/1", path / "kiso-runs/r"
        self.work, self.results = path / "kiso-runs/.r/.sweep/1", path / "kiso-runs/.r/.sweep/tasks"
        for each in (self.own, folder):
            each.mkdir(parents=True)
        for name in (COMMAND_FILE, PILOT_FILE, PILOT_PROGRAM, "data"):
            (folder / name).write_text("echo {n}")
        (self.own.parent / "inputs.json").write_text('{"inputs": {"data": {}}}')
        self.sweep = {"names": ["n"], "tasks": [[str(n)] for n in range(count)], "time": 1}
        self.sweep |= {"pending": list(range(count)), "folder": str(folder), "moved": ["/x", "/y"]}
        self.sweep |= {"scripts": [], "slots": 0, "timeout": None, "requests": {"request_cpus": 1}}
        self.idle, self.clusters = [], 1
        self.restart()

    def restart(self):
        self.dispatcher = dispatcher.Dispatcher(self.own, "1-0", self.sweep)

    def step(self):
        return self.dispatcher._step()

    def log(self, number, job, text):
        with (self.own / "from-1-0.log").open("a") as file:
            file.write(f"{number:03} ({job}.000) 2027-01-01 00:00:00 {text}\n...\n")

    def start_pilot(self):
        self.step()
        job = self.idle.pop(0)
        self.log(1, job, "Job executing\n\tSlotName: slot1@worker")
        (self.work / job).mkdir()
        return SimpleNamespace(job=job, wants=0)

    def post(self, pilot, *message, data=b""):
        with (self.work / pilot.job / "outbox").open("ab") as file:
            file.write(json.dumps([len(data), *message]).encode() + b"\n" + data)

    def ask(self, pilot):
        self.post(pilot, "want")
        self.step()
        pilot.wants += 1
        answer = json.loads((self.work / pilot.job / str(pilot.wants - 1)).read_text())
        return [task for task, _ in answer["tasks"]]

    def finish(self, pilot, *tasks):
        for task in tasks:
            self.post(pilot, "start", task, 10)
            self.post(pilot, "end", task, {"ended": 10.01, "exit_code": 0, "links": {}})

    def with_a_batch(self):
        pilot = self.start_pilot()
        self.finish(pilot, *self.ask(pilot))
        return pilot, self.ask(pilot)

    def tasks(self):
        log = TaskLog(["echo", "{n}"])
        log.add_submission(1, self.sweep)
        log.feed((self.own / "tasks.log").read_bytes(), 1)
        return list(log.tasks.values())


@pytest.fixture
def world(tmp_path, monkeypatch):
    def submit(pilots, count):
        world.clusters += 1
        for job in (f"{world.clusters}.{process}" for process in range(count)):
            world.idle.append(job)
            world.log(0, job, "Job submitted")

    def remove(pilots, jobs, reason):
        world.idle = [job for job in world.idle if job not in jobs]
        for job in jobs:
            world.log(9, job, f"Job was aborted.\n\t{reason}")

    monkeypatch.setattr(PilotJobs, "submit", submit)
    monkeypatch.setattr(PilotJobs, "remove", remove)
    monkeypatch.setattr(dispatcher, "_cores", lambda: 1)
    monkeypatch.setattr(dispatcher, "_SETTLE_SECONDS", 0)
    world = World(tmp_path, 9)
    return world


def test_after_a_hold_for_memory_tasks_run_singly_and_only_the_greedy_one_fails(world):
    pilot, batch = world.with_a_batch()
    assert batch == [1, 2, 3, 4]
    world.finish(pilot, 1)
    world.post(pilot, "start", 2, 10)  # it ends, but task 3 has its job killed before it can tell
    world.log(4, pilot.job, "Job was evicted.")
    world.log(12, pilot.job, OVER_MEMORY)

    for task in (2, 3, 4):
        single = world.start_pilot()
        assert world.ask(single) == [task]
        if task == 3:
            world.log(12, single.job, OVER_MEMORY)
        else:
            world.finish(single, task)
            assert world.ask(single) == []
    world.step()

    tasks = world.tasks()
    assert [task.state for task in tasks[:5]] == [*["succeeded"] * 3, "failed", "succeeded"]
    assert "over cgroup memory limit" in tasks[3].cause
    assert [attempt.outcome for attempt in tasks[2].attempts] == ["held", "succeeded"]


@pytest.mark.parametrize("restarts", [False, True])
def test_an_eviction_or_a_restart_repeats_no_finished_task(world, restarts):
    pilot, _ = world.with_a_batch()
    world.finish(pilot, 1, 2)
    world.post(pilot, "start", 3, 10)
    world.post(pilot, "file", 3, "stdout", 0o644, data=b"begun")
    world.step()
    if restarts:
        world.restart()
    world.step()
    assert (world.results / "3/stdout").read_text() == "begun"
    assert [task.state for task in world.tasks()[2:5]] == ["succeeded", "running", "idle"]

    world.log(4, pilot.job, "Job was evicted.")
    if restarts:
        world.restart()
    successor, given = world.start_pilot(), []
    while batch := world.ask(successor):
        world.finish(successor, *batch)
        given += batch
    world.log(5, successor.job, ENDED.format(0))
    world.step()

    assert given == [3, 4, 5, 6, 7, 8]
    assert not world.step()
    assert [len(task.attempts) for task in world.tasks()] == [1, 1, 1, 2, 1, 1, 1, 1, 1]


@pytest.mark.parametrize("name", ["../../escaped", "/etc/escaped", "a/../../escaped"])
def test_no_name_leads_out_of_a_tasks_folder(world, tmp_path, name):
    pilot = world.start_pilot()
    world.post(pilot, "start", *world.ask(pilot), 10)
    world.post(pilot, "file", 0, name, 0o644, data=b"x")
    world.step()

    assert not list(tmp_path.rglob("escaped"))
    assert "not a name inside" in world.tasks()[0].cause


def test_it_gives_up_once_pilots_keep_failing_without_a_task(world):
    def fail_many():
        for _ in range(9):
            world.dispatcher._next_submit = 0
            job = world.start_pilot().job
            (world.work / f"{job}.err").write_text("it has no Python 3.7\n")
            world.log(5, job, ENDED.format(126))
            world.step()

    with pytest.raises(dispatcher.HopelessError, match=r"On worker, .* 126: it has no Python"):
        fail_many()


@pytest.mark.parametrize(
    ("seconds", "left", "age", "size"),
    [(None, 9999, 0, 1), (0, 9999, 0, 200), (0.2, 9999, 0, 7), (0, 9, 0, 2), (0, 9999, 60, 0)],
)
def test_a_batchs_size_follows_the_tasks_times(seconds, left, age, size):
    backlog = Backlog(range(left))
    if seconds is not None:
        backlog.observe(seconds)
    assert len(backlog.take(4, age, seconds or 0)) == size
    assert not backlog.take(4, age, packing.LONG_TASK_SECONDS)


def test_each_task_finds_the_project_as_it_was_uploaded(world, monkeypatch, tmp_path):
    monkeypatch.chdir(world.work)
    sandbox, top = TaskSandbox(str(tmp_path / "copy"), "{n}", ["data"]), tmp_path / "copy"
    for spoil in (
        lambda: (top / "data").write_text("other"),
        lambda: ((top / "data").unlink(), (top / "data/deep").mkdir(0, parents=True)),
        lambda: (top / "data").rename(top / "moved"),
    ):
        spoil()
        assert list(sandbox.changes())
        sandbox.restore()
        assert {path.name: path.read_text() for path in top.iterdir()} == {"data": f"echo {top}"}
        assert not list(sandbox.changes())
