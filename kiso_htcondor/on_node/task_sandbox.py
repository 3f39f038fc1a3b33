"""In a pilot: its copy of the project, which each task finds as it was uploaded."""
# It is searched after every task, and pathlib is slow.
# ruff: noqa: PTH101, PTH108

from __future__ import annotations

import os
import shutil
import stat
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

PROJECT_ARCHIVE = "project.tar"


class TaskSandbox:
    def __init__(self, top: str, top_on_pool: str, scripts: Sequence[str]) -> None:
        """The `scripts` may name the project's folder on the submit node, which no task can see."""
        self.top, self._top_on_pool, self._scripts = top, top_on_pool, scripts
        self._archive = Path(PROJECT_ARCHIVE).resolve()
        self._given: dict[str, tuple[int, ...]] = {}
        self._made: list[str] = []
        self._seen: set[str] = set()
        Path(top).mkdir()
        self._unpack(None)
        self._given = {name: _state(status) for name, status in self._walk("")}

    def changes(self) -> Iterator[tuple[str, os.stat_result]]:
        """What the last task has made or changed, by name from the top. Call `restore` next."""
        self._made, self._seen = [], set()
        for name, status in self._walk(""):
            if self._given.get(name) == _state(status):
                self._seen.add(name)
            else:
                self._made.append(name)
                yield name, status

    def restore(self) -> None:
        for name in reversed(self._made):
            path = f"{self.top}/{name}"
            if stat.S_ISDIR(os.lstat(path).st_mode):
                shutil.rmtree(path)
            else:
                os.unlink(path)
        if len(self._seen) < len(self._given):
            lost = [name for name in self._given if name not in self._seen]
            self._unpack(lost)
            self._given.update((name, _state(os.lstat(f"{self.top}/{name}"))) for name in lost)

    def _walk(self, prefix: str) -> Iterator[tuple[str, os.stat_result]]:
        """Compiled modules stay for the next task, and are no result."""
        folder = f"{self.top}/{prefix}"
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            Path(folder).mkdir(exist_ok=True)
            os.chmod(folder, 0o755)
        with os.scandir(folder) as listing:
            entries = [entry for entry in listing if entry.name != "__pycache__"]
        for entry in entries:
            status = entry.stat(follow_symlinks=False)
            yield prefix + entry.name, status
            if stat.S_ISDIR(status.st_mode):
                yield from self._walk(f"{prefix}{entry.name}/")

    def _unpack(self, names: list[str] | None) -> None:
        command = ["tar", "-xf", str(self._archive), "--warning=no-timestamp", "-C", self.top]
        command += ["--no-recursion", "--null", "-T", "-"] if names else []
        listing = b"".join(os.fsencode(f"./{name}\0") for name in names or ())
        # The environment may have another tar.
        subprocess.run(command, input=listing, check=True, env={"PATH": "/usr/bin:/bin"})
        for script in (Path(self.top, n) for n in self._scripts if not names or n in names):
            before, text = script.stat(), script.read_bytes()
            script.chmod(before.st_mode | 0o200)
            script.write_bytes(text.replace(os.fsencode(self._top_on_pool), os.fsencode(self.top)))
            os.utime(script, ns=(before.st_atime_ns, before.st_mtime_ns))


def _state(status: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(status.st_mode):
        return (stat.S_IFDIR,)
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns
