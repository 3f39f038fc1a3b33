"""How a module fails."""

from __future__ import annotations


class ModuleError(Exception):
    """The words are for whoever runs Ansible. Programs go by `code` and `data`."""

    def __init__(self, code: str, cause: str, fix: str, evidence: str = "", **data: object) -> None:
        super().__init__(cause)
        self.code, self.fix, self.evidence, self.data = code, fix, evidence.strip(), data
