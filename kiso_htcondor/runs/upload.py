"""Sending what the pool lacks: one tar stream, and the rest of any file that a break cut short."""

from __future__ import annotations

import hashlib
import io
import posixpath
import shlex
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kiso_htcondor.base.errors import InputError, Place, Problem, StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.on_node.files import digest_of
from kiso_htcondor.on_node.run_folders import name_from, top_folder
from kiso_htcondor.remote.host import says_disk_full
from kiso_htcondor.remote.pipe import Pipe
from kiso_htcondor.runs.project.folder import Folder
from kiso_htcondor.runs.project.ignore_file import IGNORE_FILE
from kiso_htcondor.runs.store.run import StoredRun
from kiso_htcondor.runs.transfer import BLOCK_BYTES, WORTH_CONTINUING, Meter, in_words, loads

_UNPACK_SECONDS = 600


def upload(run: StoredRun, folder: Folder, progress: Progress, submissions: int = 0) -> None:
    """`submissions` is how many the run has had."""
    where = {"record": run.records, "folder": run.record.folder}
    with reading(folder):
        inputs = {name: _described(folder, name) for name in folder.inputs}
        survey = run.call("run_inputs", "main", **where, inputs=inputs, submissions=submissions)
        if survey["needed"] > survey["free"]:
            raise StepError(
                f"its disk is too full for the project: {in_words(survey['needed'])} must go, "
                f"and {in_words(survey['free'])} are free",
                f"Free some space for {run.record.folder}, as with `kiso-htcondor runs --prune`, "
                f"or leave files out with {IGNORE_FILE}.",
                code="disk_full",
            )
        starts = {name: _start(folder, name, *there) for name, there in survey["wanted"].items()}
        total = sum(folder.inputs[name].size - start for name, start in starts.items())
        known = len(folder.files) - len(starts)
        progress.note(
            f"uploading {len(starts)} file(s), {in_words(total)}, to {run.member.name}"
            + (f", which has the other {known}" if known else "")
        )
        sender = Sender(run, folder, Meter(progress, "uploaded", total), run.record.folder)
        for name, digest in sender.send(starts).items():
            inputs[name]["digest"] = digest  # it may have changed meanwhile, as a log does
    run.call("run_inputs", "settle", **where, inputs=inputs, kept=survey["kept"])


@contextmanager
def reading(folder: Folder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"a file changed or could not be read during the upload: {error}"
        fix = f"Try again, or name it in {IGNORE_FILE}."
        raise InputError([Problem(Place(str(folder.path)), message, fix)]) from error


def has_inputs(run: StoredRun, folder: Folder) -> bool:
    """Whether the run's latest submission was made from the very files that the folder has."""
    digests = run.call("run_inputs", "digests", record=run.records)[-1]
    return bool(digests == {name: folder.original_digest(name) for name in folder.files})


def _described(folder: Folder, name: str) -> dict[str, Any]:
    given = folder.inputs[name]
    about = {"kind": given.kind, "mode": given.mode, "target": given.target}
    if given.kind == "file":
        about |= {"digest": folder.digest(name), "size": given.size, "time": int(given.modified)}
    return about | ({"original": folder.originals[name]} if name in folder.originals else {})


def _start(folder: Folder, name: str, size: int, digest: str) -> int:
    """From which byte on a file must be sent, given what is in its place."""
    may_be_start = (
        WORTH_CONTINUING <= size < folder.inputs[name].size and name not in folder.contents
    )
    return size if may_be_start and digest_of(folder.source(name), size) == digest else 0


class Sender:
    def __init__(self, run: StoredRun, folder: Folder, meter: Meter, target: str) -> None:
        """`target` is the folder's place on the submit node."""
        self._run, self._folder, self._meter = run, folder, meter
        self._target, self._top = target, top_folder(target)
        self._most = run.host.bytes_per_pipe

    def send(self, starts: dict[str, int]) -> dict[str, str]:
        """Return the hashes of what was sent."""
        sizes = {name: self._folder.inputs[name].size for name in starts}
        whole = {n: size for n, size in sizes.items() if not starts[n] and size <= self._most}
        digests: dict[str, str] = {}
        for names in loads(whole, self._most):
            with self._command("tar -xpf - --warning=no-timestamp") as pipe:
                digests |= self._pack(names, pipe)
        for name in sizes.keys() - whole.keys():
            digests[name] = self._append(name, starts[name], sizes[name])
        return digests

    def _path(self, name: str) -> str:
        """From the top, since tar takes no `..`."""
        return "./" + name_from(self._top, posixpath.normpath(f"{self._target}/{name}"))

    def _pack(self, names: list[str], pipe: Pipe) -> dict[str, str]:
        digests, waiting = {}, io.BytesIO()
        for name in names:
            given, digest = self._folder.inputs[name], hashlib.sha256()
            header = tarfile.TarInfo(self._path(name))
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

    def _append(self, name: str, start: int, size: int) -> str:
        path, digest = shlex.quote(self._path(name)), hashlib.sha256()
        for block in self._blocks(name, 0, start, counts=False):
            digest.update(block)
        for offset in range(start, size, self._most):
            first = (
                f"chmod u+w {path}" if offset else f'mkdir -p "$(dirname {path})" && rm -f {path}'
            )
            with self._command(f"{first} && cat >>{path}") as pipe:
                for block in self._blocks(name, offset, min(size - offset, self._most)):
                    digest.update(block)
                    pipe.write(block)
        return digest.hexdigest()

    def _blocks(self, name: str, start: int, size: int, *, counts: bool = True) -> Iterator[bytes]:
        with self._folder.open(name) as file:
            file.seek(start)
            while size:
                if not (block := file.read(min(size, BLOCK_BYTES))):
                    raise OSError(f"{name} became shorter")
                size -= len(block)
                self._meter.add(len(block) * counts)
                yield block

    @contextmanager
    def _command(self, command: str) -> Iterator[Pipe]:
        run = self._run
        with run.host.pipe(f"cd {shlex.quote(self._top)} && {command}", user=run.owner) as pipe:
            yield pipe
            result = pipe.finish(_UNPACK_SECONDS)
        if result.status:
            said = "\n".join(result.complaint.splitlines()[:3])
            raise run.failure(said, disk_is_full=says_disk_full(said))
