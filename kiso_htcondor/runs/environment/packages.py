"""What resolving takes and gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

# HTCondor's names for the architectures that environments are built for, to those of `uname`.
MACHINES = {"X86_64": "x86_64", "aarch64": "aarch64", "ppc64le": "ppc64le"}
OLDEST_GLIBC = "2.28"  # of the systems that nodes may run


@dataclass(frozen=True)
class Systems:
    """Those that a run's jobs may meet."""

    names: Sequence[str]  # as X86_64/Debian13
    python: str | None  # the release that they all have, if they are alike
    glibc: str
    cuda: str | None = None

    @property
    def machines(self) -> list[str]:
        return sorted({MACHINES[name.partition("/")[0]] for name in self.names})


@dataclass(frozen=True)
class PackageFile:
    name: str
    url: str = field(repr=False)  # a file: URL for one on the laptop
    kind: Literal["wheel", "conda", "noarch python"] = "wheel"
    sha256: str | None = None  # an index need not tell these two
    size: int | None = None


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    source: Literal["index", "conda", "built"]
    files: Mapping[str, PackageFile]  # by machine


@dataclass(frozen=True)
class Resolution:
    python: str  # as 3.13; empty for a conda environment without one
    base: Literal["system", "conda", "layer"]  # where its Python comes from
    packages: Sequence[Package]
    local: Sequence[str] = ()  # the folders of packages that are edited on the laptop
    variables: Mapping[str, str] = field(default_factory=dict)


class UnresolvableError(Exception):
    """The text is the cause. `package` is the one to blame, where that is known."""

    def __init__(self, cause: str, fix: str, package: str = "") -> None:
        super().__init__(cause)
        self.fix, self.package = fix, package


def minor_of(version: str) -> str:
    return ".".join(version.split(".")[:2])
