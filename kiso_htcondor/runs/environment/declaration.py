"""Where a project declares its packages."""

from __future__ import annotations

import hashlib
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import yaml
from packaging.utils import canonicalize_name

from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.load.report import Report
from kiso_htcondor.load.text import UnreadableError, read_text
from kiso_htcondor.runs.project.project import Project

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Kind = Literal["script", "uv.lock", "pyproject", "requirements", "conda"]

WITHOUT = "To run with the nodes' own packages, add --no-requirements."
_NAMES = ("uv.lock", "pyproject.toml", "requirements.txt", "environment.yml", "environment.yaml")
_SCRIPT_METADATA = re.compile(r"(?m)^# /// script\s*\n((?:^#(?:| .*)\r?\n)+?)^# ///\s*$")
_INCLUDED = re.compile(r"(?m)^[\s-]*(?:-[rc]|--requirement|--constraint)[ =]*([^\s#]+)")
# At a line's start or in a list, and no key of YAML's or TOML's.
_REQUIREMENT = re.compile(
    r"""(?m)(?:^[\s-]*["']?|[\[,]\s*["'])(?:[\w-]+::)?([A-Za-z0-9][\w.-]*)"""
    r"""(?![\w.-]|:(?:\s|$)|(?<!python) = )"""
)
_ARCHIVE = re.compile(r"""(?<![^\s"'@=])(?!https?:)[^\s"'@=]+\.(?:whl|tar\.gz|zip)\b""")
_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")
_PYTHON_FILE = re.compile(r"(\.py|\.ipynb|\.smk|(^|/)Snakefile)$")
_CONTAINER = re.compile(r"(container|docker)_image|(\+|my\.)singularityimage")


@dataclass(frozen=True)
class Declaration:
    kind: Kind
    path: Path
    texts: Mapping[Path, str] = field(repr=False)  # its own, and those of the files that it names
    package: Path | None = None  # the project's folder, if that can be installed

    @property
    def digest(self) -> str:
        texts = json.dumps([self.kind, *self.texts.values(), bool(self.package)])
        return hashlib.sha256(texts.encode()).hexdigest()[:32]

    @property
    def names(self) -> set[str]:
        """Roughly: of what it asks for."""
        found = (name for text in self.texts.values() for name in _REQUIREMENT.findall(text))
        return set(map(canonicalize_name, found))

    @property
    def requires_python(self) -> str:
        if self.kind == "script":
            wanted = (
                parse_toml(path, text).get("requires-python") for path, text in self.texts.items()
            )
            return ",".join(map(str, filter(None, wanted)))
        return str(self.pyproject.get("project", {}).get("requires-python", ""))

    @property
    def pyproject(self) -> dict[str, Any]:
        path = self.path.with_name("pyproject.toml")
        return parse_toml(path, self.texts.get(path, ""))

    @property
    def conda(self) -> dict[str, Any]:
        try:
            document = yaml.safe_load(self.texts[self.path])
        except yaml.YAMLError as error:
            line = getattr(getattr(error, "problem_mark", None), "line", -1) + 1
            message = f"it is not YAML: {getattr(error, 'problem', error)}"
            raise _mistake(Place(_shown(self.path), line), message, "Correct it.") from error
        if not (isinstance(document, dict) and isinstance(document.get("dependencies"), list)):
            fix = "List the packages under `dependencies`, as conda takes them."
            raise _mistake(self.place(), "it has no list of `dependencies`", fix)
        if not isinstance(document.get("variables") or {}, dict):
            raise _mistake(
                self.place(), "its `variables` are no mapping", "Write `NAME: VALUE` lines."
            )
        return document

    def local_files(self, folders: Sequence[str]) -> list[str]:
        """Those whose change means other packages: its archives, and what local packages need."""
        archives = (name for text in self.texts.values() for name in _ARCHIVE.findall(text))
        builds = (f"{folder}/{name}" for folder in folders for name in _BUILD_FILES)
        return [*(name.removeprefix("file://") for name in archives), *builds]

    def place(self, *words: str) -> Place:
        """The first line that asks for a package which the first of the words names."""
        for word in map(canonicalize_name, filter(None, words)):
            for path, text in self.texts.items():
                for number, line in enumerate(text.split("\n"), 1):
                    asked = _REQUIREMENT.findall(line) if not line.lstrip().startswith("#") else ()
                    if word in map(canonicalize_name, asked) and path.name != "uv.lock":
                        return Place(_shown(path), number)
        return Place(_shown(self.path))

    def place_of_path(self, cause: str) -> Place | None:
        """The first line with a path or an address that the cause has too."""
        for path, text in self.texts.items() if self.kind != "uv.lock" else ():
            for number, line in enumerate(text.split("\n"), 1):
                words = re.findall(r"[^\s\"']*(?:/|\.txt)[^\s\"']*", line.partition("#")[0])
                if any(word.lstrip("./") in cause for word in words if word.strip("./")):
                    return Place(_shown(path), number)
        return None

    def refusal(self, cause: str, fix: str, package: str = "") -> InputError:
        asked = [word for word in re.findall(r"[A-Za-z][\w.-]*\w", cause) if word != "python"]
        place = None if package else self.place_of_path(cause)
        if place and "file://" in cause and "conda" in cause:  # `pip freeze` in a conda environment
            fix = "Write the file anew with `pip list --format=freeze`."
        return _mistake(
            place or self.place(package, *asked, "python", "requires-python"), cause, fix
        )


