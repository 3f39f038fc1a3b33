"""Parameters and metrics, on their way into `jobs.csv`."""

from types import SimpleNamespace

import pytest

from kiso_htcondor.accounting.tasks import TaskLog
from kiso_htcondor.base.errors import InputError
from kiso_htcondor.model.sweep import Sweep
from kiso_htcondor.on_node.metrics import read_metrics
from kiso_htcondor.runs.project.project import Project
from kiso_htcondor.runs.project.sweep_parameters import read_parameters
from kiso_htcondor.runs.submit.parameters import queue_variables
from kiso_htcondor.runs.submit.tasks import tasks_again


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("queue 5", []),
        ("Queue in (a, b)", ["Item"]),
        ("queue 2 input matching files *.dat", ["input"]),
        ("queue $(n) rate,years from table.txt", ["rate", "years"]),
        ("queue from_year to_year from (\n1 2\n)", ["from_year", "to_year"]),
        ("queue x in(a in b)", ["x"]),
    ],
)
def test_a_queue_lines_variables(tmp_path, line, names):
    (tmp_path / "job.sub").write_text(f"executable = /bin/true\n{line}\n")
    assert queue_variables(Project.of_job(tmp_path / "job.sub", (), None, ()).job) == names


@pytest.mark.parametrize(
    ("content", "metrics", "flaw"),
    [
        (b'\xef\xbb\xbf{"a": 1, "b": true, "c": "x", "d": [1], "e": null}', [1, True, "x"], ""),
        (b'{"a": NaN, "b": -Infinity, "c": 1e999}', ["NaN", "-Infinity", "1e999"], ""),
        (b"", [], "Expecting value"),
        (b'{"a": 1}\n{"a": 2}', [], "Extra data"),
        (b"[1]", [], "not an object"),
        (b"[" * 200_000, [], "malformed"),
        (b'{"a": "%s"}' % (b"x" * 20_000), [], "over 16 kB"),
    ],
    ids=lambda _: "",
)
def test_metrics(tmp_path, content, metrics, flaw):
    (tmp_path / "metrics.json").write_bytes(content)
    found, said = read_metrics(tmp_path / "metrics.json")
    assert (list(found.values()), bool(said)) == (metrics, bool(flaw))
    assert flaw in (said or "")


def again(states, grid):
    log = TaskLog(["x"])
    values = [[value, "k"] for value, _ in states]
    sweep = {"names": ["a", "b"], "tasks": values, "pending": range(len(values))}
    log.add_submission(1, sweep | {"time": 0, "requests": {}})
    for task, (_, state) in zip(log.tasks.values(), states, strict=True):
        task.state = state
    events = SimpleNamespace(jobs=log.tasks, numbers_taken=len(values), run=SimpleNamespace(id="r"))
    return tasks_again(events, read_parameters(Sweep(grid), ["x"])[0], ())


def test_a_task_keeps_its_number_however_the_grid_changes():
    states = [("1", "succeeded"), ("typo", "failed"), ("2", "failed"), ("3", "succeeded")]

    tasks = again(states, {"b": "k", "a": "0,2,1,1"})

    assert [each and each[0] for each in tasks.values] == ["1", None, "2", "3", "0", "1"]
    assert tasks.pending == [2, 4, 5]
    with pytest.raises(InputError, match="were a, b, and are now a"):
        again(states, {"a": "1"})
