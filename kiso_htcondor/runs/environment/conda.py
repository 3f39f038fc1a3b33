"""Solving for conda packages, with the same versions for each kind of machine in a pool."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import rattler
import yaml
from rattler import exceptions

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.redaction import redact
from kiso_htcondor.runs.environment.downloads import cache_folder
from kiso_htcondor.runs.environment.packages import Package, PackageFile, Systems, UnresolvableError

_SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64", "ppc64le": "linux-ppc64le"}
_DEFAULTS = ("https://repo.anaconda.com/pkgs/main", "https://repo.anaconda.com/pkgs/r")
_MOST_ROUNDS = 20


def solve(
    specs: Sequence[str], channels: Sequence[str], systems: Systems
) -> tuple[list[Package], dict[str, str]]:
    """Return the packages in the order of their linking, and the Python ones' versions."""
    limits: dict[str, str] = {}
    for _ in range(_MOST_ROUNDS):
        solved = {
            m: _solve(specs, channels, m, systems, list(limits.values())) for m in systems.machines
        }
        by_name: dict[str, dict[str, Any]] = {}
        for machine, records in solved.items():
            for record in rattler.PackageRecord.sort_topologically(records):
                by_name.setdefault(record.name.normalized, {})[machine] = record
        versions = {name: sorted(r.version for r in own.values()) for name, own in by_name.items()}
        differing = {
            name: f"{name} <={own[0]}" for name, own in versions.items() if own[0] != own[-1]
        }
        if not differing:
            break
        limits |= differing
    else:
        cause = f"no one version of {min(differing)} suits {' and '.join(solved)}"
        raise UnresolvableError(cause, "Ask for one that they all have.", min(differing))
    files = {(m, r.name.normalized): _file(r) for m, records in solved.items() for r in records}
    packages = [
        Package(name, str(versions[name][0]), "conda", {m: files[m, name] for m in own})
        for name, own in by_name.items()
    ]
    in_python = {
        name: str(versions[name][0])
        for name, own in by_name.items()
        if any(re.match(r"python\b(?!-)", each) for r in own.values() for each in r.depends)
    }
    return packages, in_python


def _solve(
    specs: Sequence[str], channels: Sequence[str], machine: str, systems: Systems, limits: list[str]
) -> list[Any]:
    cuda = os.environ.get("CONDA_OVERRIDE_CUDA", systems.cuda)
    virtual = {"__unix": "0", "__linux": "4.18", "__glibc": systems.glibc, "__cuda": cuda}
    facts = [(name, version, "0") for name, version in virtual.items() if version]
    facts.append(("__archspec", "1", machine))

    async def solving() -> list[Any]:  # in a notebook, this thread has a loop already
        return await rattler.solve(
            list(_channels(channels)),
            specs,
            rattler.Gateway(cache_folder("conda")),
            [_SUBDIRS[machine], "noarch"],  # type: ignore[list-item]
            virtual_packages=[_virtual(*fact) for fact in facts],
            constraints=limits,
            channel_priority=rattler.ChannelPriority.Strict,
        )

    try:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, solving()).result()
    except (exceptions.GatewayError, exceptions.FetchRepoDataError) as error:
        cause = "this computer cannot read a conda channel"
        fix = "Check its connection and the channels' names, then try again."
        raise StepError(cause, fix, redact(str(error)), code="package_unavailable") from error
    except (
        exceptions.SolverError,
        exceptions.InvalidMatchSpecError,
        exceptions.InvalidChannelError,
    ) as error:
        said = " ".join(re.sub(r"[^\x20-\x7e]", " ", redact(str(error))).split())[:1500]
        fix = "Change the versions that it asks for, and leave out another system's build strings."
        raise UnresolvableError(f"for {_SUBDIRS[machine]}: {said}", fix) from error


def _virtual(name: str, version: str, build: str) -> Any:
    name_and_version = rattler.PackageName(name), rattler.Version(version)
    return rattler.GenericVirtualPackage(*name_and_version, rattler.BuildString(build))


def _file(record: Any) -> PackageFile:
    kind: Any = "noarch python" if record.noarch.python else "conda"
    digest = record.sha256.hex() if record.sha256 else None
    return PackageFile(record.file_name, record.url, kind, digest, record.size)


def _channels(declared: Sequence[str]) -> Iterator[Any]:
    settings: dict[str, Any] = {}
    for path in (Path.home() / ".condarc", Path(os.environ.get("CONDARC", os.devnull))):
        with contextlib.suppress(OSError, yaml.YAMLError, TypeError, ValueError):
            settings.update(yaml.safe_load(path.read_bytes()))
    alias = os.environ.get("CONDA_CHANNEL_ALIAS") or settings.get("channel_alias")
    config = rattler.ChannelConfig(alias.rstrip("/") + "/") if alias else None
    for name in declared or settings.get("channels") or ["conda-forge"]:
        names = settings.get("default_channels", _DEFAULTS) if name == "defaults" else [name]
        yield from (
            rattler.Channel(os.path.expandvars(n), config) for n in names if n != "nodefaults"
        )
