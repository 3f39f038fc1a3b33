"""Commands in a Chameleon Edge container, through Zun's execute and upload calls."""

from __future__ import annotations

import io
import secrets
import tarfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

from kiso_htcondor.base.errors import StepError, UnreachableError
from kiso_htcondor.model.login import EdgeLogin
from kiso_htcondor.remote import edge_script
from kiso_htcondor.remote.chameleon_api import ApiError, sign_in
from kiso_htcondor.remote.channel import Result, tell_lines

_URL_BYTES = 7000  # a command travels in the URL, and web servers stop at about 8190
_ATTEMPTS = 4
RETRY_SECONDS = 1.0
_LOOK = "Look at the container in CHI@Edge's dashboard. If it is gone, run `kiso up` again."


class EdgeChannel:
    """A short command takes one call, and one more when it has input."""

    def __init__(self, login: EdgeLogin) -> None:
        self._login = login
        self._closings = 0

    def run(
        self,
        command: str,
        *,
        stdin: bytes = b"",
        timeout: float = 60,
        on_stderr_line: Callable[[str], None] | None = None,
    ) -> Result:
        folder = f"{edge_script.FOLDER_PARENT}/kiso-htcondor.{secrets.token_hex(12)}"
        stdout, stderr, told = bytearray(), bytearray(), 0
        removed = overdue = False
        closings = self._closings
        try:
            start = self._prepare(folder, command, stdin)
            deadline = time.monotonic() + timeout
            report = self._start(folder, start)
            while True:
                stdout += report.stdout
                stderr += report.stderr
                if on_stderr_line:
                    told = tell_lines(on_stderr_line, stderr, told, ended=report.status is not None)
                if report.status is not None:
                    removed = report.removed
                    return Result(report.status, bytes(stdout), bytes(stderr))
                if self._closings != closings:
                    raise UnreachableError("the command was interrupted", "Run it again.")
                if overdue := time.monotonic() > deadline:
                    raise StepError(
                        f"a command did not finish within {timeout:g} s",
                        "Check the load on the device and its network, then try again.",
                        stderr[-2000:].decode(errors="replace"),
                        code="command_failed",
                    )
                report = self._poll(folder, len(stdout), len(stderr))
        finally:
            if not removed:
                with suppress(StepError):
                    self._execute(edge_script.remove(folder, stop=overdue))

    def close(self) -> None:
        """Stop waiting for the commands under way. Nothing else stays open."""
        self._closings += 1

    def _prepare(self, folder: str, command: str, stdin: bytes) -> str:
        """Upload what must not or cannot be in a URL, and return the call that starts it."""
        inline = edge_script.start(folder, "inline", command)
        if not stdin and len(quote_plus(inline)) <= _URL_BYTES:
            return inline
        files = {"in": stdin, "command": command.encode()}
        archive = _root_only_archive(Path(folder).name, files)
        self._call(
            "upload to the container",
            lambda api: api.put_archive(self._login.uuid, edge_script.FOLDER_PARENT, archive),
        )
        return edge_script.start(folder, "uploaded", str(sum(map(len, files.values()))))

    def _start(self, folder: str, start: str) -> edge_script.Report:
        try:
            reply = self._execute(start, attempts=1)  # a second could run the command twice
        except _NoAnswerError:
            reply = ""
        return edge_script.read_report(reply) or self._poll(folder, 0, 0)

    def _poll(self, folder: str, stdout_read: int, stderr_read: int) -> edge_script.Report:
        for _ in range(_ATTEMPTS):
            reply = self._execute(edge_script.poll(folder, stdout_read, stderr_read))
            if report := edge_script.read_report(reply):
                return report
        # A reply that was cut short holds part of the output, which may be secret.
        evidence = reply.partition("@state")[0]
        raise UnreachableError("the container does not answer, or has no `sh`", _LOOK, evidence)

    def _execute(self, command: str, attempts: int = _ATTEMPTS) -> str:
        reply = self._call(
            "run a command in the container",
            lambda api: api.execute(self._login.uuid, command=command, run=True),
            attempts,
        )
        return str(reply.get("output") or "") if isinstance(reply, dict) else ""

    def _call(self, to: str, call: Callable[[Any], Any], attempts: int = _ATTEMPTS) -> Any:
        for attempt in range(attempts):
            time.sleep(attempt * RETRY_SECONDS)
            try:
                cloud = sign_in(Path(self._login.rc_file))
                with cloud.asking(to):
                    return call(cloud.zun.containers)
            except ApiError as error:
                if error.status in (404, 409):
                    raise UnreachableError(
                        "its container is gone or stopped", _LOOK, error.evidence
                    ) from error
                if not error.is_transient:
                    raise
                failure = error
        # The client quotes the URL, and with it our whole script.
        raise _NoAnswerError(failure.cause, failure.fix, failure.evidence.partition("?command")[0])


class _NoAnswerError(UnreachableError):
    """The API failed in a way that may pass, and the call may have taken effect."""


def _root_only_archive(folder_name: str, files: dict[str, bytes]) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
        folder = tarfile.TarInfo(folder_name)
        folder.type, folder.mode = tarfile.DIRTYPE, 0o700
        tar.addfile(folder)
        for name, content in files.items():
            member = tarfile.TarInfo(f"{folder_name}/{name}")
            member.size, member.mode = len(content), 0o600
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()
