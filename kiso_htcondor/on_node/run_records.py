"""On a submit node: the runs that it holds, their event logs, and what their jobs have made.

`record` is a run's folder of records, and `folder` the one that its jobs work in.
"""

from __future__ import annotations

import base64
import contextlib
import fcntl
import hashlib
import json
import os
import pwd
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_EVENT_END = b"\n...\n"
_SETTLED_NS = 10**9  # a file that changed more lately may still be arriving


def main(runs: str, stand_in: str, ask_fetched: bool) -> dict[str, Any]:
    """As root. A run's owner is that of its folder, whatever the record may say."""
    found = []
    for path in sorted(Path(runs).glob("*/run.json")):
        uid = path.parent.stat().st_uid
        with _acting_as(uid):
            text = path.read_text(errors="replace")
            fetched = _is_fetched(path.parent) if ask_fetched else None
        names = [account.pw_name for account in pwd.getpwall() if account.pw_uid == uid]
        owner = names[0] if names else _name(uid)
        found.append({"id": path.parent.name, "owner": owner, "text": text, "fetched": fetched})
    return {"user": _submitter(stand_in), "runs": found}


def begin(runs: str, stand_in: str, ids: list[str]) -> dict[str, Any] | None:
    """As root. Take the first of the ids under which nothing has been submitted."""
    name = _submitter(stand_in)
    if name is None:
        return None
    user = pwd.getpwnam(name)
    Path(runs).mkdir(exist_ok=True)
    Path(runs).chmod(0o755)
    for run in ids:
        record = Path(runs, run)
        if not record.exists():
            record.mkdir(mode=0o700)
            os.chown(record, user.pw_uid, user.pw_gid)
        lock = os.open(record, os.O_RDONLY)
        fcntl.flock(lock, fcntl.LOCK_EX)  # a killed command's submission may be under way
        if record.stat().st_uid == user.pw_uid and not (record / "1").exists():
            return {"id": run, "user": name, "folder": f"{user.pw_dir.rstrip('/')}/kiso-runs/{run}"}
    raise SystemExit("every id for the run is taken")


def watch(
    record: str, known: int, offsets: dict[str, int], most: int, seconds: float
) -> dict[str, Any]:
    """Wait for news: submissions past the first `known`, and whole events past the offsets."""
    deadline = time.monotonic() + seconds
    while True:
        submissions = _submissions(Path(record))
        events, more = _new_events(Path(record), len(submissions), offsets, most)
        if events or len(submissions) > known or time.monotonic() >= deadline:
            texts = [path.read_text(errors="replace") for path in submissions[known:]]
            return {"submissions": texts, "events": events, "more": more}
        time.sleep(0.05)


def results(record: str, folder: str, since: int | None) -> dict[str, Any]:
    """All of them, or those that have settled since an earlier answer's `until`."""
    until = time.time_ns() - _SETTLED_NS
    found = _results(Path(record), folder)
    entries = [entry for entry, changed in found if since is None or since < changed <= until]
    return {"entries": entries, "until": until, "stamp": _stamp(found), "mark": _mark(Path(record))}


def mark_fetched(record: str, text: str) -> str | None:
    draft = Path(record, f".fetched.{os.getpid()}")
    try:
        draft.write_text(text)
        draft.replace(draft.with_name("fetched.json"))
    except OSError as error:
        return error.strerror
    return None


def dag_script_runs(folder: str) -> bool:
    """A PRE or POST script is in no queue, and its end may start further jobs."""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            parent = Path("/proc", (process / "stat").read_text().rpartition(")")[2].split()[1])
            if (parent / "comm").read_text().startswith(("condor_dagman", "condor_scheduni")):
                place = (parent / "cwd").resolve()
                if Path(folder).resolve() in (place, *place.parents):
                    return True
    return False


def _submitter(stand_in: str) -> str | None:
    login = os.environ.get("SUDO_USER", "root")
    for name in ("kiso", stand_in) if login == "root" else (login,):
        with contextlib.suppress(KeyError):
            return pwd.getpwnam(name).pw_name
    return None


def _name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


@contextlib.contextmanager
def _acting_as(uid: int) -> Iterator[None]:
    before = os.geteuid()
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(before)


def _submissions(record: Path) -> list[Path]:
    return sorted(record.glob("*/submission.json"), key=lambda path: int(path.parent.name))


def _logs(record: Path, submissions: int) -> Iterator[tuple[str, Path]]:
    for number in range(1, submissions + 1):
        logs = (record / str(number)).glob("*.log")
        # DAGMan's own log is first, so that its end is never known before its jobs' ends.
        for path in sorted(logs, key=lambda p: (p.name != "dagman.log", len(p.name), p.name)):
            yield f"{number}/{path.name}", path


def _new_events(
    record: Path, submissions: int, offsets: dict[str, int], most: int
) -> tuple[list[tuple[str, str]], bool]:
    events: list[tuple[str, str]] = []
    for name, path in _logs(record, submissions):
        with path.open("rb") as log:
            log.seek(offsets.get(name, 0))
            data = log.read(most)
        end = data.rfind(_EVENT_END) + len(_EVENT_END) if _EVENT_END in data else 0
        if len(data) == most:
            return [*events, (name, base64.b64encode(data[: end or most]).decode())], True
        if end:
            events.append((name, base64.b64encode(data[:end]).decode()))
    return events, False


def _results(record: Path, folder: str) -> list[tuple[list[Any], int]]:
    """Return name, kind, size, time, mode and a link's target; and when that last changed."""
    inputs = json.loads((record / "inputs.json").read_text())["inputs"]
    found = []
    for name, status in _walk(folder):
        kind = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}.get(
            stat.S_IFMT(status.st_mode)
        )
        size, modified = (status.st_size, status.st_mtime_ns) if kind == "file" else (0, 0)
        target = os.readlink(f"{folder}/{name}") if kind == "link" else ""
        given = inputs.get(name, {})
        as_given = [given.get(key) for key in ("kind", "size", "modified", "target")]
        if kind and as_given != [kind, size, modified, target]:
            entry = [name, kind, size, modified, status.st_mode & 0o777, target]
            found.append((entry, status.st_ctime_ns))
    return sorted(found)


def _walk(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    prefixes = [""]
    while prefixes:
        prefix = prefixes.pop()
        # Running jobs remove files. What cannot be read is an error.
        with contextlib.suppress(FileNotFoundError), os.scandir(f"{folder}/{prefix}") as entries:
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):
                    yield prefix + entry.name, entry.stat(follow_symlinks=False)
                    if entry.is_dir(follow_symlinks=False):
                        prefixes.append(f"{prefix}{entry.name}/")


def _stamp(found: list[tuple[list[Any], int]]) -> str:
    return hashlib.sha256(json.dumps([entry for entry, _ in found]).encode()).hexdigest()


def _mark(record: Path) -> Any:
    with contextlib.suppress(FileNotFoundError, ValueError):
        return json.loads((record / "fetched.json").read_text())
    return None


def _is_fetched(record: Path) -> bool:
    mark = _mark(record)
    if not mark or _new_events(record, len(_submissions(record)), mark["offsets"], 1 << 16)[0]:
        return False
    with contextlib.suppress(OSError, ValueError):
        folder = json.loads((record / "run.json").read_text())["folder"]
        return bool(mark["stamp"] == _stamp(_results(record, folder)))
    return False
