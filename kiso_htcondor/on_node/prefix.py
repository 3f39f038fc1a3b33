"""The folder that packages go into. Any job may supply them, so none can write beyond it."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path
from typing import IO

_CONSOLE_SCRIPT = """\
import sys
from {module} import {top}
if __name__ == "__main__":
    sys.exit({function}())
"""


class Prefix:
    """Files go into `draft`, and are made to work once that has been renamed to `final`."""

    def __init__(self, draft: Path, final: Path, python: str, interpreter: str) -> None:
        self.draft, self.final, self.interpreter = os.path.realpath(draft), final, interpreter
        self.site_packages = f"lib/python{python}/site-packages"
        self._safe_folders: set[str] = set()

    def place(self, name: str) -> str:
        """Return a free path for it. A later package's file replaces an earlier one's."""
        folder, _, last = f"{self.draft}/{name}".rpartition("/")
        if folder not in self._safe_folders:
            self._check(folder)
            Path(folder).mkdir(parents=True, exist_ok=True)
            self._safe_folders.add(folder)
        path = f"{folder}/{last}"
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)  # noqa: PTH108 (pathlib is slow for many files)
        return path

    def existing(self, name: str) -> Path:
        return Path(self._check(f"{self.draft}/{name}"))

    def create(self, name: str, *, executable: bool = False) -> IO[bytes]:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        return os.fdopen(os.open(self.place(name), flags, 0o755 if executable else 0o644), "wb")

    def copy(self, name: str, source: IO[bytes], *, executable: bool) -> None:
        with self.create(name, executable=executable) as file:
            shutil.copyfileobj(source, file, 1 << 20)

    def write(self, name: str, content: bytes, *, executable: bool = False) -> None:
        with self.create(name, executable=executable) as file:
            file.write(content)

    def link(self, name: str, target: str) -> None:
        Path(self.place(name)).symlink_to(target)
        self._safe_folders.clear()

    def script(self, name: str, body: bytes) -> None:
        self.write(f"bin/{name}", f"#!{self.interpreter}\n".encode() + body, executable=True)

    def entry_point(self, name: str, reference: str) -> None:
        """`reference` is as in `package.module:Class.method [extra]`."""
        module, _, function = (part.strip() for part in reference.partition("[")[0].partition(":"))
        body = _CONSOLE_SCRIPT.format(module=module, top=function.split(".")[0], function=function)
        self.script(name.strip(), body.encode())

    def _check(self, path: str) -> str:
        real = os.path.realpath(path)
        if not f"{real}/".startswith(f"{self.draft}/"):
            raise ValueError(f"a package names a path outside its environment: {real}")
        return real
