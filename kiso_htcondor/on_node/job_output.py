"""On a submit node: what a job has printed, whether it runs or has ended.

Each piece goes to standard error as a line: 1 or 2 for its stream, and its bytes in base64.
"""

from __future__ import annotations

import base64
import contextlib
import os
import selectors
import subprocess
import sys
import time
from pathlib import Path

from kiso_htcondor.on_node.errors import ToolError
from kiso_htcondor.on_node.run_folders import name_from, side_folder
from kiso_htcondor.on_node.run_results import unpack_parcels

_MOST_BYTES = 16 << 20  # in one call
_ALL = str(1 << 40)


def main(folder: str, job: str, paths: list[str], offsets: list[int]) -> bool:
    """As the job's owner. Tell of the files from the offsets on. Return whether more is left."""
    unpack_parcels(side_folder(folder))
    for stream, (usual, offset) in enumerate(zip(paths, offsets), 1):
        # Another job may have overwritten the usual file.
        own = side_folder(folder) / job / "copies" / name_from(folder, usual or folder)
        path = str(own) if own.is_file() else usual
        if path and Path(path).is_file():
            with Path(path).open("rb") as file:
                file.seek(offset)
                piece = file.read(_MOST_BYTES)
            _tell(stream, piece)
            if len(piece) == _MOST_BYTES:
                return True
    return False


def from_slot(job: str, streams: list[int], offsets: list[int], follow: bool) -> None:
    """As root, whose tools a starter behind NAT can call back. Following ends with the job."""
    options = ["-maxbytes", _ALL, *(["-follow"] if follow else [])]
    skip, told, complaints = dict(enumerate(offsets, 1)), 0, b""
    with contextlib.ExitStack() as stack, selectors.DefaultSelector() as selector:
        for stream in streams:
            command = ["condor_tail", *options, *(["-stderr"] if stream == 2 else []), job]
            pipes = subprocess.DEVNULL, subprocess.PIPE, subprocess.PIPE
            tail = stack.enter_context(subprocess.Popen(command, 0, None, *pipes))
            stack.callback(tail.kill)
            selector.register(tail.stdout, selectors.EVENT_READ, stream)  # type: ignore[arg-type]
            selector.register(tail.stderr, selectors.EVENT_READ, 0)  # type: ignore[arg-type]
        deadline = time.monotonic() + 600
        while selector.get_map() and time.monotonic() < deadline:
            _tell(1, b"")  # fails once the laptop has gone
            for key, _ in selector.select(5):
                piece = os.read(key.fd, 1 << 16)
                if not piece:
                    selector.unregister(key.fileobj)
                elif not key.data:
                    complaints += piece
                else:
                    told += _tell(key.data, piece[skip[key.data] :])
                    skip[key.data] = max(skip[key.data] - len(piece), 0)
    if complaints and not told:
        raise ToolError("condor_tail", complaints.decode(errors="replace"))


def _tell(stream: int, piece: bytes) -> int:
    print(stream, base64.b64encode(piece).decode(), file=sys.stderr, flush=True)
    return len(piece)
