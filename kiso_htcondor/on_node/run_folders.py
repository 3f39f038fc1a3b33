"""On a submit node: where a run's files are.

`record` is a run's folder of records, and `folder` the one that its jobs work in.
"""

from __future__ import annotations

from pathlib import Path


def side_folder(folder: str) -> Path:
    """Where each job's own outputs arrive. In the run's folder, later jobs would read them."""
    return Path(folder).with_name(f".{Path(folder).name}")


def submission_files(record: str | Path) -> list[Path]:
    """The first submission's, and then each `resume`'s."""
    return sorted(Path(record).glob("*/submission.json"), key=lambda path: int(path.parent.name))
