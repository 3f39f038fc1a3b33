"""What an experiment file asks for, as the stages pass it to one another."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from kiso_htcondor.base.codes import Code
from kiso_htcondor.base.errors import Finding, Place, Problem
from kiso_htcondor.model.login import Login, host_and_port
from kiso_htcondor.model.study import Study

DEFAULT_PORT = 9618

AnyPool = TypeVar("AnyPool", bound="Pool")


class Kind(Enum):
    PERSONAL = "personal"
    MANAGER = "central-manager"
    SUBMIT = "submit"
    EXECUTE = "execute"


@dataclass(frozen=True)
class Node:
    """One machine. `load` declares it, and a testbed adapter adds how to reach it."""

    name: str  # unique in the experiment; what users see
    id: str  # stays with the machine when others are added to the file or removed from it
    site: str  # unique name of its entry under `sites`
    testbed: str  # that entry's `kind`
    zone: str  # nodes of one zone reach each other on their private addresses
    labels: tuple[str, ...]
    place: Place
    # The machine's keys over its site's, with the site's `networks`. Adapters add their own.
    settings: Mapping[str, Any] = field(default_factory=dict, hash=False)
    address: str | None = None  # in its zone: an IP address, or a name from an `ssh` site
    public_address: str | None = None  # only where the file or Kiso already gives one
    login: Login | None = None

    def finding(self, cause: str, fix: str, evidence: str = "", *, code: Code) -> Finding:
        return Finding(cause, fix, evidence, self.name, self.address, code=code)


@dataclass(frozen=True)
class ConfigFile:
    name: str  # as messages name it
    text: str  # decoded, with LF line ends and the line numbers of the user's file


@dataclass(frozen=True)
class Setting:
    """One item of an entry's `config`."""

    name: str
    value: str
    place: Place


@dataclass(frozen=True)
class Statement:
    """An assignment in HTCondor's language, or a `use` or `include`, which is then the name."""

    name: str  # in upper case, as HTCondor ignores case
    value: str
    place: Place
    conditions: tuple[str, ...] = ()  # the `if` lines around it
    template: str = ""  # the one that makes it, as the `use` line names it

    @property
    def knob(self) -> str:
        """The name without a daemon's prefix, as in `STARTD.NETWORK_INTERFACE`."""
        return self.name.rpartition(".")[2]


@dataclass(frozen=True)
class DockerVolume:
    name: str
    host_path: str
    container_path: str
    read_only: bool


@dataclass(frozen=True)
class Script:
    """One item under `software.shell`."""

    labels: tuple[str, ...]
    executable: str
    text: str = field(repr=False)
    place: Place


@dataclass(frozen=True)
class Autoscale:
    entry: int  # its position in the file, since each entry has a `min` of its own
    least: int = 0
    idle_seconds: int = 300
    timeout_seconds: int = 600  # for a machine to start and answer, or to stop


@dataclass(frozen=True)
class ExternalPool:
    """A pool that someone else manages."""

    host: str
    port: int
    token_file: Path
    place: Place = field(compare=False)

    @property
    def address(self) -> str:
        return host_and_port(self.host, self.port)

    @property
    def name(self) -> str:
        return self.host if self.port == DEFAULT_PORT else self.address


def name_of(target: str | ExternalPool) -> str:
    return target if isinstance(target, str) else target.name


