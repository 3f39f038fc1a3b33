"""What carries a `Host`'s commands: SSH, or Edge's calls."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Result:
    status: int
    stdout: bytes
    stderr: bytes

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")

    @property
    def complaint(self) -> str:
        return (self.stderr or self.stdout).decode(errors="replace").strip()


class Channel(Protocol):
    def run(
        self,
        command: str,
        *,
        stdin: bytes = b"",
        timeout: float = 60,
        on_stderr_line: Callable[[str], None] | None = None,
    ) -> Result:
        """Run `sh -c command` as root. Safe to call from several threads.

        Secrets travel in `stdin` and `Result.stdout`, so neither may reach a log or a command
        line. Raises UnreachableError when the node is gone, and StepError after `timeout`.
        """

    def close(self) -> None: ...


def tell_lines(listener: Callable[[str], None], stderr: bytearray, told: int, ended: bool) -> int:
    """Pass on the whole lines that follow the first `told` bytes, and return where they end."""
    end = len(stderr) if ended else max(told, stderr.rfind(b"\n", told) + 1)
    for line in stderr[told:end].splitlines():
        listener(line.decode(errors="replace").rstrip())
    return end
