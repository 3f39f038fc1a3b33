"""A project: the files that a run uploads, and the job or command that it starts among them."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.model.sweep import Resources
from kiso_htcondor.on_node.pilot_jobs import COMMAND_FILE
from kiso_htcondor.runs.project import checks
from kiso_htcondor.runs.project.command import DRIVER_FILE, DRIVER_SCRIPT, add_driver
from kiso_htcondor.runs.project.folder import MOST_TEXT_BYTES
from kiso_htcondor.runs.project.job_file import JobFile
from kiso_htcondor.runs.project.layout import Layout, submit_folder
from kiso_htcondor.runs.project.relocation import Relocation, bare_programs, laptop_environments
from kiso_htcondor.runs.project.sweep_files import SWEEP_FILE, add_sweep
from kiso_htcondor.runs.store.run import as_macro

_COMMANDS = (DRIVER_SCRIPT, COMMAND_FILE)
_MOST_SCRIPT_BYTES = 1 << 20
_ARCHITECTURE = re.compile(r"(?i)requirements\b.*\barch\b|TARGET\.Arch\b")
_WORD = re.compile(r"""[^\s"',;=/]+""")


class Project:
    def __init__(self, layout: Layout, job: Path, arguments: Sequence[str]) -> None:
        self.layout, self.folder, self.arguments = layout, layout.folder, list(arguments)
        self.job = JobFile(job, self.folder, arguments)
        self.is_relocated = False
        self._check()

    @classmethod
    def of_job(
        cls,
        job: Path,
        arguments: Sequence[str],
        root: Path | None,
        credentials: Collection[Path],
        folder: Path | None = None,
    ) -> Project:
        """`folder` is the one to submit from, where that is known already."""
        folder = folder or (Path.cwd() if root else submit_folder(job, arguments))
        name = os.path.relpath(job.parent.resolve() / job.name, folder)
        return cls(
            Layout(folder, name, arguments, _root(root, folder), credentials), job, arguments
        )

    @classmethod
    def of_driver(
        cls, command: Sequence[str], folder: Path, root: Path | None, credentials: Collection[Path]
    ) -> Project:
        layout = Layout(folder, None, (), _root(root, folder), credentials)
        layout.learn_spellings(command)
        add_driver(layout.folder, command)
        return cls(layout, Path(os.path.relpath(folder / DRIVER_FILE)), ())

    @classmethod
    def of_sweep(
        cls,
        command: Sequence[str],
        resources: Resources,
        folder: Path,
        root: Path | None,
        credentials: Collection[Path],
    ) -> Project:
        layout = Layout(folder, None, (), _root(root, folder), credentials)
        layout.learn_spellings(command)
        add_sweep(layout.folder, command, resources)
        return cls(layout, Path(os.path.relpath(folder / SWEEP_FILE)), ())

    @property
    def scripts(self) -> dict[str, str]:
        """The texts of those that its job or command names."""
        folder = self.folder
        texts = [*self.descriptions.values(), *self.arguments, *map(folder.text, _COMMANDS)]
        words = {word for text in texts for word in _WORD.findall(text)} | set(_COMMANDS)
        named = (name for name in folder.scripts if posixpath.basename(name) in words)
        return {
            name: folder.text(name)
            for name in named
            if name in folder.inputs and folder.inputs[name].size <= _MOST_SCRIPT_BYTES
        }

    @property
    def texts(self) -> list[str]:
        """All that says what is to run."""
        return [*self.descriptions.values(), *self.scripts.values(), *self.arguments]

    @property
    def environments(self) -> set[str]:
        """The laptop's virtual environments, as it spells them."""
        return laptop_environments(self.folder, self.texts, (n.path for n in self.layout.named))

    @property
    def names_architecture(self) -> bool:
        return any(map(_ARCHITECTURE.search, self.texts))

    @property
    def is_portable(self) -> bool:
        """Its jobs may run on any architecture, and not only the one that HTCondor presumes."""
        return not (self.folder.has_machine_code or self.names_architecture)

    @property
    def programs(self) -> set[str]:
        """Those that HTCondor may have to find in an environment."""
        texts = self.descriptions.values()
        named = {posixpath.basename(n.path) for n in self.layout.named if "/bin/" in n.path}
        return {"python", *named, *(name for text in texts for name in bare_programs(text))}

    def define(self, macros: Mapping[str, str]) -> None:
        """Give every node of a DAG these macros, over its own. DAGMan has no flag for that."""
        escaped = (re.sub(r'["\\]', r"\\\g<0>", as_macro(value)) for value in macros.values())
        pairs = " ".join(f'{name}="{value}"' for name, value in zip(macros, escaped, strict=True))
        dags = {self.job.name, *(node.path for node in self.job.nodes if node.is_dag)}
        for name in dags & self.folder.inputs.keys() if macros else ():
            self.folder.rewrite(name, f"{self.folder.text(name)}\nVARS ALL_NODES APPEND {pairs}\n")
        self.job.reread(self.job.arguments)

    def complete(self, on_node: Collection[str]) -> None:
        """`on_node` has those of the layout's doubtful paths that the submit node has."""
        self.layout.take_absolute(on_node)
        self._check()

    def relocate(
        self, folder_on_node: str, prefixes: Sequence[tuple[str, Collection[str]]]
    ) -> None:
        """`prefixes` has each environment's folder on the pool, and its programs."""
        folder, descriptions, scripts = self.folder, self.descriptions, self.scripts
        folder.on_node = folder_on_node
        relocation = Relocation(self.layout, [*descriptions.values(), *self.arguments])
        relocation.replace_with("/usr/bin/python3", self.layout.interpreters)
        for prefix, programs in prefixes:
            if "python" in programs:
                relocation.replace_with(prefix, self.environments)
            else:
                paths = [(f"{e}/bin/{p}", p) for e in self.environments for p in programs]
                for path, program in paths:
                    relocation.replace_with(f"{prefix}/bin/{program}", [path])
            relocation.find_in(f"{prefix}/bin", programs)
        new = {name: relocation.of(text) for name, text in scripts.items()}
        new |= {name: relocation.of_description(text) for name, text in descriptions.items()}
        old = scripts | descriptions
        changed = {name: text for name, text in new.items() if text != old[name]}
        for name, text in changed.items():
            if folder.inputs[name].size > MOST_TEXT_BYTES:
                message = f"it has over {MOST_TEXT_BYTES >> 20} MiB, and paths of this computer"
                raise InputError([Problem(self.job.place(name), message, "Write relative paths.")])
            folder.rewrite(name, text)
        arguments = list(map(relocation.of, self.arguments))
        self.is_relocated = bool(changed) or arguments != self.arguments
        self.job.reread(arguments)

    @property
    def descriptions(self) -> dict[str, str]:
        """The files that HTCondor reads."""
        folder, moved = self.folder, self.layout.moved
        names = (moved.get(path) or folder.name_of(path) for path in self.layout.texts)
        own = (folder.target_of(n) if folder.is_link(n) else n for n in (self.job.name, *names))
        return {name: folder.text(name) for name in own if name in folder.inputs}

    def _check(self) -> None:
        if problems := list(checks.before_upload(self.job)):
            raise InputError(problems)


def _root(root: Path | None, folder: Path) -> Path | None:
    if root and not (root.is_dir() and folder.is_relative_to(root.resolve())):
        message = "the current folder is not in it" if root.is_dir() else "it is not a folder"
        fix = "Name the project's top folder, and start from a folder in it."
        raise InputError([Problem(Place(f"--root {root}"), message, fix)])
    return root and root.resolve()