@dataclass(frozen=True)
class DeploymentEntry:
    """One item under `deployment.htcondor`. None means that the key is absent."""

    kind: Kind
    labels: tuple[str, ...]
    place: Place
    config_file: ConfigFile | None = None
    config: tuple[Setting, ...] = field(default=(), hash=False)
    statements: tuple[Statement, ...] = field(default=(), hash=False)  # of those two, in order
    version: str | None = None
    source: str | None = None
    pegasus: bool | None = None
    gpus: bool | None = None  # `auto` is True
    docker_volumes: tuple[DockerVolume, ...] = ()
    docker_for_jobs: bool | None = None
    shared_dirs: tuple[str, ...] | None = None
    autoscale: Autoscale | None = None
    pool: str | None = None
    flock_to: tuple[str | ExternalPool, ...] | None = None
    join: ExternalPool | None = None
    trust_visitors: bool | None = None
    allow_vulnerable: bool | None = None
    key_places: Mapping[str, Place] = field(default_factory=dict, hash=False)

    @property
    def external_pools(self) -> list[ExternalPool]:
        return [p for p in (self.join, *(self.flock_to or ())) if isinstance(p, ExternalPool)]


@dataclass(frozen=True)
class Options:
    """The keys that hold on one node, once its entries have overridden the pool's."""

    version: str | None = None
    source: str = "auto"
    pegasus: bool = False
    gpus: bool = True
    docker_volumes: tuple[DockerVolume, ...] = ()
    docker_for_jobs: bool | None = None  # None leaves it to the pool's default
    file_has_docker_and_pegasus: bool = False
    shared_dirs: tuple[str, ...] = ()
    autoscale: Autoscale | None = None
    flock_to: tuple[str | ExternalPool, ...] = ()  # only on a submit node
    join: ExternalPool | None = None
    software: frozenset[str] = frozenset()  # "docker" and "apptainer", from `software:`
    key_places: Mapping[str, Place] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Member:
    """A node that gets HTCondor."""

    node: Node
    kinds: tuple[Kind, ...]  # in the order of `Kind`
    entries: tuple[DeploymentEntry, ...]  # in file order
    options: Options = field(default_factory=Options)
    public_reason: str | None = None  # why it needs a public address, if it does
    keeper: bool = field(default=False, compare=False)  # of our record, in a pool that we join
    scripts: tuple[Script, ...] = field(default=(), compare=False)  # those that its labels select

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def kind_names(self) -> list[str]:
        return [kind.value for kind in self.kinds]

    @property
    def statements(self) -> list[Statement]:
        """The user's HTCondor configuration, in reading order."""
        return [statement for entry in self.entries for statement in entry.statements]

    @property
    def personal(self) -> bool:
        return Kind.PERSONAL in self.kinds

    @property
    def manages(self) -> bool:
        return self.personal or Kind.MANAGER in self.kinds

    @property
    def keeps_record(self) -> bool:
        """It has the pool's record and lock, and the collector is asked there."""
        return self.manages or self.keeper

    @property
    def submits(self) -> bool:
        return self.personal or Kind.SUBMIT in self.kinds

    @property
    def executes(self) -> bool:
        return self.personal or Kind.EXECUTE in self.kinds

    @property
    def may_sleep(self) -> bool:
        return self.options.autoscale is not None

    @property
    def external_pools(self) -> dict[ExternalPool, tuple[str, ...]]:
        """Others' pools that it enters, each with what its token there is for."""
        if self.options.join:
            return {self.options.join: tuple(self.kind_names)}
        return {p: ("flock",) for p in self.options.flock_to if isinstance(p, ExternalPool)}


