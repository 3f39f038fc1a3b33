"""The first tutorial as it is written, from the point at which everything is installed."""

import csv
import re
import subprocess

import pytest

from kiso_htcondor.base.progress import Progress
from kiso_htcondor.load import load
from kiso_htcondor.sites.local import Rehearsal
from tests.manual import in_shell, steps


@pytest.fixture
def folder(tmp_path, turn_to_rehearse):
    yield tmp_path
    Rehearsal(load(tmp_path / "experiment.yml")).destroy(Progress())


def type_in(line, folder):
    result = subprocess.run(
        in_shell(line),
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, f"{line}\n{result.stdout}"
    return result.stdout


def shows(printed, shown):
    """Whether the page's lines were printed, in their order. `...` stands for any text."""
    remaining = iter(printed.splitlines())
    patterns = (re.escape(line).replace(re.escape("..."), ".*") for line in shown.splitlines())
    return all(any(re.fullmatch(pattern, line) for line in remaining) for pattern in patterns)


def test_a_reader_sees_what_the_tutorial_says(folder):
    printed, unmet = "", []
    for file, language, text in steps("docs/guides/tutorial.md"):
        if file:
            (folder / file).write_text(text)
        elif language == "sh":
            printed = "".join(type_in(line, folder) for line in text.splitlines())
        elif not shows(printed, text):
            unmet.append(f"The page shows:\n{text}\nThe commands printed:\n{printed}")
    assert not unmet, "\n".join(unmet)

    assert "primes.sub" in (folder / "results/report.html").read_text()
    with (folder / "results/jobs.csv").open() as table:
        states = {job["arguments"]: job["state"] for job in csv.DictReader(table)}
    assert states == dict.fromkeys(("1000", "10000", "100000"), "succeeded")
    assert not Rehearsal(load(folder / "experiment.yml")).sandbox.containers.find()
