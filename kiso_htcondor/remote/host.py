"""The one way to run something on a node."""

from __future__ import annotations

import errno
import json
import re
import secrets
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.remote.channel import Channel, Result
from kiso_htcondor.remote.pipe import BYTES_PER_CALL, BufferedPipe, Pipe
from kiso_htcondor.remote.python import find_python_function
from kiso_htcondor.remote.ssh import SshChannel

_PROGRAMS = Path(__file__).parent.with_name("on_node")
_OWN_IMPORT = re.compile(r"(?m)^from (?:kiso_htcondor\.on_node)?\.(\w+) import (?:\([^)]*\)|.*)")
_ENVELOPE = (_PROGRAMS / "envelope.py").read_text(encoding="utf-8")
FUTURE_IMPORT = "from __future__ import annotations"
_DISK_FULL = "the disk is full", "Free some space on the node, then try again."
_LINUX_EDQUOT = 122  # macOS has another number
# Written beside its place and then renamed, so that nobody reads half a file.
_PUT = """set -- {path}
mkdir -p -- "$(dirname -- "$1")" && draft=$(mktemp -- "$1.XXXXXX") || exit
trap 'rm -f -- "$draft"' EXIT
cat >"$draft" && [ "$(wc -c <"$draft")" -eq {size} ] && mv -fT -- "$draft" "$1"
"""


class ProgramError(StepError):
    """A program that `Host.call` sent has raised what its caller did not expect."""


class Host:
    """From `Connections.host`. Safe to use from several threads.

    Every method raises UnreachableError when the node is gone, and StepError after `timeout`.
    """

    def __init__(self, borrow_channel: Callable[[], AbstractContextManager[Channel]]) -> None:
        self._borrow_channel = borrow_channel
        self.python: str | None = None  # whoever learns its path spares `call` a round trip

    def run(
        self,
        command: str,
        *,
        user: str | None = None,
        stdin: bytes = b"",
        timeout: float = 60,
        on_stderr_line: Callable[[str], None] | None = None,
    ) -> Result:
        """Run `sh -c command` as root in /, or as `user` at home. Secrets belong in `stdin`."""
        command = _as(user, command)
        with self._borrow_channel() as channel:
            return channel.run(command, stdin=stdin, timeout=timeout, on_stderr_line=on_stderr_line)

    @contextmanager
    def pipe(self, command: str, *, user: str | None = None) -> Iterator[Pipe]:
        """As `run`, for up to `bytes_per_pipe` of input or output."""
        with self._borrow_channel() as channel:
            if isinstance(channel, SshChannel):
                with channel.session(_as(user, command)) as session:
                    yield session
            else:
                yield BufferedPipe(channel, _as(user, command))

    @property
    def bytes_per_pipe(self) -> int:
        with self._borrow_channel() as channel:
            return sys.maxsize if isinstance(channel, SshChannel) else BYTES_PER_CALL

    def put(self, path: str, content: bytes) -> None:
        """Write a file that only root can read."""
        script = _PUT.format(path=shlex.quote(path), size=len(content))
        result = self.run(script, stdin=content, timeout=300)
        _check(result, f"{path} cannot be written", "Check its folder's owner and mode.")

    def get(self, path: str, *, timeout: float = 300) -> bytes:
        result = self.run(f"cat <{shlex.quote(path)}", timeout=timeout)
        _check(result, f"{path} cannot be read", "Check that it exists, and its owner and mode.")
        return result.stdout

    def sections(self, script: str, *, timeout: float = 90) -> dict[str, bytes]:
        """Run a script that calls `section NAME` before each answer; answers may be binary."""
        marker = f"section-{secrets.token_hex(8)} "
        prelude = (
            f"exec 2>/dev/null </dev/null; section() {{ printf '\\n{marker}%s\\n' \"$1\"; }}\n"
        )
        output = self.run(prelude + script, timeout=timeout).stdout
        sections = {}
        for part in output.split(f"\n{marker}".encode())[1:]:
            name, _, answer = part.partition(b"\n")
            sections[name.decode(errors="replace")] = answer
        return sections

    def text_sections(self, script: str, *, timeout: float = 90) -> dict[str, str]:
        """As `sections`, but an answer that stops early raises StepError."""
        sections = as_text(self.sections(f"{script}\nsection end", timeout=timeout))
        if sections.pop("end", None) is None:
            raise StepError(
                "its answer was cut short", "Check its free memory and disk.", code="command_failed"
            )
        return sections

    def call(
        self,
        program: str | Path,
        arguments: Mapping[str, object] | None = None,
        *,
        function: str = "main",
        user: str | None = None,
        timeout: float = 120,
        raises: Iterable[type[Exception]] = (),
        on_stderr_line: Callable[[str], None] | None = None,
    ) -> Any:
        """Return what a function of a program in `on_node`, or of any file, returns as JSON.

        An exception of the program's own is raised here too, if it is one that the caller `raises`.
        """
        file = program if isinstance(program, Path) else _PROGRAMS / f"{program}.py"
        marker, given = f"envelope-{secrets.token_hex(8)} ", json.dumps(dict(arguments or {}))
        source = f"{source_of(file)}\n{_ENVELOPE}\nprint_envelope{marker, function, given}\n"
        command = f"{shlex.quote(self._find_python())} -I -S -"
        result = self.run(
            command,
            user=user,
            stdin=source.encode(),
            timeout=timeout,
            on_stderr_line=on_stderr_line,
        )
        return _opened(result, marker, raises)

    def _find_python(self) -> str:
        if not self.python:
            found = self.run(f"{find_python_function()}find_python")
            if found.status:
                raise StepError(
                    "it has no Python that is new enough",
                    "Run `kiso-htcondor up`.",
                    code="not_set_up",
                )
            self.python = found.text.strip()
        return self.python


