"""On a submit node: the runs that it holds, and their event logs."""

from __future__ import annotations

import base64
import contextlib
import fcntl
import json
import os
import pwd
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.errors import UnpreparedError
from kiso_htcondor.on_node.event_log import whole_events_length
from kiso_htcondor.on_node.files import acting_as, digest_of, write_json
from kiso_htcondor.on_node.input_store import share_inputs
from kiso_htcondor.on_node.run_folders import RUNS_IN_HOME, submission_files
from kiso_htcondor.on_node.run_results import current_stamp, fetched_mark
from kiso_htcondor.on_node.tools import run_tool

_LEAST_FREE_BYTES = 1 << 16


def main(runs: str, stand_in: str, ask_fetched: bool) -> dict[str, Any]:
    """As root. A run's owner is that of its folder, whatever the record may say."""
    found = []
    for path in sorted(Path(runs).glob("*/run.json")):
        uid = path.parent.stat().st_uid
        with acting_as(uid):
            text = path.read_text(errors="replace")
            fetched = is_fetched(path.parent) if ask_fetched else None
            states = fetched_mark(path.parent).get("states") if fetched else None
        names = [account.pw_name for account in pwd.getpwall() if account.pw_uid == uid]
        owner = names[0] if names else str(uid)
        run = {"id": path.parent.name, "owner": owner, "text": text}
        found.append({**run, "fetched": fetched, "states": states})
    return {"user": _submitter(stand_in), "runs": found}


def begin(runs: str, stand_in: str, ids: list[str], paths: list[str]) -> dict[str, Any]:
    """As root. Take the first of the ids under which nothing has been submitted.

    A dry run has no ids and no records. The answer also says which of the paths this node has.
    """
    name = _submitter(stand_in)
    if name is None:
        raise UnpreparedError
    user = pwd.getpwnam(name)
    Path(runs).mkdir(exist_ok=True)
    Path(runs).chmod(0o755)
    for run in ids or [f".trial-{os.getpid()}"]:
        record = Path(runs, run)
        if ids and not record.exists():
            record.mkdir(mode=0o700)
            os.chown(record, user.pw_uid, user.pw_gid)
        if not ids or (record.stat().st_uid == user.pw_uid and not is_submitted(str(record))):
            top = f"{user.pw_dir.rstrip('/')}/{RUNS_IN_HOME}/{run}"
            return {"id": run, "user": name, "top": top, "paths": present(name, paths)}
    raise FileExistsError("every id for the run is taken")


def present(user: str, paths: list[str]) -> list[str]:
    """As root. Those that the user can reach."""
    with acting_as(pwd.getpwnam(user).pw_uid):
        return list(filter(os.path.exists, paths))


def forget(runs: str, ids: list[str]) -> None:
    """As root. Remove the folders of records that their owner has emptied."""
    for run in ids:
        with contextlib.suppress(OSError):
            Path(runs, run).rmdir()


def is_submitted(record: str) -> bool:
    """Waits for a killed command's submission, which may still be under way."""
    with contextlib.suppress(FileNotFoundError):
        lock = os.open(record, os.O_RDONLY)
        fcntl.flock(lock, fcntl.LOCK_EX)
        os.close(lock)
    return Path(record, "run.json").exists()


def login_variables(user: str, names: list[str]) -> dict[str, str]:
    """As root. Those of the names that the user's login sets."""
    listing = run_tool("runuser", "-l", user, "-s", "/bin/sh", "-c", "printf '\\0'; env -0").stdout
    pairs = (each.partition("=") for each in listing.split("\0")[1:])
    return {name: value for name, _, value in pairs if name in names}


def watch(
    record: str,
    known: int,
    offsets: dict[str, int],
    most: int,
    seconds: float,
    copies: dict[str, list[Any]],
    streams: dict[str, int],
) -> dict[str, Any]:
    """Wait for news: submissions past the first `known`, and whole events past the offsets.

    `copies` has the size and digest of logs that the caller holds. Those that are right count.
    What the `streams` have past their offsets is news too.
    """
    deadline = time.monotonic() + seconds
    good = {
        name: size
        for name, (size, digest) in copies.items()
        if Path(record, name).is_file() and digest_of(Path(record, name), size) == digest
    }
    offsets = {**good, **offsets}
    while True:
        submissions = submission_files(record)
        events, more = _new_events(Path(record), len(submissions), offsets, most)
        printed = {path: _read_from(path, offset, most) for path, offset in streams.items()}
        if (
            events
            or any(printed.values())
            or len(submissions) > known
            or time.monotonic() >= deadline
        ):
            texts = [path.read_text(errors="replace") for path in submissions[known:]]
            full = shutil.disk_usage(record).free < _LEAST_FREE_BYTES
            more = more or any(len(text) > most for text in printed.values())
            news = {"submissions": texts, "events": events, "more": more, "printed": printed}
            return {**news, "copies": good, "full": full}
        time.sleep(0.05)


def mark_fetched(record: str, folder: str, mark: dict[str, Any], submissions: int) -> None:
    """For a run that has ended, unless another command has since resumed it."""
    write_json(Path(record, "fetched.json"), mark)
    lock = os.open(record, os.O_RDONLY)
    with contextlib.suppress(OSError):  # it only saves room
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if len(submission_files(record)) == submissions:
            share_inputs(record, folder)
    os.close(lock)


def _read_from(path: str, offset: int, most: int) -> str:
    with contextlib.suppress(OSError), Path(path).open("rb") as file:
        file.seek(offset)
        return base64.b64encode(file.read(most)).decode()
    return ""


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
        end = whole_events_length(data)
        if len(data) == most:
            return [*events, (name, base64.b64encode(data[: end or most]).decode())], True
        if end:
            events.append((name, base64.b64encode(data[:end]).decode()))
    return events, False


def is_fetched(record: Path) -> bool:
    mark = fetched_mark(record)
    if not mark or _new_events(record, len(submission_files(record)), mark["offsets"], 1 << 16)[0]:
        return False
    with contextlib.suppress(OSError, ValueError):
        folder = json.loads((record / "run.json").read_text())["folder"]
        return bool(mark["stamp"] == current_stamp(record, folder))
    return False
