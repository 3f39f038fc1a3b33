"""Finding wheels of the same versions for each kind of machine in a pool."""

from __future__ import annotations

import hashlib
import re
import tempfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from kiso_htcondor.base.progress import Progress
from kiso_htcondor.runs.environment.declaration import Declaration
from kiso_htcondor.runs.environment.downloads import Downloads, cache_folder, local_file
from kiso_htcondor.runs.environment.indexes import Indexes
from kiso_htcondor.runs.environment.packages import (
    Package,
    PackageFile,
    Systems,
    UnresolvableError,
    minor_of,
)
from kiso_htcondor.runs.environment.pylock import Locked, read_lock
from kiso_htcondor.runs.environment.uv import UnbuiltError, Uv

Locks = Mapping[str, Mapping[str, Locked]]  # by machine, and then by name

_MOST_ROUNDS = 20
_NO_COMPILING = "Ask for a version that has wheels, or declare it in an environment.yml."


class WheelResolver:
    def __init__(
        self, declaration: Declaration, indexes: Indexes, systems: Systems, progress: Progress
    ) -> None:
        self._declaration, self._indexes = declaration, indexes
        self._systems, self._progress = systems, progress
        self._uv = Uv(declaration.path.parent, indexes)
        self._unusable: dict[str, str] = {}  # sources that give no pure wheel, with the evidence

    def resolve(
        self, python: str, provided: Mapping[str, str] | None = None
    ) -> tuple[list[Package], list[Path]]:
        """Return the packages, and the folders of local ones. `provided` has conda's versions."""
        provided, only_binary = provided or {}, set[str]()
        first: UnresolvableError | None = None
        while True:
            try:
                locks = self._agreeing(python, provided, only_binary)
                names = {
                    name: None for lock in locks.values() for name in lock if name not in provided
                }
                local = {n: own[n].folder for own in locks.values() for n in own if own[n].folder}
                packages = [
                    self._package(name, locks, python) for name in names if name not in local
                ]
                return packages, [folder for folder in local.values() if folder]
            except UnbuiltError as error:
                name = canonicalize_name(error.package)
                first = first or self._needs_compiling(error, python)
                if name in only_binary or self._declaration.kind == "uv.lock":
                    raise first from error
                only_binary.add(name)  # another release of it may have wheels
            except UnresolvableError as error:
                raise first or error from None

    def _needs_compiling(self, error: UnbuiltError, python: str) -> UnresolvableError:
        machines = " and ".join(self._systems.machines)
        cause = f"{error.package} would need compiling, or has no wheel for Python "
        cause += f"{minor_of(python)} on {machines}" + (f" ({error})" if str(error) else "")
        return UnresolvableError(cause, _NO_COMPILING, error.package)

    def _agreeing(self, python: str, provided: Mapping[str, str], only_binary: set[str]) -> Locks:
        """Where machines get different versions, all go down to the lowest, until they agree."""
        limits = {name: f"{name}=={version}" for name, version in provided.items()}
        for _ in range(_MOST_ROUNDS):
            locks = {
                m: self._lock(m, python, list(limits.values()), only_binary)
                for m in self._systems.machines
            }
            versions: dict[str, set[Version]] = {}
            for locked in (
                each for lock in locks.values() for each in lock.values() if each.version
            ):
                versions.setdefault(locked.name, set()).add(Version(Version(locked.version).public))
            differing = {
                name: f"{name}<={min(own)}" for name, own in versions.items() if len(own) > 1
            }
            if not differing or self._declaration.kind == "uv.lock":
                return locks
            limits |= differing
        name = min(differing)
        cause = f"no one version of {name} suits {' and '.join(locks)}"
        raise UnresolvableError(cause, "Ask for one that has wheels for all of them.", name)

    def _lock(
        self, machine: str, python: str, constraints: Sequence[str], only_binary: set[str]
    ) -> dict[str, Locked]:
        declaration, target = self._declaration, (python, machine, self._systems.glibc)
        if declaration.kind == "uv.lock":
            lock = read_lock(self._exported, declaration.path.parent, target)
            _check_is_current(declaration, lock)
            return lock
        sources, text = self._sources()
        locked = self._uv.compile(sources, text, target, constraints, sorted(only_binary))
        return read_lock(locked, declaration.path.parent, target)

    @cached_property
    def _exported(self) -> str:
        return self._uv.export()

    @cached_property
    def _hashes(self) -> dict[str, list[str]]:
        """Those that a list of requirements insists on, by package."""
        texts = self._declaration.texts.values() if self._declaration.kind == "requirements" else ()
        lines = re.sub(r"(?m)(^|\s)#.*|\\\n", "", "\n".join(texts)).split("\n")
        names = (canonicalize_name(re.split(r"[^\w.-]", line.strip())[0]) for line in lines)
        hashes = (re.findall(r"--hash[= ]sha256:(\w+)", line) for line in lines)
        return dict(zip(names, hashes, strict=True))

    def _sources(self) -> tuple[list[str], str]:
        """uv's arguments, and its input. It cannot read every encoding, so a list goes as text."""
        declaration, setup = self._declaration, self._declaration.path.with_name("setup.py")
        if declaration.kind == "script":
            return list(map(str, declaration.texts)), ""
        if declaration.kind == "pyproject":
            return [declaration.path.name], ""
        is_conda = declaration.kind == "conda"
        text = (
            "\n".join(pip_lines(declaration)) if is_conda else declaration.texts[declaration.path]
        )
        has_needs = any("install_requires" in own for own in declaration.texts.values())
        return [
            "-",
            *([setup.name] if has_needs and declaration.package and not is_conda else []),
        ], text

    def _package(self, name: str, locks: Locks, python: str) -> Package:
        own = {machine: lock[name] for machine, lock in locks.items() if name in lock}
        files = {m: locked.wheel or self._built(locked, python) for m, locked in own.items()}
        pinned = self._hashes.get(name)
        for locked in own.values():
            source = locked.wheel or locked.sdist
            if pinned and source and source.sha256 and source.sha256 not in pinned:
                cause = (
                    f"{source.name}, which the pool needs, has none of the hashes that are listed"
                )
                raise UnresolvableError(cause, "List the hashes of all its files.", name)
        first = next(iter(own.values()))
        version = first.version or next(iter(files.values())).name.split("-")[1]
        return Package(name, version, "index" if first.wheel else "built", files)

    def _built(self, locked: Locked, python: str) -> PackageFile:
        source = locked.git or (locked.sdist and f"{locked.sdist.url} {locked.sdist.sha256}")
        if not source or locked.has_compiled_wheels:
            raise UnbuiltError("", "", locked.name)
        folder = cache_folder("built") / hashlib.sha256(source.encode()).hexdigest()[:32]
        wheel = next(folder.glob("*.whl"), None)
        if not wheel and source not in self._unusable:
            self._progress.note(
                f"building {locked.name} {locked.version}".strip() + " from its source"
            )
            try:
                wheel = self._build(locked, python, folder)
            except UnresolvableError as error:
                self._unusable[source] = str(error)
        if not wheel:
            raise UnbuiltError(self._unusable.setdefault(source, ""), "", locked.name)
        return local_file(wheel)

    def _build(self, locked: Locked, python: str, into: Path) -> Path | None:
        with tempfile.TemporaryDirectory() as scratch:
            if url := locked.git:
                if login := self._indexes.login_for(url):
                    url = url.replace("://", f"://{quote(login[0])}:{quote(login[1])}@", 1)
            elif locked.sdist:
                path = Path(scratch, locked.sdist.name)
                path.symlink_to(Downloads(self._indexes).fetch(locked.sdist))
                url = path.as_uri()
            return self._uv.build(f"{locked.name} @ {url}", python, into)


def pip_lines(declaration: Declaration) -> list[str]:
    sections = (each for each in declaration.conda["dependencies"] if isinstance(each, dict))
    return [str(line) for section in sections for line in section.get("pip") or ()]


def _check_is_current(declaration: Declaration, lock: Mapping[str, Locked]) -> None:
    """uv's own check would need a Python that suits the project, and the index."""
    for text in declaration.pyproject.get("project", {}).get("dependencies", ()):
        try:
            wanted = Requirement(text)
        except InvalidRequirement as error:
            raise UnresolvableError(str(error), "Correct it.") from error
        locked = lock.get(canonicalize_name(wanted.name))
        is_met = locked and (not locked.version or wanted.specifier.contains(locked.version, True))
        if not (is_met or wanted.marker):
            cause = f"uv.lock does not have {text}, so it is out of date"
            raise UnresolvableError(cause, "Run `uv lock`.", wanted.name)
