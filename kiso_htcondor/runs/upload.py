"""Sending the job's folder: one tar stream, and the rest of any file that a break cut short."""

from __future__ import annotations

import hashlib
import io
import shlex
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kiso_htcondor.base.errors import InputError, Place, Problem, StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.on_node.files import digest_of
from kiso_htcondor.remote.host import says_disk_full
from kiso_htcondor.remote.pipe import Pipe
from kiso_htcondor.runs.project.folder import IGNORE_FILE, Folder
from kiso_htcondor.runs.store.run import StoredRun
from kiso_htcondor.runs.transfer import BLOCK_BYTES, WORTH_CONTINUING, Meter, in_words, loads

_UNPACK_SECONDS = 600


def upload(run: StoredRun, folder: Folder, progress: Progress, submissions: int = 0) -> None:
    """`submissions` is how many the run has had."""
    inputs: dict[str, dict[str, Any]] = {
        name: {"kind": given.kind, "mode": given.mode, "target": given.target}
        for name, given in folder.inputs.items()
    }
    where = {"record": run.records, "folder": run.record.folder}
    survey = run.call("run_inputs", "main", **where, inputs=inputs, submissions=submissions)
    try:
        digests, starts = _compare(folder, survey["sent"], survey["present"])
        total = sum(folder.inputs[name].size - start for name, start in starts.items())
        freed = sum(survey["present"].get(n, [0])[0] for n, start in starts.items() if not start)
        if total > survey["free"] + freed:
            raise StepError(
                f"its disk is too full for the job's folder: {in_words(total)} must go, "
                f"and {in_words(survey['free'])} are free",
                f"Free some space for {run.record.folder}, or leave files out with {IGNORE_FILE}.",
                code="disk_full",
            )
        progress.note(f"uploading {len(starts)} file(s), {in_words(total)}, to {run.member.name}")
        digests |= _Sender(run, folder, Meter(progress, "uploaded", total)).send(starts)
    except OSError as error:
        message = f"a file changed or could not be read during the upload: {error}"
        fix = f"Try again, or name it in {IGNORE_FILE}."
        raise InputError([Problem(Place(str(folder.path)), message, fix)]) from error
    for name, digest in digests.items():
        inputs[name].update(digest=digest, kept=name not in starts)
    run.call("run_inputs", "settle", **where, inputs=inputs)


def has_inputs(run: StoredRun, folder: Folder) -> bool:
    """Whether the run's latest submission was made from the very files that the folder has."""
    digests = run.call("run_inputs", "digests", record=run.records)[-1]
    files = {name: given for name, given in folder.inputs.items() if given.kind == "file"}
    return files.keys() == digests.keys() and all(
        digest_of(folder.source(name), given.size) == digests[name] for name, given in files.items()
    )


def _compare(
    folder: Folder, sent: dict[str, str | None], present: dict[str, tuple[int, str]]
) -> tuple[dict[str, str], dict[str, int]]:
    """Return the digests that are known, and from which byte on each file must be sent."""
    digests, starts = {}, {}
    for name, given in folder.inputs.items():
        if given.kind != "file":
            continue
        starts[name] = 0
        if name in present:
            size, digest = present[name]
            digests[name] = digest_of(folder.source(name), given.size)
            if digests[name] in (sent[name], digest):  # what a job has changed since stays so
                del starts[name]
            elif WORTH_CONTINUING <= size < given.size:
                starts[name] = size if digest_of(folder.source(name), size) == digest else 0
    return digests, starts


class _Sender:
    def __init__(self, run: StoredRun, folder: Folder, meter: Meter) -> None:
        self._run, self._folder, self._meter = run, folder, meter
        self._most = run.host.bytes_per_pipe

    def send(self, starts: dict[str, int]) -> dict[str, str]:
        sizes = {name: self._folder.inputs[name].size for name in starts}
        whole = {n: size for n, size in sizes.items() if not starts[n] and size <= self._most}
        digests: dict[str, str] = {}
        for names in loads(whole, self._most):
            with self._command("tar -xpf - --warning=no-timestamp") as pipe:
                digests |= self._pack(names, pipe)
        for name in sizes.keys() - whole.keys():
            self._append(name, starts[name], sizes[name])
            digests[name] = digest_of(self._folder.source(name), sizes[name])
        return digests

    def _pack(self, names: list[str], pipe: Pipe) -> dict[str, str]:
        digests, waiting = {}, io.BytesIO()
        for name in names:
            given, digest = self._folder.inputs[name], hashlib.sha256()
            header = tarfile.TarInfo(f"./{name}")
            header.size, header.mode = given.size, given.mode | 0o600
            header.mtime = int(given.modified)
            waiting.write(header.tobuf(tarfile.GNU_FORMAT))
            for block in self._blocks(name, 0, given.size):
                digest.update(block)
                waiting.write(block)
                if waiting.tell() >= BLOCK_BYTES // 4:
                    pipe.write(waiting.getvalue())
                    waiting = io.BytesIO()
            waiting.write(bytes(-given.size % tarfile.BLOCKSIZE))
            digests[name] = digest.hexdigest()
        pipe.write(waiting.getvalue() + bytes(2 * tarfile.BLOCKSIZE))
        return digests

    def _append(self, name: str, start: int, size: int) -> None:
        path = shlex.quote(f"./{name}")
        for offset in range(start, size, self._most):
            first = f"chmod u+w {path}" if offset else f"rm -f {path}"
            with self._command(f"{first} && cat >>{path}") as pipe:
                for block in self._blocks(name, offset, min(size - offset, self._most)):
                    pipe.write(block)

    def _blocks(self, name: str, start: int, size: int) -> Iterator[bytes]:
        with self._folder.source(name).open("rb", buffering=0) as file:
            file.seek(start)
            while size:
                if not (block := file.read(min(size, BLOCK_BYTES))):
                    raise OSError(f"{name} became shorter")
                size -= len(block)
                self._meter.add(len(block))
                yield block

    @contextmanager
    def _command(self, command: str) -> Iterator[Pipe]:
        run = self._run
        script = f"cd {shlex.quote(run.record.folder)} && {command}"
        with run.host.pipe(script, user=run.owner) as pipe:
            yield pipe
            result = pipe.finish(_UNPACK_SECONDS)
        if result.status:
            said = "\n".join(result.complaint.splitlines()[:3])
            raise run.failure(said, disk_is_full=says_disk_full(said))
