"""On a submit node, as a run's owner: what comes before and after the upload of its files.

`inputs` maps each relative path to its kind, mode and a link's target.
"""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.errors import OvertakenError
from kiso_htcondor.on_node.files import digest_of, kind_of, walk, write_json
from kiso_htcondor.on_node.run_folders import submission_files

_DIGESTS = "digests.json"


def main(
    record: str, folder: str, inputs: dict[str, dict[str, Any]], submissions: int
) -> dict[str, Any]:
    """Make the folders and links, and say what is known of each file that is here already.

    `submissions` is how many the caller knows the run to have had.
    """
    if Path(record, str(submissions + 1), "submission.json").exists() and submissions:
        raise OvertakenError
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
            digest = old["digest"] if _is_untouched(path, old) else digest_of(path)
            present[name] = path.stat().st_size, digest
    return {"sent": sent, "present": present, "free": shutil.disk_usage(folder).free}


def settle(record: str, folder: str, inputs: dict[str, dict[str, Any]]) -> None:
    """Set the modes, and note how each input stands, so that what jobs change can be told."""
    before, after = _recorded(record) or {}, {}
    for name, given in inputs.items():
        path, old = f"{folder}/{name}", before.get(name, {})
        now = {**given, "size": 0, "modified": 0}
        if given["kind"] == "file":
            status = os.lstat(path)
            if status.st_mode & 0o777 != given["mode"]:
                os.chmod(path, given["mode"])  # noqa: PTH101 (pathlib is slow for many files)
                status = os.lstat(path)
            now.update(size=status.st_size, modified=status.st_mtime_ns, changed=status.st_ctime_ns)
            if now.pop("kept") and old.get("digest") == given["digest"]:
                now.update({key: old.get(key) for key in ("size", "modified", "changed")})
        after[name] = now
    if before:
        _keep_digests(Path(record), before)
    write_json(Path(record, "inputs.json"), {"inputs": after})


def digests(record: str) -> list[dict[str, str] | None]:
    """Of each submission's inputs. None where the release that resumed it kept none."""
    kept = (submission.with_name(_DIGESTS) for submission in submission_files(record))
    found = [json.loads(path.read_text())["digests"] if path.exists() else None for path in kept]
    return [*found[:-1], found[-1] or _digests(_recorded(record))]


def _keep_digests(record: Path, inputs: dict[str, Any]) -> None:
    """The latest submission's, before an upload replaces them."""
    for latest in submission_files(record)[-1:]:
        if not latest.with_name(_DIGESTS).exists():
            write_json(latest.with_name(_DIGESTS), {"digests": _digests(inputs)})


def _digests(inputs: dict[str, Any]) -> dict[str, str]:
    return {name: given["digest"] for name, given in inputs.items() if given["kind"] == "file"}


def _recorded(record: str) -> Any:
    """None until the run is submitted: before that, no file in its folder is a result."""
    if not Path(record, "run.json").exists():
        return None
    return json.loads(Path(record, "inputs.json").read_text())["inputs"]


def _remove_stale(folder: Path, inputs: dict[str, dict[str, Any]], before: Any) -> None:
    names = dict(walk(str(folder), only_readable=True)) if before is None else before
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
        return kind_of(path.lstat()) or "other"
    except (FileNotFoundError, NotADirectoryError):
        return None


def _is_untouched(path: Path, old: dict[str, Any]) -> bool:
    if path.is_symlink():
        return os.readlink(path) == old.get("target")
    status = path.stat()
    if (status.st_size, status.st_mtime_ns) != (old.get("size"), old.get("modified")):
        return False
    return status.st_ctime_ns == old.get("changed") or digest_of(path) == old["digest"]
