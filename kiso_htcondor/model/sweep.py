"""The parameters of a sweep, and what each of its tasks asks for."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, product
from math import prod

from kiso_htcondor.base.errors import Place


@dataclass(frozen=True)
class Factor:
    """One name of a grid with its values, or a table. A sweep's factors multiply."""

    names: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...] = field(repr=False)
    place: Place


@dataclass(frozen=True)
class Parameters:
    factors: tuple[Factor, ...] = ()

    @property
    def names(self) -> list[str]:
        return [name for factor in self.factors for name in factor.names]

    @property
    def count(self) -> int:
        return prod(len(factor.rows) for factor in self.factors)

    def tasks(self) -> Iterator[tuple[str, ...]]:
        """Each one's values. The last factor changes fastest."""
        return (tuple(chain(*rows)) for rows in product(*(each.rows for each in self.factors)))


@dataclass(frozen=True)
class Resources:
    """None means that it was not given."""

    cpus: int | None = None
    memory_mb: int | None = None
    disk_mb: int | None = None
    gpus: int | None = None
    timeout: float | None = None


@dataclass(frozen=True)
class Sweep:
    """As a run keeps it, so that `resume` can read its table afresh and widen its grid."""

    grid: dict[str, str] = field(default_factory=dict)  # as typed, since a range is short so
    table: str | None = None
    resources: Resources = field(default_factory=Resources)
    fixed: dict[str, str] = field(default_factory=dict)  # a study's variables
