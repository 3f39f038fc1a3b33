"""On a submit node, as a run's owner: a stand-in for a run's folder, and the jobs made from it."""

from __future__ import annotations

import base64
import contextlib
import os
import re
import shutil
import time
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.dry_run import ads_of_dry_run, dry_run_text, try_node
from kiso_htcondor.on_node.errors import RefusedError
from kiso_htcondor.on_node.run_folders import top_folder
from kiso_htcondor.on_node.tools import evaluate_ads

_TRIALS_SECONDS = 60
_ANY_ATTRIBUTE = re.compile(r"(?m)^(\w+) ?= ?(.*)")
_MATCHED_BY = "requirements owner user jobuniverse shouldtransferfiles flockto minhosts"


def main(folder: str, inputs: dict[str, dict[str, Any]], programs: list[str]) -> None:
    """A file with no `content` takes no room, but has its size, on which a job's disk rests."""
    Path(top_folder(folder)).parent.mkdir(mode=0o700, exist_ok=True)
    Path(folder).mkdir(parents=True)
    for name, given in sorted(inputs.items()):
        path = Path(folder, name)
        if given["kind"] == "folder":
            path.mkdir(exist_ok=True)
        elif given["kind"] == "link":
            path.symlink_to(given["target"])
        else:
            path.write_bytes(base64.b64decode(given.get("content", "")))
            os.truncate(path, given["size"])
            path.chmod(given["mode"])
    for path in map(Path, programs):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("#!/bin/sh\n")
        path.chmod(0o755)


def clear(folder: str) -> None:
    shutil.rmtree(top_folder(folder), ignore_errors=True)


def shapes_of(
    folder: str,
    variables: dict[str, str],
    trials: list[dict[str, Any]],
    read: list[str],
    columns: list[str],
    most: int,
) -> dict[str, Any]:
    """For each shape of job that needs a slot: its `columns`, its ad, and its jobs' names.

    `read` has what slots read in a job. Past the `most` shapes, they have no ad.
    """
    os.environ.update(variables)
    shapes: dict[str, list[str]] = {}
    deadline, jobs, untried = time.monotonic() + _TRIALS_SECONDS, 0, 0
    for trial in trials:
        text = ""
        with contextlib.suppress(OSError, RefusedError):
            if time.monotonic() < deadline:
                os.chdir(Path(folder, trial["folder"]))
                text = try_node(trial) if trial["name"] else dry_run_text(*trial["arguments"])[0]
        untried += not text
        for number, ad in enumerate(ads_of_dry_run(text, _with_expressions)):
            jobs += 1
            if ad.get("jobuniverse") not in ("7", "12"):
                shapes.setdefault(_shape(ad, read), []).append(trial["name"] or str(number))
    rows = evaluate_ads(list(shapes), columns) if shapes else []
    found = [
        [row, ad if number < most else "", names]
        for number, (row, (ad, names)) in enumerate(zip(rows, shapes.items()))
    ]
    return {"shapes": found, "jobs": jobs, "untried": untried}


def _with_expressions(block: str) -> dict[str, str]:
    ids = ("ClusterId", "ProcId")
    return {n if n in ids else n.lower(): value for n, value in _ANY_ATTRIBUTE.findall(block)}


def _shape(ad: dict[str, str], read: list[str]) -> str:
    """Only what matching reaches."""
    names: set[str] = set()
    new = {*_MATCHED_BY.split(), *read, *(name for name in ad if name.startswith("request"))}
    while new:
        names |= new
        new = set(re.findall(r"\w+", " ".join(ad.get(name, "") for name in new).lower())) - names
    own = {"owner": f'"{os.environ.get("USER", "")}"', **ad}
    return "".join(f"{name} = {own[name]}\n" for name in sorted(names & own.keys()))
