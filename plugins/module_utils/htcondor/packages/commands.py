"""Run package managers: wait for their locks, retry their downloads, and name their failures."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
import threading
import time
from typing import Callable, NamedTuple

from ..commands import say
from ..errors import ModuleError

LOCK_PATIENCE = 600
LOCK_POLL = 1
LOCK_REFUSAL = 2
RETRY_PAUSES = (1, 3, 9)

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_LOCKED = re.compile(
    r"Could not get lock|locked by another process|already locked|create transaction lock"
)
_HOLDER = re.compile(r"(?:held by process|with pid|locked by) (\d+)")
_DISK_FULL = re.compile(
    r"No space left|enough free space|more space (needed )?on|Disk quota exceeded"
)
_DOWNLOAD_FAILED = re.compile(
    r"Failed to fetch|Download Failed|Failed to download|Error downloading|Cannot download|curl: \("
)
_WEAK_KEY = "is not considered secure"
_LASTING = re.compile(rf"\s404\b|GPG signature verification error|{_WEAK_KEY}")


class Answer(NamedTuple):
    status: int
    output: str

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def tail(self) -> str:
        return "\n".join([line for line in self.output.splitlines() if line.strip()][-12:])

    @property
    def locked(self) -> bool:
        return not self.ok and bool(_LOCKED.search(self.output))

    @property
    def download_failed(self) -> bool:
        return not self.ok and bool(_DOWNLOAD_FAILED.search(self.output))

    @property
    def is_worth_retrying(self) -> bool:
        return self.download_failed and not _LASTING.search(self.output)

    @property
    def has_weak_key(self) -> bool:
        return not self.ok and _WEAK_KEY in self.output


def run(command: list[str], environment: dict[str, str] | None = None) -> Answer:
    """A file and a session of its own let a package manager finish when the connection drops."""
    with tempfile.TemporaryFile(dir=_folder_with_room()) as output:
        try:
            status = subprocess.call(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**os.environ, "LC_ALL": "C", "PATH": PATH, **(environment or {})},
                start_new_session=True,
            )
        except FileNotFoundError:
            return Answer(127, f"{command[0]}: command not found")
        output.seek(0)
        return Answer(status, output.read().decode(errors="replace"))


def _folder_with_room() -> str | None:
    """The words "disk full" must not be lost to a full disk."""
    return "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


def when_unlocked(attempt: Callable[[], Answer], doing: str) -> Answer:
    deadline = time.monotonic() + LOCK_PATIENCE
    say(doing)
    waited = False
    while True:
        # An attempt that is not turned away at once has got the lock.
        resumed = threading.Timer(LOCK_REFUSAL, say, [doing])
        if waited:
            resumed.start()
        answer = attempt()
        resumed.cancel()
        if not answer.locked:
            break
        waited, holder = True, _holder(answer.output)
        if time.monotonic() > deadline:
            raise ModuleError(
                "packages_locked",
                f"{holder} has held the package lock for {LOCK_PATIENCE // 60} minutes",
                "Let it finish or stop it.",
                answer.tail,
            )
        say(f"waiting for the package lock, held by {holder}")
        time.sleep(LOCK_POLL)
    if not answer.ok and _DISK_FULL.search(answer.output):
        raise disk_full(answer.tail)
    return answer


def with_retries(attempt: Callable[[], Answer], doing: str) -> Answer:
    answer = when_unlocked(attempt, doing)
    for pause in RETRY_PAUSES:
        if not answer.is_worth_retrying:
            break
        say("a download failed, trying again")
        time.sleep(pause)
        answer = when_unlocked(attempt, doing)
    return answer


def fetch(command: list[str], url: str) -> None:
    answer = with_retries(lambda: run(command), f"fetching {url}")
    if not answer.ok:
        raise failure(f"fetching {url}", answer)


def _holder(output: str) -> str:
    found = _HOLDER.search(output)
    if not found:
        return "another process"
    name = run(["cat", f"/proc/{found.group(1)}/comm"])
    return f"process {found.group(1)}" + (f" ({name.output.strip()})" if name.ok else "")


def disk_full(evidence: str) -> ModuleError:
    usage = run(["df", "-h", "/usr", "/var/cache", "/var/lib", "/tmp"]).output
    return ModuleError(
        "no_room_for_packages",
        "the disk is full",
        "Free about 500 MB on the node or give it a larger disk.",
        "\n".join([*evidence.splitlines()[-3:], *dict.fromkeys(usage.splitlines())]),
    )


def failure(doing: str, answer: Answer) -> ModuleError:
    if answer.download_failed:
        return ModuleError(
            "download_failed",
            f"a download failed while {doing}",
            "Check the node's route, DNS, proxy and package sources.",
            answer.tail,
        )
    return ModuleError(
        "package_manager_failed",
        f"the package manager failed while {doing}",
        "Repair what it reports.",
        answer.tail,
    )


def untrusted(url: str, evidence: str) -> ModuleError:
    return ModuleError(
        "packages_unsigned",
        f"the packages at {url} are not signed by the key that it publishes",
        "Check the source's URL, and that a mirror is a whole and current copy, its keys included.",
        evidence,
    )
