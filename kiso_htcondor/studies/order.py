"""Which runs a study has, and in which order."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

from kiso_htcondor.model.study import SETTING, Study


@dataclass(frozen=True)
class Trial:
    """One repetition of one combination."""

    combination: tuple[tuple[str, str], ...]  # by name, whatever the file's order
    repetition: int

    @classmethod
    def of(cls, values: Mapping[str, str], repetition: int) -> Trial:
        return cls(tuple(sorted(values.items())), repetition)

    @property
    def values(self) -> dict[str, str]:
        return dict(self.combination)

    @property
    def settings(self) -> dict[str, str]:
        return {name: value for name, value in self.combination if name.startswith(SETTING)}


def trials_in_order(study: Study) -> list[Trial]:
    """Randomised complete blocks: every combination runs once before any runs again.

    The study's name is the seed. A hash keeps the order when values are added, as no shuffle does.
    """

    def place(trial: Trial) -> tuple[int, bytes]:
        text = json.dumps([study.name, trial.repetition, trial.combination])
        return trial.repetition, hashlib.sha256(text.encode()).digest()

    combinations = [dict(zip(study.vary, v, strict=True)) for v in product(*study.vary.values())]
    return sorted((Trial.of(c, n) for c in combinations for n in range(study.count)), key=place)
