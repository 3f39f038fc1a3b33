"""A study in the experiment file: its mistakes, its order, and what makes its runs comparable."""

from collections import Counter
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from kiso_htcondor import Deployment, InputError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.runs.follow.throughput import Throughput
from kiso_htcondor.sites.base import Lease
from kiso_htcondor.sites.sites import Sites
from kiso_htcondor.studies.folder import InstanceNote, write_note
from kiso_htcondor.studies.order import trials_in_order
from kiso_htcondor.studies.requests import Requests
from kiso_htcondor.studies.runner import StudyRunner
from tests.unit.load.files import POOL, loaded, pool

LINE = 16  # of the study
JOB = "main: job.sub"


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("job.sub").write_text("executable = /bin/echo\narguments = $(size)\nqueue\n")


def file_with(keys, name="s", base=POOL):
    return loaded(f"{base}experiments:\n  - {{kind: htcondor, name: {name}, {keys}}}\n")


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("count: 2", "exactly one of `main` and `command`"),
        (f"{JOB}, cont: 2", "did you mean `count`"),
        (f"{JOB}, count: 0", "at least 1"),
        (f"{JOB}, grid: {{a: 1}}", "only with `command`"),
        ("main: gone.sub", "gone.sub: there is no such file"),
        (f"{JOB}, vary: {{node: [1]}}", "Did you mean `nodes`"),
        (f"{JOB}, vary: {{sise: [1]}}", r"Write \$\(sise\)"),
        (f"{JOB}, vary: {{nodes: [1, 2]}}", "has 1 execute node"),
        (f"{JOB}, vary: {{nodes: [0]}}", "counts execute nodes"),
        (f"{JOB}, vary: {{size: [1, 1]}}", "has a value twice"),
        (f"{JOB}, vary: {{size: []}}", "has no value"),
        (f'{JOB}, vary: {{size: ["a\\nqueue 9"]}}', "line break"),
        (f"{JOB}, vary: {{config.use: [1]}}", "not the name of an HTCondor setting"),
        (f"{JOB}, count: 101, vary: {{size: 1..100}}", "limit of 10,000"),
        (f"{JOB}, submit_node_labels: [execute]", "has no submit node"),
        ("command: 'echo {sed}', grid: {seed: 1}", r"Did you mean \{seed\}"),
        ("command: [echo, {seed}]", "put it in quotes"),
        ("command: 'echo hi > out'", "no shell reads"),
    ],
)
def test_a_mistake_has_its_line(keys, said):
    def check():
        file_with(keys)
        Deployment().check()

    with pytest.raises(InputError, match=said) as raised:
        check()
    assert [problem.place.line for problem in raised.value.problems] == [LINE]


@pytest.mark.parametrize("name", ["../up", "env", ".hidden"])
def test_a_name_must_suit_a_folder(name):
    with pytest.raises(InputError, match="name"):
        file_with(JOB, name)


def test_values_stay_as_typed_and_settings_reach_every_entry():
    keys = f"{JOB}, variables: {{unused: 1}}, vary: {{size: [1.10, 010, no], config.A: [1e3]}}"
    experiment = file_with(keys, base=pool(execute="config: {a: own}"))
    [study] = experiment.studies
    requests = Requests(experiment, study)

    assert study.vary["size"] == ("1.10", "010", "no")
    assert requests.request({"size": "$(x)"}).wanted.macros == {"size": "$(x)"}
    varied = requests.with_settings({"config.A": "1e3"})
    assert {(s.name, s.value) for m in varied.members for s in m.statements} == {("A", "1e3")}
    assert all(member.statements for member in varied.members)


def test_the_order_is_interleaved_seeded_and_kept_when_values_are_added():
    def order(keys, name="s"):
        return trials_in_order(file_with(f"{JOB}, {keys}", name).studies[0])

    trials = order("count: 4, vary: {size: 1..6}")
    blocks = [[trial.values["size"] for trial in trials[n : n + 6]] for n in range(0, 24, 6)]

    assert all(Counter(block) == Counter("123456") for block in blocks)
    assert len(set(map(tuple, blocks))) == 4
    assert [t for t in order("count: 5, vary: {size: 0..7}") if t in trials] == trials
    assert order("count: 4, vary: {size: 1..6}", "other") != trials


def left_of(experiment, *, local=False):
    sites = Sites(experiment, local=local)
    runner = StudyRunner(
        experiment, experiment.studies[0], sites, Progress(), Path("output").absolute()
    )
    runner.look()
    return runner.left


def test_only_new_runs_are_left_until_something_that_jobs_see_has_changed():
    [trial] = left_of(file_with(f"{JOB}, vary: {{size: [1]}}"))
    write_note(Path("output/s/instance-0"), InstanceNote("s", 0, trial.values, ended=True))
    for name in ("output/s/instance-0/run.json", "output/env", "Vagrantfile", "job.sub~"):
        Path(name).write_text("{}")
    wider = f"{JOB}, count: 2, vary: {{size: [1, 2]}}"
    assert len(left_of(file_with(wider))) == 3

    with pytest.raises(InputError, match="has changed: the pool's `config`"):
        left_of(file_with(wider, base=pool(execute="config: {NUM_CPUS: 2}")))
    with pytest.raises(InputError, match="has changed: whether it is a rehearsal"):
        left_of(file_with(wider), local=True)
    Path("paper.tex").write_text("")
    with pytest.raises(InputError, match=r"has changed: paper\.tex"):
        left_of(file_with(wider))
    Path(".kisoignore").write_text("*.tex")
    assert len(left_of(file_with(wider))) == 3


@pytest.mark.parametrize(("minutes", "warnings"), [(20, 1), (40, 0)])
def test_the_time_left_is_shown_and_held_against_the_lease(capsys, minutes, warnings):
    experiment = file_with(f"{JOB}, count: 4")
    runner = StudyRunner(experiment, *experiment.studies, Sites(experiment), Progress(), Path("o"))
    runner.look()
    write_note(Path("o/s/instance-0"), InstanceNote("s", 0, {}, ended=True, seconds=600))
    Path("o/s/instance-0/run.json").write_text("{}")
    runner.look()
    lease = Lease("tacc", datetime.now(timezone.utc) + timedelta(minutes=minutes))

    runner._announce(runner.left, Throughput(Progress(), lambda: lease))

    said = capsys.readouterr().err
    assert "run 2 of 4; about 30 min left" in said
    assert said.count("the study's runs need about 30 min more") == warnings
