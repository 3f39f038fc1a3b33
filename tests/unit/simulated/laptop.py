"""The user's side of a simulated world: the experiment file, and the real commands."""

import contextlib
import copy
import json
from dataclasses import dataclass, field, fields

from kiso_htcondor.base.progress import Progress
from kiso_htcondor.base.state import state_folder
from kiso_htcondor.commands.down import down
from kiso_htcondor.commands.plan import preview_up
from kiso_htcondor.commands.status import watch_status
from kiso_htcondor.commands.up import up
from kiso_htcondor.inventory.existing import narrowed
from kiso_htcondor.inventory.identities import as_remembered
from kiso_htcondor.load import load
from kiso_htcondor.model import node_files
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.reconcile.pools import reconcile
from kiso_htcondor.reconcile.session import open_session
from kiso_htcondor.sites.sites import Sites
from tests.unit.simulated.fake_provider import FakeSites
from tests.unit.simulated.machine import Machine
from tests.unit.simulated.world import World

MANAGER, SUBMIT, EXECUTE, PERSONAL = "central-manager", "submit", "execute", "personal"
M, S, E1, E2, NEW = (f"10.0.0.{number}" for number in range(1, 6))


class Transcript(Progress):
    def __init__(self):
        super().__init__()
        self.lines = []

    def _write(self, line):
        self.lines.append(line)


@dataclass
class Desk:
    """All that a test may change, so that a copy of it is a saved game."""

    world: World = field(default_factory=World)
    kinds: dict[str, list[str]] = field(  # by address
        default_factory=lambda: {M: [MANAGER], S: [SUBMIT], E1: [EXECUTE], E2: [EXECUTE]}
    )
    config: dict[str, dict] = field(default_factory=lambda: {MANAGER: {}, SUBMIT: {}, EXECUTE: {}})
    version: str = "24.0"
    offered: tuple[str, ...] = ("24.0.13", "25.0.13")  # by the vendor
    autoscale: dict | None = None  # of the execute entry
    others: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # `kinds`, by pool name


class Laptop:
    def __init__(self, folder, *, disposable):
        self.path, self.disposable = folder / "experiment.yml", disposable
        self.progress, self._loaded = Transcript(), {}
        self.restore((Desk(), None))

    def save(self):
        names = self._names_file.read_bytes() if self._names_file.exists() else None
        desk = Desk(**{each.name: getattr(self, each.name) for each in fields(Desk)})
        return copy.deepcopy(desk), names

    def restore(self, saved):
        desk, names = saved
        vars(self).update(vars(copy.deepcopy(desk)))
        self._names_file.unlink(missing_ok=True)
        if names:
            self._names_file.write_bytes(names)

    @contextlib.contextmanager
    def using_file(self, name):
        before = self.path, self._loaded
        self.path, self._loaded = self.path.with_name(name), {}
        yield
        self.path, self._loaded = before

    def up(self, pool=None, **policy):
        return up(*self.begin(pool), self.progress, policy=Policy(**policy))

    def up_only(self, *names):
        experiment, sites = self.begin()
        with open_session(experiment, sites, self.progress) as session:
            experiment = as_remembered(experiment, sites.create(self.progress), sites)
            return reconcile(session, experiment, sites, Policy(), only=names)

    def down(self, pool=None, *, force=False):
        return down(*self.begin(pool), self.progress, force=force)

    def preview(self, pool=None):
        return preview_up(*self.begin(pool), self.progress)

    def status(self):
        with contextlib.closing(watch_status(*self.begin())) as reports:
            return next(reports)

    def __getitem__(self, address):
        return self.world.machines[address]

    @property
    def manager(self):
        return next(address for address, kinds in self.kinds.items() if MANAGER in kinds)

    def recorded(self, manager=None):
        """Return the addresses in a manager's record."""
        machine = self.world.machines.get(manager or self.manager)
        text = machine and machine.state(node_files.POOL_RECORD)
        return {m["address"] for m in json.loads(text)["members"].values()} if text else set()

    def steps(self):
        """Return the roles' steps that the last command began, by address."""
        steps = {}
        for address, what in self.world.trace:
            if what.isupper():
                steps.setdefault(address, []).append(what)
        return steps

    @property
    def _names_file(self):
        return state_folder(self.path) / "names.json"

    def begin(self, pool=None):
        self.world.sleep(300)
        self.world.trace.clear()
        self.progress.lines.clear()
        experiment = narrowed(self._experiment(), pool, local=False)
        if self.disposable:
            return experiment, FakeSites(experiment, self.world)
        for address in (node.address for node in experiment.nodes):
            self.world.machines.setdefault(address, Machine(address))
        return experiment, Sites(experiment)

    def _experiment(self):
        machines = [{"labels": kinds, "address": a} for a, kinds in self.kinds.items()]
        entries = [{"kind": k, "labels": [k], "config": own} for k, own in self.config.items()]
        entries[0]["version"] = self.version
        site = {"kind": "ssh", "name": "lab", "resources": {"machines": machines}}
        site |= {"start": "on", "stop": "off"}
        if self.autoscale is not None:
            entries[-1]["autoscale"] = self.autoscale
        for pool, kinds in self.others.items():
            for address, own in kinds.items():
                machines.append({"labels": [f"{pool}-{kind}" for kind in own], "address": address})
            for kind in dict.fromkeys(kind for own in kinds.values() for kind in own):
                entries.append(
                    {"kind": kind, "labels": [f"{pool}-{kind}"], "version": self.version}
                )
                entries[-1] |= {} if kind == PERSONAL else {"pool": pool}
        text = json.dumps({"sites": [site], "deployment": {"htcondor": entries}}, indent=1)
        if text not in self._loaded:
            self.path.write_text(text)
            self._loaded[text] = load(self.path)
        return self._loaded[text]
