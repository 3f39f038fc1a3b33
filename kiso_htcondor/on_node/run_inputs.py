"""On a submit node, as a run's owner: what comes before and after the upload of its files.

`inputs` maps each path from the run's `folder` to its kind, mode, hash, time and a link's target.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.errors import OvertakenError
from kiso_htcondor.on_node.files import digest_of, kind_of, walk, write_json
from kiso_htcondor.on_node.input_store import input_store, is_shared, unshare_inputs
from kiso_htcondor.on_node.run_folders import name_from, submission_files, top_folder

_DIGESTS = "digests.json"


def main(
    record: str, folder: str, inputs: dict[str, dict[str, Any]], submissions: int
) -> dict[str, Any]:
    """Make the folders and links, and the files that the pool has. Say which files are to be sent.

    Each comes with the size and hash of what is in its place. `submissions` is how many the caller
    knows the run to have had.
    """
    if Path(record, str(submissions + 1), "submission.json").exists() and submissions:
        raise OvertakenError
    Path(top_folder(folder)).parent.mkdir(mode=0o700, exist_ok=True)
    Path(folder).mkdir(parents=True, exist_ok=True)
    unshare_inputs(record, folder)
    before = _recorded(record)
    _remove_stale(folder, inputs, before)
    wanted, kept = {}, []
    for name, given in sorted(inputs.items()):
        path = f"{folder}/{name}"
        if name[0] == "." and not f"{os.path.normpath(path)}/".startswith(f"{top_folder(folder)}/"):
            raise ValueError(f"{name} is outside the run's folder")
        if given["kind"] != "file":
            _make(Path(path), given)
        elif _kind(path) != "file":
            wanted[name] = [0, ""]
        elif (before or {}).get(name, {}).get("digest") == given["digest"]:
            kept.append(name)  # what a job has changed since stays so
        else:
            wanted[name] = [Path(path).stat().st_size, digest_of(path)]
            if wanted[name][1] == given["digest"]:
                del wanted[name]
    needed = sum(inputs[name]["size"] - size for name, (size, _) in wanted.items())
    free = shutil.disk_usage(folder).free
    for name in list(_copied(folder, {n: inputs[n] for n in wanted})) if needed <= free else ():
        del wanted[name]
    return {"wanted": wanted, "kept": kept, "needed": needed, "free": free}


def _copied(folder: str, wanted: dict[str, dict[str, Any]]) -> Iterator[str]:
    with input_store(folder) as store:
        for name, given in wanted.items():
            if store.has(given["digest"]) and store.copy(given["digest"], f"{folder}/{name}"):
                os.utime(f"{folder}/{name}", (given["time"], given["time"]))
                yield name


def at_hand(folder: str, digests: list[str]) -> list[str]:
    """Those that would not have to be sent."""
    if not Path(top_folder(folder)).parent.exists():
        return []
    with input_store(folder) as store:
        return list(filter(store.has, digests))


def settle(record: str, folder: str, inputs: dict[str, dict[str, Any]], kept: list[str]) -> None:
    """Set the modes, and note how each input stands, so that what jobs change can be told."""
    before, after, left_alone = _recorded(record) or {}, {}, set(kept)
    with input_store(folder) as store:
        for name, given in inputs.items():
            path = f"{folder}/{name}"
            after[name] = now = {**given, "size": 0, "modified": 0}
            if given["kind"] != "file":
                continue
            status = os.lstat(path)
            if status.st_mode & 0o777 != given["mode"]:
                os.chmod(path, given["mode"])  # noqa: PTH101 (pathlib is slow for many files)
                status = os.lstat(path)
            now.update(size=status.st_size, modified=status.st_mtime_ns, changed=status.st_ctime_ns)
            if name in left_alone:
                now.update({key: before[name].get(key) for key in ("size", "modified", "changed")})
            elif not store.has(given["digest"]):
                store.note(given["digest"], path)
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
    """Of the user's own files, whatever paths their copies were given."""
    files = ((name, given) for name, given in inputs.items() if given["kind"] == "file")
    return {name: given.get("original", given["digest"]) for name, given in files}


def _recorded(record: str) -> Any:
    """None until the run is submitted: before that, no file in its folder is a result."""
    if not Path(record, "run.json").exists():
        return None
    return json.loads(Path(record, "inputs.json").read_text())["inputs"]


def _remove_stale(folder: str, inputs: dict[str, dict[str, Any]], before: Any) -> None:
    top = top_folder(folder)
    found = (name_from(folder, f"{top}/{name}") for name, _ in walk(top, only_readable=True))
    for name in sorted(set(found if before is None else before) - {"."}, key=len, reverse=True):
        path = Path(folder, name)
        kind = _kind(str(path))
        if kind is None or kind == inputs.get(name, {}).get("kind"):
            continue
        if kind == "folder":
            if not any(path.iterdir()):
                path.rmdir()
        elif before is None or _is_untouched(path, before[name]):
            path.unlink()


def _make(path: Path, given: dict[str, Any]) -> None:
    if _kind(str(path)) == "link":
        if os.readlink(path) == given["target"]:
            return
        path.unlink()
    if given["kind"] == "link":
        path.symlink_to(given["target"])
    else:
        path.mkdir(exist_ok=True)
        path.chmod(given["mode"] | 0o700)


def _kind(path: str) -> str | None:
    try:
        return kind_of(os.lstat(path)) or "other"
    except (FileNotFoundError, NotADirectoryError):
        return None


def _is_untouched(path: Path, old: dict[str, Any]) -> bool:
    if path.is_symlink():
        return os.readlink(path) == old.get("target")
    status = path.stat()
    if (status.st_size, status.st_mtime_ns) != (old.get("size"), old.get("modified")):
        return is_shared(status, old)
    return status.st_ctime_ns == old.get("changed") or digest_of(path) == old["digest"]
