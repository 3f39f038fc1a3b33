"""The container's half of an Edge channel: one shell script, and how to read its reply.

An execute call has no shell and no input, merges its two outputs, and is abandoned after five
seconds. So a command runs detached, with a root-only folder for its input, outputs and status,
and each call waits a little and then reports what is new there.
"""

from __future__ import annotations

import base64
import re
import shlex
from dataclasses import dataclass
from typing import Literal

from kiso_htcondor.base.errors import StepError, UnreachableError

FOLDER_PARENT = "/run"
CHUNK_BYTES = 1 << 20

# Times are in hundredths of a second. A call that was slow keeps the folder, because its reply
# may be abandoned. A zombie counts as ended: a container's first process often reaps nothing.
_SCRIPT = r"""
exec 2>/dev/null
d=$1 step=$2
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:$PATH
export PATH
clock() { read -r now _ </proc/uptime; now=${now%.*}${now#*.}; }
alive() { read -r pid <"$d/pid" && read -r _ _ s _ <"/proc/$pid/stat" && [ "$s" != Z ]; }
refuse() { rm -rf "$d"; echo "@refused $1"; exit; }
clock; began=$now
if [ "$step" != poll ]; then
[ "$(id -u)" = 0 ] || refuse root
for tool in base64 setsid tar; do command -v $tool >/dev/null || refuse $tool; done
if [ "$step" = inline ]; then
mkdir -m 700 "$d" && : >"$d/in" && printf %s "$5" >"$d/command" || refuse space
else
[ "$(cat "$d/in" "$d/command" | wc -c)" -eq "$5" ] || refuse space
fi
setsid sh -c 'cd /; exec <"$0/in"; rm "$0/in"; sh "$0/command" >"$0/out" 2>"$0/err"
echo $? >"$0/status"' "$d" </dev/null >/dev/null &
echo $! >"$d/pid"
fi
pause=0.02
while alive && clock && [ $((now - began)) -lt 250 ]; do
sleep $pause; [ $((now - began)) -lt 30 ] || pause=0.2
done
[ -d "$d" ] || { echo @gone; exit; }
state=running
alive || { read -r state <"$d/status" || state=137; }
echo "@state $state"
tail -c +$(($3 + 1)) "$d/out" | head -c CHUNK | base64; echo @
tail -c +$(($4 + 1)) "$d/err" | head -c CHUNK | base64; echo @
clock
if [ $state != running ] && [ $((now - began)) -lt 150 ] &&
[ "$(cat "$d/out" "$d/err" | wc -c)" -lt CHUNK ]; then rm -rf "$d"; echo removed
else echo kept; fi
""".replace("CHUNK", str(CHUNK_BYTES))
_CALL = ("sh", "-c", _SCRIPT, "sh")

_REPORT = re.compile(r"@state (running|\d+)\n([^@]*)@\n([^@]*)@\n(removed|kept)\n")
_REFUSAL = re.compile(r"@refused (\w+)\n")


@dataclass(frozen=True)
class Report:
    status: int | None  # None while the command runs, or has more output to fetch
    stdout: bytes
    stderr: bytes
    removed: bool


def start(folder: str, how: Literal["inline", "uploaded"], given: str) -> str:
    """It is given the command, or an upload's size: Zun reports one as done though `tar` failed."""
    return shlex.join([*_CALL, folder, how, "0", "0", given])


def poll(folder: str, stdout_read: int, stderr_read: int) -> str:
    return shlex.join([*_CALL, folder, "poll", str(stdout_read), str(stderr_read)])


def remove(folder: str, *, stop: bool) -> str:
    stopping = 'read -r pid <"$0/pid" && kill -s TERM -- "-$pid"; ' if stop else ""
    return shlex.join(["sh", "-c", stopping + 'rm -rf "$0"', folder])


def read_report(output: str) -> Report | None:
    """Return None for a reply that was cut short. Raise if the command cannot run, or is lost."""
    if refusal := _REFUSAL.search(output):
        raise _unfit(refusal[1])
    if "@gone\n" in output:
        cause = "a command's result is lost: the container restarted, or Edge dropped a call"
        raise UnreachableError(cause, "Try again.")
    if not (match := _REPORT.search(output)):
        return None
    stdout, stderr = base64.b64decode(match[2]), base64.b64decode(match[3])
    unfinished = match[1] == "running" or CHUNK_BYTES in (len(stdout), len(stderr))
    return Report(None if unfinished else int(match[1]), stdout, stderr, match[4] == "removed")


def _unfit(lacking: str) -> StepError:
    """The container lacks `space`, `root` or a program."""
    if lacking == "space":
        return StepError(
            f"cannot write to {FOLDER_PARENT} in its container",
            "Free some space on the device, and use an image in which that folder is writable.",
            code="disk_full",
        )
    if lacking == "root":
        cause, fix = "its container does not run as root", "Use an image whose USER is root."
    else:
        cause = f"its container has no `{lacking}`"
        fix = "Use an image based on Debian, Ubuntu or Rocky Linux."
    return StepError(cause, fix, code="node_unsupported")
