"""From a declaration to exact packages, with the nodes' own Python or with one that is brought."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from kiso_htcondor.base.progress import Progress
from kiso_htcondor.runs.environment.declaration import Declaration
from kiso_htcondor.runs.environment.indexes import Indexes
from kiso_htcondor.runs.environment.packages import (
    Resolution,
    Systems,
    UnresolvableError,
    minor_of,
)
from kiso_htcondor.runs.environment.wheels import WheelResolver, pip_lines

# That may be brought, the likeliest to have wheels first.
_PYTHONS = ("3.13", "3.12", "3.14", "3.11", "3.10", "3.9", "3.8", "3.15")
_ON_PYPI = {
    "pytorch": "torch",
    "pytables": "tables",
    "matplotlib-base": "matplotlib",
    "dask-core": "dask",
    "msgpack-python": "msgpack",
    "py-xgboost": "xgboost",
    "python-htcondor": "htcondor",
    "python-graphviz": "graphviz",
    "seaborn-base": "seaborn",
}


def resolve(
    declaration: Declaration, indexes: Indexes, systems: Systems, progress: Progress
) -> Resolution:
    """Raises InputError at the declaration's line."""
    wheels = WheelResolver(declaration, indexes, systems, progress)
    try:
        if declaration.kind == "conda":
            return _with_conda(declaration, wheels, systems)
        return _with_wheels(declaration, wheels, systems, progress)
    except UnresolvableError as error:
        raise declaration.refusal(str(error), error.fix, error.package) from error


def _with_wheels(
    declaration: Declaration, wheels: WheelResolver, systems: Systems, progress: Progress
) -> Resolution:
    try:
        wanted = SpecifierSet(declaration.requires_python)
    except InvalidSpecifier as error:
        raise UnresolvableError(str(error), "Correct it.", "requires-python") from error
    first: UnresolvableError | None = None
    for python in _pythons(wanted, systems):
        try:
            packages, local = wheels.resolve(python)
        except UnresolvableError as error:
            first = first or error
            if not (error.package or re.search(r"(?i)python|wheel", str(error))):
                break  # no other Python would mend it
            continue
        folders, minor = list(map(str, local)), minor_of(python)
        if python == systems.python:
            return Resolution(minor, "system", packages, folders)
        why = f"{first.package or 'a package'} does not suit the nodes' own" if first else ""
        why = why or (
            f"the project needs {wanted}" if systems.python else "the nodes' systems differ"
        )
        progress.note(f"bringing Python {minor} from conda-forge, since {why}")
        from kiso_htcondor.runs.environment.conda import solve

        patch = [
            str(each) for each in wanted if re.fullmatch(r"[^\d]{1,2}\d+\.\d+\.\d+", str(each))
        ]
        interpreter, _ = solve(
            [f"python {','.join([f'{minor}.*', *patch])}", *_with_gil(minor)],
            ["conda-forge"],
            systems,
        )
        return Resolution(minor, "conda", [*interpreter, *packages], folders)
    cause = f"no Python from {min(_PYTHONS, key=Version)} on is {wanted}"
    raise first or UnresolvableError(cause, "Allow a later one.", "requires-python")


def _pythons(wanted: SpecifierSet, systems: Systems) -> Iterator[str]:
    """The nodes' own comes first, and for another its latest patch that the project allows."""
    if systems.python and systems.python in wanted:
        yield systems.python
    for minor in _PYTHONS:
        patches = (f"{minor}.{patch}" for patch in range(40, -1, -1))
        is_tried = (
            systems.python in wanted and minor == minor_of(systems.python)
            if systems.python
            else False
        )
        if not is_tried and (python := next(iter(wanted.filter(patches)), None)):
            yield python


def _with_gil(minor: str) -> list[str]:
    """From 3.13 a channel also has builds without it, which ordinary wheels do not fit."""
    return (
        [f"python_abi {minor}.* *_cp{minor.replace('.', '')}"]
        if Version(minor) >= Version("3.13")
        else []
    )


def _with_conda(declaration: Declaration, wheels: WheelResolver, systems: Systems) -> Resolution:
    from kiso_htcondor.runs.environment.conda import solve

    document = declaration.conda
    specs = [str(each) for each in document["dependencies"] if not isinstance(each, dict)]
    has_pip = bool(lines := pip_lines(declaration))
    specs += ["python"] if has_pip or declaration.package else []
    packages, in_python = solve(specs, list(map(str, document.get("channels") or ())), systems)
    python = next((package.version for package in packages if package.name == "python"), "")
    named = {_ON_PYPI.get(n) or canonicalize_name(n): v for n, v in in_python.items()}
    provided = {n: v for n, v in named.items() if _is_pythons(v) and not _is_overruled(n, v, lines)}
    more, local = wheels.resolve(python, provided) if has_pip else ([], [])
    variables = {str(name): str(value) for name, value in (document.get("variables") or {}).items()}
    return Resolution(
        minor_of(python), "conda", [*packages, *more], list(map(str, local)), variables
    )


def _is_overruled(name: str, version: str, lines: list[str]) -> bool:
    """As with conda itself, a version that the `pip` section asks for replaces conda's."""
    for line in lines:
        with contextlib.suppress(InvalidRequirement):
            wanted = Requirement(line)
            if canonicalize_name(wanted.name) == name:
                return bool(wanted.url) or not wanted.specifier.contains(version, True)
    return False


def _is_pythons(version: str) -> bool:
    try:
        return bool(Version(version))
    except InvalidVersion:
        return False
