"""The results of the quickest commands, which are not to wait for the other classes."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from kiso_htcondor.api.result import Result


@dataclass(frozen=True)
class Init(Result):
    file: Path


@dataclass(frozen=True)
class Check(Result):
    valid: bool
