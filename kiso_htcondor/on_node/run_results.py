"""On a submit node, as a run's owner: what its jobs have made, wherever on this node it lies."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import stat
import tarfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.errors import ToolError
from kiso_htcondor.on_node.files import Entry, digest_of, entry_of, walk, write_json
from kiso_htcondor.on_node.input_store import is_shared
from kiso_htcondor.on_node.job_ad import parse_remaps
from kiso_htcondor.on_node.job_queue import history_query, query_lines, queue_query
from kiso_htcondor.on_node.run_folders import name_from, side_folder, sweep_folder, top_folder

_SETTLED_NS = 10**9  # a file that changed more lately may still be arriving
_ARRIVAL_SECONDS = 2  # between a run's last event and its last write
_ELSEWHERE = "elsewhere.json"


def main(record: str, folder: str, since: int | None, find: str | None = None) -> dict[str, Any]:
    """All results, or those that have settled since an earlier answer's `until`.

    `find` is a constraint for the run's jobs, if any may write outside `folder`.
    """
    until, records = time.time_ns() - _SETTLED_NS, Path(record)
    unpacked = unpack_parcels(side_folder(folder))
    made, side = run_folder(records, folder), _side(folder)
    answer: dict[str, Any] = {"until": until, "unpacked": unpacked}
    if since is not None:
        made, side = ([e for e in some if since < e.changed <= until] for some in (made, side))
        return {**answer, "entries": made, "side": side}
    began = json.loads((records / "run.json").read_text() or "{}").get("started") or 0
    ended = max((log.stat().st_mtime for log in records.glob("*/*.log")), default=began)
    outside = _Outside(folder, began, ended + _ARRIVAL_SECONDS)
    entries = [each for entry in made for each in outside.through_link(entry)]
    for path, is_folder in _written_elsewhere(records, folder, find, began).items():
        entries += outside.at(path, is_folder)
    return {
        **answer,
        "entries": entries,
        "side": side,
        "parcels": _what_parcels_say(side_folder(folder)),
        "missing": outside.missing,
        "overwritten": outside.overwritten,
        "began_ago": time.time() - began,
        "quiet_for": time.time() - ended - _ARRIVAL_SECONDS,
        "stamp": stamp(made + side),
        "mark": fetched_mark(records),
    }


def run_folder(record: Path, folder: str) -> list[Entry]:
    """What is not an input as it was uploaded."""
    inputs = json.loads((record / "inputs.json").read_text())["inputs"]
    found, top = [], top_folder(folder)
    for inner, status in walk(top):
        name = name_from(folder, f"{top}/{inner}")
        given = inputs.get(name, {})
        if name == "." or is_shared(status, given):
            continue
        beyond = f"{name}/".startswith("../")
        entry = entry_of(f"outside/{inner}" if beyond else name, f"{top}/{inner}", status)
        if entry and not _is_as_given(entry, given):
            found.append(entry)
    return sorted(found)


def current_stamp(record: Path, folder: str) -> str:
    return stamp(run_folder(record, folder) + _side(folder))


def stamp(entries: list[Entry]) -> str:
    return hashlib.sha256(json.dumps([entry[:6] for entry in entries]).encode()).hexdigest()


def fetched_mark(record: Path) -> Any:
    with contextlib.suppress(FileNotFoundError, ValueError):
        return json.loads((record / "fetched.json").read_text())
    return None


def _is_as_given(entry: Entry, given: dict[str, Any]) -> bool:
    if any(given.get(key) != getattr(entry, key) for key in ("kind", "size", "modified", "target")):
        return False
    # A program can put a file's time back, but not the time of its last change.
    untouched = entry.kind != "file" or entry.changed == given.get("changed")
    return bool(untouched or digest_of(entry.source) == given["digest"])


def _side(folder: str) -> list[Entry]:
    """Streams, as 7.0.out; and what parcels held, as 7.0/only/NAME or 7.0/copies/NAME."""
    side, found = side_folder(folder), []
    for name, status in walk(str(side), [sweep_folder(folder)]) if side.exists() else ():
        if name[0] != "." and (name.count("/") > 1 or name.endswith((".out", ".err"))):
            found.append(entry_of(name, f"{side}/{name}", status))
    return sorted(filter(None, found))


def unpack_parcels(side: Path) -> bool:
    """Each is then emptied, not removed: the shadow may have yet to set its mode."""
    if not side.exists():
        return False
    lock, unpacked = os.open(side, os.O_RDONLY), False
    fcntl.flock(lock, fcntl.LOCK_EX)
    for parcel in side.glob("*.tar"):
        before, draft = parcel.stat(), side / ".unpacking"
        if not before.st_size:
            continue
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        if _unpack(parcel, draft) and parcel.stat().st_mtime_ns == before.st_mtime_ns:
            shutil.rmtree(parcel.with_suffix(""), ignore_errors=True)
            if any(draft.iterdir()):
                draft.rename(parcel.with_suffix(""))
                unpacked = True
            os.truncate(parcel, 0)
    shutil.rmtree(side / ".unpacking", ignore_errors=True)
    os.close(lock)
    return unpacked


def _unpack(parcel: Path, into: Path) -> bool:
    """Return whether it was whole. A job made it, so no member may lead out of `into`."""
    with contextlib.suppress(ValueError), parcel.open("rb") as file:
        if file.read(1) == b"{":
            failure = json.loads(b"{" + file.read()).get("failure")
            if failure:
                write_json(into / "about.json", {"unreadable": {".": failure}})
            return True
    try:
        with tarfile.open(parcel, "r:") as tar:
            members = tar.getmembers()
            if members[-1].name != "about.json":
                return False
            for member in sorted(members, key=tarfile.TarInfo.issym):
                _extract(tar, member, into)
    except (tarfile.TarError, IndexError):
        return False
    return True


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, into: Path) -> None:
    path = into / member.name
    if into.resolve() not in path.resolve().parents or os.path.lexists(path):
        return
    (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
    if member.issym():
        path.symlink_to(member.linkname)
    elif member.isreg():
        with path.open("wb") as file:
            shutil.copyfileobj(tar.extractfile(member), file)  # type: ignore[arg-type]
        path.chmod(member.mode & 0o755 | 0o600)
        os.utime(path, (member.mtime, member.mtime))


def _what_parcels_say(side: Path) -> dict[str, Any]:
    """By job: what it left behind, and what it could not send."""
    said = {}
    for about in side.glob("[!.]*/about.json"):
        with contextlib.suppress(ValueError):
            told = json.loads(about.read_text())
            if told.get("left") or told.get("unreadable"):
                said[about.parent.name] = told
    for parcel in side.glob("*.tar"):
        if parcel.stat().st_size:
            said[parcel.stem] = {"unreadable": {".": "its outputs arrived only in part"}}
    return said


def _written_elsewhere(
    record: Path, folder: str, find: str | None, began: float
) -> dict[str, bool]:
    """Each path, and whether jobs work in it. They are kept, as the history forgets."""
    known: dict[str, bool] = {}
    with contextlib.suppress(FileNotFoundError):
        known = json.loads((record / _ELSEWHERE).read_text())["paths"]
    paths = dict(known)
    top = top_folder(folder)
    ours = f"{top}/", f"{os.path.realpath(top)}/", f"{record}/", "/dev/"
    for path, is_folder in _job_paths(find, began) if find else ():
        if not f"{path}/".startswith(ours) and "$$" not in path:
            paths[path] = is_folder
    if paths != known:
        write_json(record / _ELSEWHERE, {"paths": paths})
    return paths


def _job_paths(constraint: str, began: float) -> Iterator[tuple[str, bool]]:
    columns = [f'{name} ?: ""' for name in ("Iwd", "Out", "Err", "TransferOutputRemaps")]
    rows: set[str] = set()
    for query in (queue_query(constraint), history_query(constraint, began)):
        # Results are fetched while the schedd is down too, and a pool may keep no history.
        with contextlib.suppress(ToolError):
            rows.update(query_lines(*query, "-af:t", *columns, seconds=3000))
    for start, *files, remaps in (row.split("\t") for row in rows):
        yield os.path.normpath(start), True
        for file in (*files, *parse_remaps(remaps).values()):
            if file and "://" not in file:
                yield os.path.normpath(Path(start, file)), False


class _Outside:
    """Results outside the run's folder. Of a folder, those that changed while the run ran."""

    def __init__(self, folder: str, began: float, ended: float) -> None:
        self._folder, self._began, self._ended = os.path.realpath(folder), began, ended
        self.missing: dict[str, str] = {}  # by name, to the reason
        self.overwritten: list[str] = []

    def through_link(self, entry: Entry) -> Iterator[Entry]:
        """A link that leads out stands for what it points to."""
        name, kind, path = entry.name, entry.kind, entry.source
        real = os.path.realpath(path) if kind == "link" else self._folder
        if kind != "link" or (
            f"{real}/".startswith(f"{self._folder}/") and path.endswith(f"/{name}")
        ):
            inner = os.path.relpath(real, Path(self._folder, name).parent)
            yield entry._replace(target=inner) if kind == "link" else entry
        elif f"{self._folder}/".startswith(f"{real.rstrip('/')}/"):
            self.missing[name] = f"it links to {real}, which holds the run's own folder"
        else:
            yield from self._entries(name, real)

    def at(self, path: str, is_worked_in: bool) -> Iterator[Entry]:
        """A named file that is absent, or older than the run, was never written."""
        name = f"outside{path}"
        try:
            status = Path(path).stat()
        except FileNotFoundError:
            return
        except OSError as error:
            self.missing[name] = f"{path}: {error.strerror}"
            return
        if is_worked_in or stat.S_ISDIR(status.st_mode):
            yield from self._entries(name, os.path.realpath(path))
        elif status.st_ctime > self._ended:
            self.overwritten.append(name)
        elif status.st_ctime >= self._began - 1:
            yield from self._entries(name, os.path.realpath(path))

    def _entries(self, name: str, path: str) -> Iterator[Entry]:
        try:
            status = Path(path).stat()
            found = [(name, path, status)]
            if stat.S_ISDIR(status.st_mode):
                runs = str(Path(top_folder(self._folder)).parent)
                found = [
                    (f"{name}/{inner}", f"{path}/{inner}", status)
                    for inner, status in walk(path, skip=[runs], only_readable=True)
                    if self._began <= status.st_ctime <= self._ended
                    and stat.S_ISREG(status.st_mode)
                    and not inner.startswith((".condor/", ".ssh/"))
                ]
        except OSError as error:
            self.missing[name] = f"{path}: {error.strerror}"
            return
        yield from filter(None, (entry_of(*each) for each in found))
