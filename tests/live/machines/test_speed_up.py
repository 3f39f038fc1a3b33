"""The speed-up example, as the README and the manual run it."""

import csv
import shutil
import subprocess

import pytest

from tests.live.machines.test_tutorial import folder  # noqa: F401
from tests.live.vagrant_lab import docker_lab, example, vagrant  # noqa: F401
from tests.manual import CHECKOUT, commands

# ruff: noqa: F811 - the fixtures are imported

pytestmark = pytest.mark.long
EXAMPLE = CHECKOUT / "examples/speed-up"


def rows(table):
    with table.open() as file:
        return list(csv.DictReader(file))


def assert_scales(study, repetitions, sizes):
    runs = rows(study / "study.csv")
    assert sorted(int(run["nodes"]) for run in runs) == sorted(sizes * repetitions)
    used = {
        (
            int(run["nodes"]),
            frozenset(task["node"] for task in rows(study / run["folder"] / "jobs.csv")),
        )
        for run in runs
    }
    assert sorted((size, len(nodes)) for size, nodes in used) == [(size, size) for size in sizes]
    assert "Speed-up over 1 node" in (study / "figures/speed-up.svg").read_text()
    assert f"means of {repetitions} repetitions" in (study / "study.html").read_text()


def test_as_a_rehearsal(folder):
    shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns("output"), dirs_exist_ok=True)
    [command] = commands("docs/guides/studies.md", "study --local")

    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900)

    assert done.returncode == 0, done.stdout + done.stderr
    assert_scales(folder / "output/scaling", 3, [1, 2, 4])


@pytest.mark.kiso
def test_with_kiso_on_vagrant(vagrant):
    document = example("speed-up", workers=2)
    document["experiments"][0] |= {"count": 2, "vary": {"nodes": [1, 2]}}
    vagrant.write(document)
    script = shutil.copy(EXAMPLE / "work.sh", vagrant.folder)
    vagrant.kiso("check")
    vagrant.kiso("up")

    vagrant.kiso("run")

    assert_scales(vagrant.folder / "output/scaling", 2, [1, 2])
    assert "Every run was there already" in vagrant.kiso("run").stdout
    assert "Every run was there already" in vagrant.cli("study").stdout

    (vagrant.folder / "work.sh").write_text("#!/bin/sh\necho no such data >&2; exit 4\n")
    assert "has changed: work.sh" in vagrant.kiso("run", check=False).stderr
    document["experiments"][0] |= {"count": 1, "vary": {"config.NUM_CPUS": [2]}}
    vagrant.write(document)
    failed = vagrant.kiso("run", "--force", check=False)
    assert (failed.returncode, "Traceback" in failed.stdout + failed.stderr) == (1, False)
    assert "no such data" in failed.stderr
    assert "putting the file's own settings back" in failed.stdout + failed.stderr
    cpus = vagrant.cli("ssh", "submit", "--", "condor_status -af TotalCpus").stdout
    assert set(cpus.split()) == {"1.0"}

    subprocess.run(["rm", script], check=True)
    vagrant.kiso("down")
    assert vagrant.containers() == {}