@dataclass(frozen=True)
class Pool(ABC):
    """Our nodes in one pool, which is a `ManagedPool` or a `JoinedPool`."""

    head: Member  # it keeps the record and the lock, and the collector is asked there
    members: tuple[Member, ...]  # the head among them
    name: str = "pool"
    named: bool = False  # by the file's `pool` or `join`
    trusts_visitors: bool = False
    visitors: tuple[Node, ...] = ()  # the submit nodes of the file's pools that flock to it
    among_other_pools: bool = False  # the file has another distributed pool
    needs_own_domain: bool = False  # or a submit node could not tell its tokens apart
    network_tag: str = ""  # keeps our networks' names apart from those of strangers' pools

    @property
    @abstractmethod
    def manager_id(self) -> str:
        """How the records of its nodes name the manager."""

    @property
    def manager_name(self) -> str:
        """How users are told of the manager."""
        return self.managers[0].name if self.managers else self.manager_id

    @cached_property
    def managers(self) -> list[Member]:
        """Those of our nodes that run its collector: one, or none."""
        return [member for member in self.members if member.manages]

    @cached_property  # `flock_to` asks, once for each node
    def submitters(self) -> list[Member]:
        return [member for member in self.members if member.submits]

    @property
    def scaled(self) -> list[Member]:
        return [member for member in self.members if member.may_sleep]

    @property
    def distinct_members(self) -> list[Member]:
        """One member for each set of entries, since those that share one are configured alike."""
        return list({member.entries: member for member in self.members}.values())

    @cached_property
    def allows_vulnerable(self) -> bool:
        return any(e.allow_vulnerable for member in self.members for e in member.entries)

    @property
    def flock_to(self) -> list[str | ExternalPool]:
        """Where any of its submit nodes sends jobs."""
        return list(dict.fromkeys(t for m in self.submitters for t in m.options.flock_to))

    @property
    def is_linked(self) -> bool:
        """Jobs flock from it, or to it."""
        return bool(self.flock_to or self.visitors)

    def is_visited_by(self, member: Member) -> bool:
        return any(node.id == member.node.id for node in self.visitors)

    def gets_jobs_without(self, names: Collection[str]) -> bool:
        return bool(self.visitors) or any(m.name not in names for m in self.submitters)

    def runs_jobs_without(self, names: Collection[str]) -> bool:
        return bool(self.flock_to) or any(m.executes and m.name not in names for m in self.members)

    def with_members(self: AnyPool, members: Iterable[Member]) -> AnyPool:
        """The same nodes, described anew."""
        members = tuple(members)
        head = next(member for member in members if member.name == self.head.name)
        return replace(self, head=head, members=members)


@dataclass(frozen=True)
class ManagedPool(Pool):
    """A central manager with its nodes, or one personal node. The manager is its head."""

    has_submitting_guests: bool = False  # by its record, since the file does not know of guests

    @property
    def manager_id(self) -> str:
        return self.head.node.id


@dataclass(frozen=True)
class JoinedPool(Pool):
    """Our nodes in another's pool. Its head is any of the keepers of our record."""

    external: ExternalPool = field(kw_only=True)

    @property
    def manager_id(self) -> str:
        return self.external.address


@dataclass(frozen=True)
class Experiment:
    path: Path  # absolute
    name: str
    nodes: tuple[Node, ...]  # every machine, with or without HTCondor
    entries: tuple[DeploymentEntry, ...]
    pools: tuple[Pool, ...]  # all, or the one that is `chosen`
    has_pegasus_experiment: bool = False
    software: Mapping[str, tuple[str, ...]] = field(default_factory=dict, hash=False)  # to labels
    notices: tuple[Problem, ...] = ()  # accepted, but worth telling
    chosen: str | None = None  # by --pool
    other_pools: tuple[Pool, ...] = ()
    scripts: tuple[Script, ...] = ()
    other_software: tuple[str, ...] = ()  # the keys under `software` that only Kiso acts on
    studies: tuple[Study, ...] = ()

    @property
    def all_pools(self) -> tuple[Pool, ...]:
        return self.pools + self.other_pools

    @property
    def names_pools(self) -> bool:
        """Whether output must say which pool it speaks of."""
        return any(pool.named or pool.among_other_pools for pool in self.all_pools)

    @property
    def managed_pools(self) -> list[ManagedPool]:
        return [pool for pool in self.pools if isinstance(pool, ManagedPool)]

    @property
    def joined_pools(self) -> list[JoinedPool]:
        return [pool for pool in self.pools if isinstance(pool, JoinedPool)]

    @property
    def token_files(self) -> set[Path]:
        return {pool.token_file for entry in self.entries for pool in entry.external_pools}

    @property
    def members(self) -> list[Member]:
        return [member for pool in self.pools for member in pool.members]
