"""On a submit node, as a run's owner: what comes before and after the upload of its files.

`inputs` maps each relative path to its kind, mode and a link's target.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import stat
from pathlib import Path
from typing import Any


def main(record: str, folder: str, inputs: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Make the folders and links, and say what is known of each file that is here already."""
    try:
        Path(folder).parent.mkdir(mode=0o700, exist_ok=True)
        Path(folder).mkdir(exist_ok=True)
        before = _recorded(record)
        _remove_stale(Path(folder), inputs, before)
        sent, present = {}, {}
        for name, given in sorted(inputs.items()):
            path = Path(folder, name)
            if given["kind"] != "file":
                _make(path, given)
            elif _kind(path) == "file":
                old = (before or {}).get(name, {})
                sent[name] = old.get("digest")
                digest = old["digest"] if _is_untouched(path, old) else _digest(path)
                present[name] = path.stat().st_size, digest
        return {"sent": sent, "present": present, "free": shutil.disk_usage(folder).free}
    except OSError as error:
        return {"error": str(error)}


def settle(record: str, folder: str, inputs: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Set the modes, and note how each input stands, so that what jobs change can be told."""
    try:
        before, after = _recorded(record) or {}, {}
        for name, given in inputs.items():
            path, old = f"{folder}/{name}", before.get(name, {})
            now = {**given, "size": 0, "modified": 0}
            if given["kind"] == "file":
                status = os.lstat(path)
                if status.st_mode & 0o777 != given["mode"]:
                    os.chmod(path, given["mode"])  # noqa: PTH101 (pathlib is slow for many files)
                now.update(size=status.st_size, modified=status.st_mtime_ns)
                if now.pop("kept") and old.get("digest") == given["digest"]:
                    now.update(size=old["size"], modified=old["modified"])
            after[name] = now
        draft = Path(record, ".inputs.json")
        draft.write_text(json.dumps({"format": 1, "inputs": after}))
        draft.replace(draft.with_name("inputs.json"))
        return {}
    except OSError as error:
        return {"error": str(error)}


def digests(record: str) -> dict[str, str]:
    inputs = _recorded(record) or {}
    return {name: given["digest"] for name, given in inputs.items() if given["kind"] == "file"}


def _recorded(record: str) -> Any:
    """None until the run is submitted: before that, no file in its folder is a result."""
    if not Path(record, "run.json").exists():
        return None
    return json.loads(Path(record, "inputs.json").read_text())["inputs"]


def _remove_stale(folder: Path, inputs: dict[str, dict[str, Any]], before: Any) -> None:
    names = before
    if before is None:
        names = [
            os.path.relpath(Path(parent, name), folder)
            for parent, folders, files in os.walk(folder)
            for name in folders + files
        ]
    for name in sorted(names, reverse=True):
        path = folder / name
        kind = _kind(path)
        if kind is None or kind == inputs.get(name, {}).get("kind"):
            continue
        if kind == "folder":
            if not any(path.iterdir()):
                path.rmdir()
        elif before is None or _is_untouched(path, before[name]):
            path.unlink()


def _make(path: Path, given: dict[str, Any]) -> None:
    if _kind(path) == "link":
        if os.readlink(path) == given["target"]:
            return
        path.unlink()
    if given["kind"] == "link":
        path.symlink_to(given["target"])
    else:
        path.mkdir(exist_ok=True)
        path.chmod(given["mode"] | 0o700)


def _kind(path: Path) -> str | None:
    try:
        kind = stat.S_IFMT(path.lstat().st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}.get(kind, "other")


def _is_untouched(path: Path, old: dict[str, Any]) -> bool:
    if path.is_symlink():
        return os.readlink(path) == old.get("target")
    status = path.stat()
    return (status.st_size, status.st_mtime_ns) == (old.get("size"), old.get("modified"))


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    return digest.hexdigest()
