"""In a job: its submit node's files and its own ad, over HTCondor's Chirp protocol.

That rides the job's own connection, so it works across NAT and needs no port or credential.
"""

from __future__ import annotations

import errno
import os
import re
import socket
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

_CHIRP_BLOCK = 1 << 20
_CHIRP_ERRORS = {-2: errno.EACCES, -3: errno.ENOENT, -4: errno.EEXIST, -6: errno.ENOSPC}


class RemoteStatus(NamedTuple):
    mode: int
    size: int
    changed: int
    identity: tuple[int, int]


class Chirp:
    """Failures raise OSError."""

    def __init__(self) -> None:
        scratch = os.environ.get("_CONDOR_SCRATCH_DIR", ".")
        config = Path(os.environ.get("_CONDOR_CHIRP_CONFIG") or f"{scratch}/.chirp.config")
        host, port, cookie = config.read_text().split()
        self._stream = socket.create_connection((host, int(port))).makefile("rwb")
        self._ask("cookie", cookie)

    def status(self, file: str | int) -> RemoteStatus:
        """Of a path, or of an open file."""
        self._ask("stat" if isinstance(file, str) else "fstat", file)
        fields = list(map(int, self._stream.readline().split()))
        return RemoteStatus(fields[2], fields[7], fields[12], (fields[0], fields[1]))

    def names_in(self, folder: str) -> list[str]:
        listing = os.fsdecode(self._stream.read(self._ask("getdir", folder)))
        return list(filter(None, listing.split("\n")))

    def read(self, path: str) -> Iterator[bytes]:
        file = self.open(path, "r", 0)
        yield from iter(lambda: self._stream.read(self._ask("read", file, _CHIRP_BLOCK)), b"")
        self._ask("close", file)

    def write(self, path: str, flags: str, mode: int, blocks: Iterable[bytes]) -> None:
        """The flags are `t` to truncate, `a` to append, or `x` for a file that must be new."""
        file = self.open(path, f"wc{flags}", mode)
        self.write_to(file, blocks, path)
        self._ask("close", file)

    def write_to(self, file: int, blocks: Iterable[bytes], path: str) -> None:
        for block in blocks:
            if self._ask("write", file, len(block), data=block) != len(block):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)

    def make_folder(self, path: str) -> None:
        try:
            self._ask("mkdir", path, 0o755)
        except OSError:
            self.status(path)  # another job has made it, or else this raises

    def set_text(self, attribute: str, text: str) -> None:
        self._ask("set_job_attr", attribute, '"' + re.sub(r'["\\\n]', " ", text) + '"')

    def open(self, path: str, flags: str, mode: int) -> int:
        """While the submit node is out of reach, this makes the starter kill the job."""
        file = self._ask("open", path, flags, mode)
        self._stream.readline()  # its status
        return file

    def _ask(self, *words: str | int, data: bytes = b"") -> int:
        line = " ".join(re.sub(r"([\s\\])", r"\\\1", str(word)) for word in words)
        self._stream.write(os.fsencode(line) + b"\n" + data)
        self._stream.flush()
        answer = int(self._stream.readline() or -1)
        if answer < 0:
            number = _CHIRP_ERRORS.get(answer, errno.EIO)
            subject = "" if words[0] == "cookie" else words[1]
            raise OSError(number, f"{os.strerror(number)} on the submit node", str(subject))
        return answer
