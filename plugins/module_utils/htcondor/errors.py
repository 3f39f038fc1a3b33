"""How a module fails."""

from __future__ import annotations

import contextlib
from typing import Iterator


class ModuleError(Exception):
    """The words are for whoever runs Ansible. Programs go by `code` and `data`."""

    def __init__(self, code: str, cause: str, fix: str, evidence: str = "", **data: object) -> None:
        super().__init__(cause)
        self.code, self.fix, self.evidence, self.data = code, fix, evidence.strip(), data


@contextlib.contextmanager
def parsing_options(fix: str) -> Iterator[None]:
    """In this block, a ValueError is the fault of the module's caller."""
    try:
        yield
    except ValueError as error:
        raise ModuleError("option_invalid", str(error), fix) from error
