"""On a submit node, as a run's owner: each task's folder of results."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.files import Entry, entry_of, walk
from kiso_htcondor.on_node.metrics import METRICS_FILE, read_metrics
from kiso_htcondor.on_node.run_folders import sweep_folder


def main(folder: str, tasks: list[int]) -> dict[str, Any]:
    """List the files of these tasks. One whose folder has gone is `lost`."""
    entries: list[Entry | None] = []
    results, lost = results_folder(folder), []
    for task in tasks:
        own = f"{results}/{task}"
        try:
            entries += (entry_of(f"{task}/{n}", f"{own}/{n}", status) for n, status in walk(own))
        except FileNotFoundError:
            lost.append(task)
    return {"entries": list(filter(None, entries)), "lost": lost}


def results_folder(folder: str) -> str:
    return f"{sweep_folder(folder)}/tasks"


class TaskFolder:
    """One attempt's, in the place of any earlier one's. A name that leads out is a ValueError."""

    def __init__(self, results: str, task: int) -> None:
        self._path, self._has_metrics, self.size = f"{results}/{task}", False, 0
        try:
            os.mkdir(self._path)  # noqa: PTH102 (pathlib is slow for many files)
        except FileExistsError:
            shutil.rmtree(self._path)
            Path(self._path).mkdir()
        for stream in ("stdout", "stderr"):
            self.append(stream, 0o644, b"")

    def append(self, name: str, mode: int, data: bytes) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        file = os.open(self._place(name), flags, mode & 0o755 | 0o600)
        self.size += len(data)
        try:
            while data:
                data = data[os.write(file, data) :]
        finally:
            os.close(file)

    def make_folder(self, name: str) -> None:
        Path(self._place(name)).mkdir(exist_ok=True)

    def finish(self, links: dict[str, str]) -> tuple[dict[str, Any], str | None]:
        """Return its metrics, or why there are none. Links come last, so no write follows one."""
        top = Path(self._path).resolve() if links else Path()
        for name, target in links.items():
            link = top / name
            with contextlib.suppress(ValueError):  # it points to an input, or out of the project
                link.parent.resolve().relative_to(top)
                (link.parent / target).resolve().relative_to(top)
                if (link.parent / target).is_dir():
                    Path(self._place(name)).symlink_to(target)
        return read_metrics(Path(self._path, METRICS_FILE)) if self._has_metrics else ({}, None)

    def _place(self, name: str) -> str:
        if not {"", ".", ".."}.isdisjoint(name.split("/")):
            raise ValueError(f"{name!r} is not a name inside a task's folder")
        path = f"{self._path}/{name}"
        self._has_metrics |= name == METRICS_FILE
        if "/" in name:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
        return path