def find_declaration(project: Project, given: Path | None) -> Declaration | None:
    if given:
        return _declared_in([given.absolute()], project.layout.top)
    scripts = [name for name, text in project.scripts.items() if _SCRIPT_METADATA.search(text)]
    if _only_in_containers(project):
        return None
    if scripts:
        return _declared_in(list(map(project.folder.source, scripts)), None)
    for folder in _folders(project):
        files = [folder / name for name in _NAMES if (folder / name).is_file()]
        declaring = [path for path in files if _declares(path)]
        if not _runs_python(project, declaring):
            continue
        if not declaring:
            _refuse_poetry(folder / "pyproject.toml")
        builds = filter(Path.is_file, (folder / "setup.py", folder / "pyproject.toml"))
        for path in declaring or (builds if _is_package(folder) else ()):
            return _declared_in([path], folder)
    return None


def parse_toml(path: Path, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        place = Place(_shown(path), int(line[1]) if line else 0)
        raise _mistake(place, f"it is not TOML: {error}", "Correct it.") from error


def module_of(pyproject: dict[str, Any]) -> str:
    return re.sub(r"\W", "_", str(pyproject.get("project", {}).get("name", "-")).lower())


def _folders(project: Project) -> Iterator[Path]:
    """The one that it is submitted from, the job's own, and then up to the project's top."""
    folder = project.folder
    yield from [] if project.layout.only_named else [folder.path]
    yield folder.source(project.job.name).parent.resolve()
    named = (each.path for each in project.layout.named if each.use == "reads")
    depth = max((path.split("/").count("..") for path in named), default=0)
    depth = max(depth, len(folder.path.parts) - len(project.layout.top.parts))
    yield from folder.path.parents[:depth]


def _declares(path: Path) -> bool:
    if path.name == "uv.lock":
        return path.with_name("pyproject.toml").is_file()
    if path.name != "pyproject.toml":
        return True
    project = parse_toml(path, _read(path)).get("project", {})
    return bool(project.get("dependencies") or "dependencies" in project.get("dynamic", ()))


def _refuse_poetry(path: Path) -> None:
    """Or its jobs would start with none of their packages."""
    if path.is_file() and (
        table := re.search(r"(?m)^\[tool\.poetry\.dependencies", text := _read(path))
    ):
        place = Place(_shown(path), text.count("\n", 0, table.start()) + 1)
        fix = "Run `poetry export -o requirements.txt`, or list them under [project]."
        raise _mistake(place, "only Poetry can read these dependencies", fix)


def _is_package(folder: Path) -> bool:
    if (folder / "setup.py").is_file() and "setup(" in _read(folder / "setup.py"):
        return True
    if not (path := folder / "pyproject.toml").is_file():
        return False
    document = parse_toml(path, _read(path))
    module = module_of(document)
    has_module = any((folder / above / module / "__init__.py").is_file() for above in ("", "src"))
    tool = document.get("tool", {})
    opted_out = False in (
        tool.get("uv", {}).get("package"),
        tool.get("poetry", {}).get("package-mode"),
    )
    return ("build-system" in document or has_module) and not opted_out


def _only_in_containers(project: Project) -> bool:
    lines = list(project.job.lines())
    with_image = {line.place.file for line in lines if _CONTAINER.fullmatch(line.key)}
    jobs = {line.place.file for line in lines if line.key == "executable"}
    has_scripts = any(node.scripts for node in project.job.nodes)
    return bool(with_image) and not (project.job.is_dag and (has_scripts or jobs - with_image))


def _runs_python(project: Project, declaring: Sequence[Path]) -> bool:
    """It has a Python file, or it calls Python or a program named as a package that it declares."""
    if any(map(_PYTHON_FILE.search, project.folder.inputs)) or project.environments:
        return True
    code = "\n".join(re.sub(r"(?m)^\s*#(?!!).*", "", text) for text in project.texts)
    words = {canonicalize_name(word) for word in re.findall(r"[A-Za-z][\w.-]*", code)}
    lists = [path for path in declaring if path.name.startswith(("requirements", "environment"))]
    names = {
        name
        for path in lists
        for name in Declaration("requirements", path, {path: _read(path)}).names
    }
    return bool(re.search(r"\bpython[0-9.]*\b", code) or words & names)


def _declared_in(paths: Sequence[Path], folder: Path | None) -> Declaration:
    path = paths[0]
    if not os.path.isfile(path):  # noqa: PTH113 (Path's raises for a name that is too long)
        fix = f"Name a script with PEP 723 metadata, or one of: {', '.join(_NAMES[:4])}."
        raise InputError([Problem(Place(_shown(path)), "there is no such file", fix)])
    texts, kind = {each: _read(each) for each in paths}, _kind_of(path)
    if kind == "script":
        return Declaration(kind, path, {p: _metadata_of(p, text) for p, text in texts.items()})
    if (pyproject := path.with_name("pyproject.toml")).is_file():
        texts = (
            {pyproject: _read(pyproject), **texts}
            if kind == "uv.lock"
            else texts | {pyproject: _read(pyproject)}
        )
    builds = [path.with_name(name) for name in ("setup.py", "setup.cfg")]
    is_dynamic = path.name == "setup.py" or (kind == "pyproject" and "dynamic" in texts[path])
    lists = sorted(path.parent.glob("requirements*.txt")) if is_dynamic else []  # that it may read
    texts |= {each: _read(each) for each in (*builds, *lists) if each.is_file()}
    waiting = list(texts)
    while waiting:
        file = waiting.pop()
        for included in (file.parent / name for name in _INCLUDED.findall(texts[file])):
            if included not in texts and len(texts) < 100 and os.path.isfile(included):  # noqa: PTH113
                texts[included] = _read(included)
                waiting.append(included)
    return Declaration(kind, path, texts, folder if folder and _is_package(folder) else None)


def _kind_of(path: Path) -> Kind:
    by_suffix: dict[str, Kind] = {".lock": "uv.lock", ".toml": "pyproject", ".py": "script"}
    by_suffix |= {".yml": "conda", ".yaml": "conda"}
    if path.name == "setup.py":
        return "pyproject"
    is_script = _SCRIPT_METADATA.search(_read(path))
    return "script" if is_script else by_suffix.get(path.suffix, "requirements")


def _metadata_of(path: Path, text: str) -> str:
    """As TOML, with the line numbers that it has in the script."""
    if not (found := _SCRIPT_METADATA.search(text)):
        fix = "Begin it with a `# /// script` block that lists its dependencies."
        raise _mistake(Place(_shown(path)), "it has no PEP 723 metadata", fix)
    return "\n" * text.count("\n", 0, found.start(1)) + re.sub(r"(?m)^# ?", "", found[1])


def _read(path: Path) -> str:
    try:
        return read_text(path, _shown(path), 1 << 26, Report())
    except UnreadableError as error:
        place = Place(_shown(path), error.line)
        raise _mistake(place, f"cannot read it: {error}", f"{error.fix.capitalize()}.") from error


def _shown(path: Path) -> str:
    return os.path.relpath(path)


def _mistake(place: Place, message: str, fix: str) -> InputError:
    return InputError([Problem(place, message, f"{fix} {WITHOUT}")])
