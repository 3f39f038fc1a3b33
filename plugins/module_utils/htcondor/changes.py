"""A module's changes to the node. They make its result and its diff, and check mode makes none."""

from __future__ import annotations

import errno
import os
import shlex
import shutil
from pathlib import Path
from typing import Any, Callable

from . import commands, files
from .errors import ModuleError


class Changes:
    def __init__(self, check_mode: bool = False) -> None:
        self.check_mode = check_mode
        self.diff: list[dict[str, str]] = []
        self.notes: list[str] = []

    def announce(self, change: str) -> bool:
        """Return whether to make it."""
        self.diff.append({"prepared": f"{change}\n"})
        return not self.check_mode

    def announce_write(self, path: Path, content: bytes, mode: int) -> bool:
        """As `announce`. What is not for everyone to read, before or after, is not shown."""
        exists = path.is_file()
        if not mode & (path.stat().st_mode if exists else mode) & 0o004:
            return self.announce(f"write {path}, whose content is not shown")
        self.diff.append(
            {
                "before_header": str(path),
                "after_header": f"{path}, mode {mode:o}",
                "before": path.read_bytes().decode(errors="replace") if exists else "",
                "after": content.decode(errors="replace"),
            }
        )
        return not self.check_mode

    def write(self, path: Path, text: str, mode: int = 0o644) -> bool:
        """Return whether it differed."""
        differs = not files.holds(path, text.encode(), mode)
        if differs and self.announce_write(path, text.encode(), mode):
            files.write(path, text.encode(), mode)
        return differs

    def remove(self, *paths: Path) -> None:
        for path in filter(os.path.lexists, paths):
            if not self.announce(f"remove {path}"):
                continue
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()

    def run(self, *command: str) -> None:
        if self.announce("run " + " ".join(map(shlex.quote, command))):
            commands.run(*command)

    def tidy(self, *folders: Path) -> None:
        """Remove those that are empty, which counts as no change."""
        if not self.check_mode:
            files.remove_if_empty(*folders)


def converge(module: Any, act: Callable[..., dict[str, Any] | None], failure: ModuleError) -> None:
    """Call `act` with the changes and the module's options, and end the module.

    `failure` is what an error of the operating system, or of a program, means for this module.
    """
    os.umask(0o022)
    os.environ["PATH"] = os.environ.get("PATH", os.defpath) + ":/sbin:/usr/sbin:/usr/local/sbin"
    changes = Changes(module.check_mode)
    try:
        result = act(changes, **module.params) or {}
    except ModuleError as error:
        _fail(module, error)
    except OSError as error:
        if error.errno == errno.ENOSPC:
            failure = ModuleError("disk_full", "the disk is full", "Free some space on the node.")
        failure.evidence = str(error)
        _fail(module, failure)
    for note in changes.notes:
        module.warn(note)
    if module._diff:
        result["diff"] = changes.diff
    module.exit_json(changed=bool(changes.diff), notes=changes.notes, **result)


def _fail(module: Any, error: ModuleError) -> None:
    module.fail_json(
        msg=str(error), fix=error.fix, evidence=error.evidence, code=error.code, data=error.data
    )
