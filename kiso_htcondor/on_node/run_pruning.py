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


def main(records: list[str]) -> dict[str, Any]:
    """As their owner. One that has jobs or new results by now stays. Return those that went."""
    folders = {r: json.loads(Path(r, "run.json").read_text())["folder"] for r in records}
    top = top_folder(folders[records[0]])
    free, gone = shutil.disk_usage(Path(top).parent).free, []
    with input_store(top) as store:
        with store.relinking(store.digests()):
            for record, folder in folders.items():
                if _delete_run(Path(record), folder):
                    gone.append(Path(record).name)
        store.drop_unused()
    environments = prune_environments(top, claimed(str(Path(records[0]).parent)))
    freed = max(shutil.disk_usage(Path(top).parent).free - free, 0)
    return {"runs": gone, "environments": environments, "bytes": freed}


def claimed(runs: str) -> list[str]:
    """The environments of the runs that this account can read."""
    return [path.name.partition("-")[2] for path in Path(runs).glob("*/environment-*")]


def _delete_run(record: Path, folder: str) -> bool:
    lock = os.open(record, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        queued = queue_query(f"{logging_in(str(record))} && {NOT_ENDED}")
        if any(list(query_lines(*queued, "-limit", "1", "-af", "ProcId"))) or not is_fetched(
            record
        ):
            return False
        (record / "run.json").unlink()  # from here on it is no run, whatever else is left
        for each in (Path(top_folder(folder)), side_folder(folder), record):
            _open_folders(each)
            shutil.rmtree(each, ignore_errors=True)
        return True
    finally:
        os.close(lock)


def _open_folders(top: Path) -> None:
    """A job may have left one read-only."""
    for parent, folders, _ in os.walk(top):
        for path in (Path(parent, name) for name in folders):
            if not (path.is_symlink() or os.access(path, os.R_OK | os.W_OK | os.X_OK)):
                path.chmod(0o700)
