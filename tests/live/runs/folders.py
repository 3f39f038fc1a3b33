"""Jobs' folders on the laptop, and what tests ask about their runs."""

import itertools
import shutil
from collections import Counter
from pathlib import Path

from tests.live.pool import command

EXAMPLES = Path(__file__).parents[3] / "examples"
SUBMIT = """executable            = job.sh
arguments             = $(Process)
output                = out.$(Process)
error                 = err.$(Process)
log                   = job.log
request_memory        = 32MB
should_transfer_files = yes
{more}
queue {count}
"""
_numbers = itertools.count(1)


def folder_with(lab, files, folder=None):
    folder = folder or lab.folder / f"folder {next(_numbers)}"
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, newline="")
        (folder / name).chmod(0o755 if name.endswith(".sh") else 0o644)
    return folder


def job(lab, script, count=1, more="", files=None):
    """Return a submit file whose jobs run `script`, with their number as $1."""
    own = {"job.sub": SUBMIT.format(more=more, count=count), "job.sh": f"#!/bin/sh\n{script}\n"}
    return folder_with(lab, own | (files or {})) / "job.sub"


def example(lab, name, file):
    return shutil.copytree(EXAMPLES / name, lab.folder / f"{name}{next(_numbers)}") / file


def states(report):
    return Counter(row["state"] for row in report["jobs"])


def results(report):
    files = Path(report["output"], "files")
    paths = filter(Path.is_file, files.rglob("*"))
    return {str(path.relative_to(files)): path.read_text(errors="replace") for path in paths}


def listed(lab, run, *arguments):
    return next(row for row in command(lab, "runs", *arguments)["runs"] if row["run"] == run)


def said(report):
    return "\n".join(str(text) for finding in report["findings"] for text in finding.values())
