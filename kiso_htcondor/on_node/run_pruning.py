"""On a submit node: deleting runs, and what only they used."""

from __future__ import annotations

import fcntl
import json
import os
import shutil
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.environment_store import prune_environments
from kiso_htcondor.on_node.input_store import input_store
from kiso_htcondor.on_node.job_queue import NOT_ENDED, logging_in, query_lines, queue_query
from kiso_htcondor.on_node.run_folders import side_folder, top_folder
from kiso_htcondor.on_node.run_records import is_fetched

_PRUNED = "pruned.json"  # in the place of run.json, so that the next prune ends a killed one


def main(records: list[str]) -> dict[str, Any]:
    """As their owner. One that has jobs or new results by now stays. Return those that went."""
    top = top_folder(json.loads(Path(records[0], "run.json").read_text())["folder"])
    free, gone = shutil.disk_usage(Path(top).parent).free, []
    with input_store(top) as store:
        with store.relinking(store.digests()):
            for record in records:
                _retire(Path(record))
            for mark in list(Path(records[0]).parent.glob(f"*/{_PRUNED}")):
                _delete(mark)
                gone.append(mark.parent.name)
        store.drop_unused()
    environments = prune_environments(top, claimed(str(Path(records[0]).parent)))
    freed = max(shutil.disk_usage(Path(top).parent).free - free, 0)
    return {"runs": gone, "environments": environments, "bytes": freed}


def claimed(runs: str) -> list[str]:
    """The environments of the runs that this account can read."""
    return [path.name.partition("-")[2] for path in Path(runs).glob("*/environment-*")]


def _retire(record: Path) -> None:
    lock = os.open(record, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        queued = queue_query(f"{logging_in(str(record))} && {NOT_ENDED}")
        if any(list(query_lines(*queued, "-limit", "1", "-af", "ProcId"))) or not is_fetched(
            record
        ):
            return
        (record / "run.json").rename(record / _PRUNED)
    finally:
        os.close(lock)


def _delete(mark: Path) -> None:
    folder = json.loads(mark.read_text())["folder"]
    for each in (Path(top_folder(folder)), side_folder(folder), mark.parent):
        _open_folders(each)
        shutil.rmtree(each, ignore_errors=True)


def _open_folders(top: Path) -> None:
    """A job may have left one read-only."""
    for parent, folders, _ in os.walk(top):
        for path in (Path(parent, name) for name in folders):
            if not (path.is_symlink() or os.access(path, os.R_OK | os.W_OK | os.X_OK)):
                path.chmod(0o700)
