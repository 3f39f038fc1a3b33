"""Giving a run its environment: the one that the pool has for its declaration, or a new one."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.doctor.offers import Offers
from kiso_htcondor.model.experiment import Pool
from kiso_htcondor.on_node.environments import SPARE_BYTES
from kiso_htcondor.on_node.errors import RefusedError, UnpreparedError
from kiso_htcondor.on_node.files import digest_of
from kiso_htcondor.on_node.installed import ENVIRONMENTS
from kiso_htcondor.on_node.run_folders import top_folder
from kiso_htcondor.pool import LivePool
from kiso_htcondor.runs.environment.declaration import Declaration
from kiso_htcondor.runs.environment.packages import MACHINES, OLDEST_GLIBC, Resolution, Systems
from kiso_htcondor.runs.project.project import Project
from kiso_htcondor.runs.project.relocation import bare_programs
from kiso_htcondor.runs.project.scan import read_folder
from kiso_htcondor.runs.store.run import StoredRun
from kiso_htcondor.runs.transfer import in_words

if TYPE_CHECKING:  # a run that the pool has an environment for needs none of what it imports
    from kiso_htcondor.runs.environment.delivery import Delivery

Built = dict[str, Any]  # as `environment_store` has it

_MAKE_ROOM = "Free some space there, as with `kiso-htcondor runs --prune`, or ask for less."


@dataclass(frozen=True)
class Environment:
    """The packages from indexes and channels, and then any that are edited on the laptop."""

    layers: Sequence[Built]
    declaration: Declaration
    systems: Sequence[str]
    is_portable: bool

    @property
    def prefixes(self) -> list[tuple[str, list[str]]]:
        return [(f"{ENVIRONMENTS}/{each['id']}", each["programs"]) for each in self.layers]

    def described(self) -> dict[str, Any]:
        """As a submission keeps it, and `run.json` shows it."""
        main = self.layers[0]
        return {
            "ids": [each["id"] for each in self.layers],
            "declared_in": self.declaration.path.name,
            "python": main["python"],
            "systems": list(self.systems),
            "portable": self.is_portable,
            "packages": [package for each in self.layers for package in each["packages"]],
        }


def systems_for(project: Project, offers: Offers, own: Mapping[str, str]) -> Systems:
    """`own` tells of the submit node. Other pools count with the architectures that ours has."""
    names = {own["system"], *offers.home.systems}
    # A compiled program would fail on another architecture, where HTCondor would not have sent it.
    is_bound = project.folder.has_machine_code and not project.names_architecture
    kinds = {name.partition("/")[0] for name in ([own["system"]] if is_bound else names)}
    names.update(name for target in offers.targets for name in target.systems)
    names = {name for name in names if name.partition("/")[0] in kinds & MACHINES.keys()}
    cuda = offers.home.cuda and f"{offers.home.cuda // 1000}.{offers.home.cuda % 1000 // 10}"
    if len({name.partition("/")[2] for name in names}) == 1:
        return Systems(sorted(names), own["python"], own["glibc"], cuda or None)
    return Systems(sorted(names), None, OLDEST_GLIBC, cuda or None)


class Preparation:
    def __init__(
        self, run: StoredRun, project: Project, declaration: Declaration, progress: Progress
    ) -> None:
        self._run, self._project, self._declaration = run, project, declaration
        self._top, self._progress = top_folder(run.record.folder), progress
        self._found = self._find(declaration.digest)

    def systems(self, offers: Offers) -> Systems:
        return systems_for(self._project, offers, self._found)

    def existing(self, systems: Systems, earlier: Sequence[str] = ()) -> Built | None:
        """`earlier` has the ids that the run had, which it keeps whatever nodes have come since."""
        folder = self._declaration.path.parent
        built = [
            each
            for each in self._found["built"]
            if each["watched"] == _hashes(folder, each["watched"])
        ]
        kept = (each for each in built if each["id"] in earlier)
        fitting = (each for each in built if set(systems.names) <= set(each["systems"]))
        return next(kept, None) or next(fitting, None)

    def resolve(self, systems: Systems) -> Delivery:
        """Return the delivery of its packages, having said their size."""
        from kiso_htcondor.runs.environment.indexes import Indexes
        from kiso_htcondor.runs.environment.resolve import resolve

        shown = os.path.relpath(self._declaration.path)
        self._progress.note(f"resolving {shown} for {', '.join(systems.names)}")
        resolution = resolve(self._declaration, Indexes(self._declaration), systems, self._progress)
        return self._delivery(resolution, "the environment")

    def prepare(
        self, systems: Systems, earlier: Sequence[str], live: LivePool, pool: Pool
    ) -> Environment:
        with self._placed():
            main = self.existing(systems, earlier)
            if main:
                count, shown = len(main["packages"]), os.path.relpath(self._declaration.path)
                self._progress.note(f"the pool has the {count} package(s) of {shown} already")
            else:
                delivery = self.resolve(systems)
                folder = self._declaration.path.parent
                local = [os.path.relpath(each, folder) for each in delivery.resolution.local]
                about = {"machines": systems.machines, "systems": systems.names, "local": local}
                watched = _hashes(folder, self._declaration.local_files(local))
                main = delivery.deliver(
                    {**about, "declaration": self._declaration.digest, "watched": watched}
                )
                self._check_room(main, live, pool)
                self._keep(main)
            self._install_here(layers := [main, *self._layer(main)])
        names = [name for name in systems.names if name in main["systems"]]
        return Environment(layers, self._declaration, names, self._project.is_portable)

    def _layer(self, main: Built) -> Iterator[Built]:
        declaration, own = self._declaration, self._project.folder
        paths = {(declaration.path.parent / each).resolve() for each in main["local"]}
        paths.update(filter(None, [declaration.package]))
        if not (paths and main["python"]):
            return
        from kiso_htcondor.runs.environment.local_packages import build_layer, fingerprint

        folders = [
            own if path == own.path else read_folder(Path(path), ()) for path in sorted(paths)
        ]
        digest = f"{fingerprint(folders)}{main['id']}"
        if built := self._find(digest)["built"]:
            yield built[0]
            return
        self._progress.note(
            f"building the package(s) in {', '.join(map(os.path.relpath, sorted(paths)))}"
        )
        layer = build_layer(declaration, folders, main["python"], main["machines"])
        about = {"machines": main["machines"], "declaration": digest}
        yield self._keep(self._delivery(layer, "the project's own code").deliver(about))

    def _keep(self, built: Built) -> Built:
        self._run.call("environment_store", "keep_built", top=self._top, about=built)
        return built

    def _delivery(self, resolution: Resolution, what: str) -> Delivery:
        from kiso_htcondor.runs.environment.delivery import Delivery
        from kiso_htcondor.runs.environment.indexes import Indexes

        delivery = Delivery(self._run, resolution, Indexes(self._declaration), self._progress)
        self._progress.note(
            f"{what} has {len(resolution.packages)} package(s), {in_words(delivery.size)}, "
            f"of which the pool lacks {in_words(delivery.size_to_fetch)}"
        )
        return delivery

    def _find(self, digest: str) -> Any:
        asked = {"top": self._top, "record": self._run.records, "declaration": digest}
        return self._run.call("environment_store", "main", **asked)

    def _install_here(self, layers: Sequence[Built]) -> None:
        """A job's launcher does this for itself, but DAGMan and condor_submit have none."""
        project, programs = self._project, {name for each in layers for name in each["programs"]}
        bare = {name for text in project.descriptions.values() for name in bare_programs(text)}
        if project.job.is_dag or project.environments or bare & programs:
            for each in (each for each in layers if not each.get("is_here")):
                self._run.call(
                    "environment_store", "install", top=self._top, environment=each["id"]
                )

    def _check_room(self, built: Built, live: LivePool, pool: Pool) -> None:
        """One that does not answer is passed over: no job starts there without its packages."""
        away = live.power(pool).read().is_away if pool.scaled else lambda _: False
        nodes = [m for m in pool.members if (m.executes or m == self._run.member) and not away(m)]
        asked = {"ids": [built["id"]]}
        for member, room in live.on_each(nodes, lambda m: live.host(m).call("installed", asked)):
            if (
                not isinstance(room, StepError)
                and room["lacking"]
                and built["bytes"] + SPARE_BYTES > room["free"]
            ):
                cause = (
                    f"the disk of {member.name} is too full for these packages: they take "
                    f"{in_words(built['bytes'])}, and {in_words(room['free'])} are free"
                )
                raise self._declaration.refusal(cause, _MAKE_ROOM, _largest(built))

    @contextlib.contextmanager
    def _placed(self) -> Iterator[None]:
        try:
            yield
        except RefusedError as error:
            cause = f"its packages cannot be installed: {error}"
            raise self._declaration.refusal(cause, "Ask for another version.") from error
        except UnpreparedError as error:
            raise StepError(
                "it runs no installer of environments",
                "Run `kiso-htcondor up`. If you set DAEMON_LIST, add KISO_INSTALLER to it.",
                code="not_set_up",
            ) from error
        except StepError as error:
            if error.code != "disk_full":
                raise
            cause = f"{self._run.member.name}: {error.cause} {error.evidence}".strip()
            raise self._declaration.refusal(cause, _MAKE_ROOM) from error


def _hashes(folder: Path, names: Iterable[str]) -> dict[str, str]:
    return {name: digest_of(folder / name) for name in names if (folder / name).is_file()}


def _largest(built: Built) -> str:
    return str(max(built["packages"], key=lambda package: package["size"])["name"])