def _as(user: str | None, command: str) -> str:
    """What is private says so with a mode of its own, so the login's umask plays no part."""
    command = f"umask 022\n{command}"
    if user is None:
        return command
    at_home = f'cd "$HOME" || exit\n{command}'
    return shlex.join(["exec", "runuser", "-u", user, "--", "sh", "-c", at_home])


def as_text(sections: Mapping[str, bytes]) -> dict[str, str]:
    return {name: answer.decode(errors="replace") for name, answer in sections.items()}


def source_of(program: Path) -> str:
    """A node has none of our package, so a module's text takes the place of its first import."""
    included = set()

    def imported(found: re.Match[str]) -> str:
        if found[1] in included:
            return ""
        included.add(found[1])
        text = program.with_name(f"{found[1]}.py").read_text(encoding="utf-8")
        return _OWN_IMPORT.sub(imported, text).replace(FUTURE_IMPORT, "")

    return _OWN_IMPORT.sub(imported, program.read_text(encoding="utf-8"))


def _opened(result: Result, marker: str, raises: Iterable[type[Exception]]) -> Any:
    """Whatever else the node has printed is passed over."""
    cause, fix = "a check could not run on the node", "Run `kiso-htcondor up` again."
    try:
        envelope = json.loads(result.stdout.partition(marker.encode())[2].partition(b"\n")[0])
    except ValueError:
        _check(result, cause, fix, ProgramError)
        raise StepError("a check's answer cannot be read", fix, code="command_failed") from None
    if "result" in envelope:
        return envelope["result"]
    error = envelope["error"]
    for expected in raises:
        if expected.__name__ == error["type"]:
            raise expected(*error["arguments"])
    if error["errno"] in (errno.ENOSPC, _LINUX_EDQUOT):
        raise ProgramError(*_DISK_FULL, error["text"], code="disk_full")
    raise ProgramError(cause, fix, error["text"], code="command_failed")


def _check(result: Result, cause: str, fix: str, kind: type[StepError] = StepError) -> None:
    if result.status:
        # Only standard error, as the output may be secret.
        last_line = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        if says_disk_full(last_line):
            raise kind(*_DISK_FULL, last_line, code="disk_full")
        raise kind(cause, fix, last_line, code="command_failed")


def says_disk_full(complaint: str) -> bool:
    """A shell's tools give no errno, only the C library's words for it."""
    return "No space left" in complaint or "quota exceeded" in complaint
