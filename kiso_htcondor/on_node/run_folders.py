"""On a submit node: where a run's files are.

`record` is a run's folder of records, and `folder` the one that its jobs are submitted from.
That is the run's `top` folder, or lies within it if the project reaches beyond it.
"""

from __future__ import annotations

import os
from pathlib import Path

RUNS_IN_HOME = "kiso-runs"


def top_folder(folder: str) -> str:
    above, found, within = folder.partition(f"/{RUNS_IN_HOME}/")
    return above + found + within.partition("/")[0]


def name_from(folder: str, path: str) -> str:
    """It starts with `..` for a path beyond the folder."""
    return (
        path[len(folder) + 1 :] if path.startswith(f"{folder}/") else os.path.relpath(path, folder)
    )


def side_folder(folder: str) -> Path:
    """Where each job's own outputs arrive. In the run's folder, later jobs would read them."""
    top = Path(top_folder(folder))
    return top.with_name(f".{top.name}")


def sweep_folder(folder: str) -> str:
    """Its tasks' results, and by submission what its pilots are given and send."""
    return f"{side_folder(folder)}/.sweep"


def packages_folder(top: str) -> Path:
    """The files of its owner's environments, by their hashes, and their manifests."""
    return Path(top).with_name(".packages")


def built_folder(top: str) -> Path:
    """Which environments were made of which declaration."""
    return Path(top).with_name(".environments")


def submission_files(record: str | Path) -> list[Path]:
    """The first submission's, and then each `resume`'s."""
    return sorted(Path(record).glob("*/submission.json"), key=lambda path: int(path.parent.name))
