"""What `launcher.sh` leaves to Python: installing environments, and mirroring the run's folder."""

from __future__ import annotations

import contextlib
import errno
import math
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.chirp import Chirp
from kiso_htcondor.on_node.environments import environment_id, make_environment
from kiso_htcondor.on_node.errors import UnpreparedError
from kiso_htcondor.on_node.installed import ENVIRONMENTS, ask_installer
from kiso_htcondor.on_node.job_ad import parse_ad
from kiso_htcondor.on_node.mirror import Mirror
from kiso_htcondor.on_node.run_folders import packages_folder

UNFIT_STATUS = 199  # with `KisoUnfit`, this sends the job to another machine
_MOST_SCRIPT_BYTES = 1 << 20
_PASSED_ON = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def main() -> None:
    top, scratch = os.environ["KISO_TOP"], Path(os.environ["_CONDOR_SCRATCH_DIR"])
    ids, is_early = os.environ["KISO_ENVIRONMENTS"].split(), os.environ.get("KISO_STAGE")
    try:
        prefixes = [_patiently(each, packages_folder(top), scratch) for each in ids]
    except Exception as error:  # noqa: BLE001 (whatever it is, the job must not start)
        if not is_early:
            _decline(getattr(error, "strerror", "") or str(error))
        return
    if is_early:
        return
    moved = {f"{ENVIRONMENTS}/{each}": str(own) for each, own in zip(ids, prefixes)}
    words, script = [os.environ["KISO_COMMAND"], *sys.argv[1:]], Path(os.environ["KISO_SCRIPT"])
    is_short = script.is_file() and script.stat().st_size <= _MOST_SCRIPT_BYTES
    text = os.fsdecode(script.read_bytes()) if is_short and os.access(script, os.W_OK) else ""
    mirror = None
    if not os.access(top, os.W_OK) and any(top in each for each in (*words, text)):
        moved[top] = str(scratch / ".kiso-project")
        ad = _ad("JOB")
        # A later attempt must find what the job's own earlier ones wrote.
        queued = math.inf if int(ad.get("NumJobCompletions", 0)) else int(ad["QDate"])
        mirror = Mirror(Chirp(), top, Path(moved[top]), f"{ad['ClusterId']}.{ad['ProcId']}", queued)
        mirror.bring([*words, text])
    os.environ.update(KISO_STAGE="start", KISO_PREFIXES="".join(f"{each}:" for each in prefixes))
    with _rewritten(script, text, _moved(text, moved)):
        status, was_stopped = _run_job([_moved(word, moved) for word in words])
    if mirror and not was_stopped:
        mirror.send_changes()
    if status < 0:
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status)


def _patiently(environment: str, packages: Path, scratch: Path) -> Path:
    """A failure bars the job from this machine, so one that may pass gets further tries."""
    for seconds in (1, 5):
        try:
            return _installed(environment, packages, scratch)
        except OSError as error:
            if error.errno in (0, errno.ENOSPC):  # the installer's own word, or a full disk
                raise
            time.sleep(seconds)
    return _installed(environment, packages, scratch)


def _installed(environment: str, packages: Path, scratch: Path) -> Path:
    """On the node if it has our installer, and otherwise for this job alone."""
    shared, own = Path(ENVIRONMENTS, environment), scratch / f".kiso-{environment[:8]}"
    for prefix in filter(Path.is_dir, (shared, own)):
        return prefix
    chirp = None if os.access(packages, os.R_OK) else Chirp()

    def blocks(name: str) -> Iterator[bytes]:
        if chirp:
            yield from chirp.read(str(packages / name))
        else:
            with (packages / name).open("rb") as file:
                yield from iter(lambda: file.read(1 << 20), b"")

    def read(file: dict[str, Any]) -> Iterator[bytes]:
        return blocks(file["sha256"])

    manifest = b"".join(blocks(f"{environment}.json")).decode()
    if environment_id(manifest) != environment:
        raise ValueError("its manifest on the submit node is damaged")
    try:
        ask_installer(manifest, read)
    except UnpreparedError:
        make_environment(manifest, scratch / ".kiso-draft", own, read)
        return own
    return shared


def _decline(reason: str) -> None:
    machine = _ad("MACHINE").get("Machine", "the submit node")
    cause = f"its environment cannot be installed on {machine}: {reason}"
    print(f"kiso-htcondor: {cause}", file=sys.stderr)
    try:
        chirp = Chirp()
        chirp.set_text("KisoUnfitReason", cause)
        chirp.set_text("KisoUnfit", f"{_ad('JOB').get('KisoUnfit', '')},{machine}".strip(","))
    except OSError:
        sys.exit(1)
    sys.exit(UNFIT_STATUS)


def _ad(kind: str) -> dict[str, str]:
    path = Path(os.environ.get(f"_CONDOR_{kind}_AD", os.devnull))
    return parse_ad(os.fsdecode(path.read_bytes()), re.compile(r"(?m)^(\w+) = (.*)"))


def _moved(text: str, moved: dict[str, str]) -> str:
    for old, new in moved.items():
        text = text.replace(old, new)
    return text


@contextlib.contextmanager
def _rewritten(script: Path, old: str, new: str) -> Iterator[None]:
    """Only while the job runs, or HTCondor would send it back as an output."""
    if old == new or "\0" in old:
        yield
        return
    before = script.stat()
    script.write_bytes(os.fsencode(new))
    yield
    if script.exists():
        script.write_bytes(os.fsencode(old))
        os.utime(script, ns=(before.st_atime_ns, before.st_mtime_ns))


def _run_job(words: list[str]) -> tuple[int, bool]:
    """Return its status, and whether it was told to stop."""
    signals = []
    os.environ["KISO_COMMAND"] = words[0]
    job = subprocess.Popen(["/bin/sh", sys.argv[0], *words[1:]], close_fds=False)

    def pass_on(number: int, _: object) -> None:
        signals.append(number)
        job.send_signal(number)

    for number in _PASSED_ON:
        signal.signal(number, pass_on)
    return job.wait(), signal.SIGTERM in signals


if __name__ == "__main__":
    try:
        main()
    except OSError as failure:
        sys.exit(f"kiso-htcondor: the job's files cannot go to or from its submit node: {failure}")
