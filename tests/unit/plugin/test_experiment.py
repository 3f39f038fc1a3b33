"""`kind: htcondor` under the real `kiso` command, with no machine."""

import os
import subprocess
import sys

import pytest
import yaml

from kiso_htcondor.commands import study as engine
from kiso_htcondor.commands.init import starter_file
from kiso_htcondor.studies.results import Studied

pytestmark = pytest.mark.kiso

OURS = {"kind": "htcondor", "name": "ours", "main": "job.sub", "submit_node_labels": ["submit"]}
PEGASUS = {**OURS, "kind": "pegasus", "name": "theirs"}
WHO_RUNS = """
from kiso import task, utils
def show(config, wd):
    for item in config.experiments:
        is_ours = type(item).__name__ == "KisoStudy"
        print("runs", item.kind, is_ours, utils.get_runner(item.kind).__name__)
task.validate_config(show)("experiment.yml")
"""


def add(file, *experiments):
    document = yaml.safe_load(file.read_text())
    document["experiments"] += experiments
    file.write_text(yaml.safe_dump(document))
    file.with_name("job.sub").write_text("executable = /bin/true\nqueue\n")


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.long) for n in range(1, 8))]
)
def test_each_kind_keeps_its_runner_under_any_hash_seed(experiment_file, seed):
    add(experiment_file, OURS, PEGASUS)
    env = os.environ | {"PYTHONHASHSEED": str(seed)}
    printed = subprocess.check_output([sys.executable, "-c", WHO_RUNS], env=env, text=True)
    shell, ours, pegasus = (n.split()[1:] for n in printed.splitlines() if n.startswith("runs "))
    assert (shell, pegasus) == (
        ["shell", "False", "ShellRunner"],
        ["pegasus", "False", "PegasusRunner"],
    )
    assert ours[::2] == ["htcondor", "StudyExperiment"]


@pytest.mark.parametrize("layout", ["personal", "distributed"])
def test_a_starter_file_needs_no_other_experiment(kiso, experiment_file, layout):
    experiment_file.write_text(starter_file(layout))
    assert kiso.run("check").exit_code == 0


def test_a_mistake_stops_up_but_not_down(kiso, experiment_file):
    assert kiso.run("up").exit_code == 0
    add(experiment_file, {**OURS, "main": "gone.sub"})
    refused = kiso.run("up")
    assert (refused.exit_code, "Traceback" in refused.output) == (2, False)
    assert "gone.sub: there is no such file" in refused.output
    assert kiso.run("down").exit_code == 0


def test_kiso_run_runs_each_study_with_its_force(kiso, experiment_file, monkeypatch):
    def study(experiment, sites, progress, **keywords):
        asked.append(keywords)
        return Studied(True, [], 1)

    asked = []
    add(experiment_file, OURS, {**OURS, "name": "second"})
    monkeypatch.setattr(engine, "study", study)
    monkeypatch.setattr(kiso.task, "_copy_experiment_dir", lambda env: None)
    monkeypatch.setattr("kiso.experiments.shell.runner.ShellRunner.__call__", lambda *_: None)
    kiso.run("up")

    assert kiso.run("run", "--force").exit_code == 0

    output = experiment_file.parent / "output"
    assert asked == [{"name": name, "output": output, "force": True} for name in ("ours", "second")]
