"""What the nodes store about themselves and their pool. `state` reads and writes these."""

from __future__ import annotations

from dataclasses import dataclass, field

from kiso_htcondor.model.experiment import Member, Pool
from kiso_htcondor.model.login import EdgeLogin, SshLogin, host_and_port
from kiso_htcondor.model.node_files import LONE_DOMAIN

DISTRO = "distro"


@dataclass(frozen=True)
class Endpoint:
    machine: str  # its name in `condor_status`
    zone: str
    address: str
    port: int
    public_address: str | None = None
    behind_nat: bool = False  # the public address is a router's, not the node's own
    uses_ccb: bool = False  # a node that must call it can only ask it to call back
    accepts_calls: bool = True

    def address_from(self, zone: str) -> str | None:
        return self.address if zone == self.zone else self.public_address


@dataclass(frozen=True)
class LinkRecord:
    """A pool that a submit node flocks to."""

    name: str
    address: str  # of its manager, as this node dials it
    port: int
    token: str  # the digest of the line in the node's token file
    shortcut: str | None = None  # the manager's public address, if its router hides it from here

    @property
    def collector(self) -> str:
        return host_and_port(self.address, self.port)


@dataclass(frozen=True)
class NodeRecord:
    id: str
    manager: str  # its node id
    kinds: list[str]
    endpoint: Endpoint
    token_id: str
    ports: list[int]
    cpus: int  # more of them need more job accounts
    config: dict[str, str]  # the digests of our files, by name
    ran_before: bool  # HTCondor was running here before the first `up`
    prior_uid_domain: str
    public_interface: bool
    links: list[LinkRecord] = field(default_factory=list)
    domain: str = LONE_DOMAIN


@dataclass(frozen=True)
class MemberRecord:
    name: str
    site: str
    testbed: str
    address: str | None
    kinds: list[str]
    machine: str
    token_id: str
    login: SshLogin | EdgeLogin | None

    @classmethod
    def of(cls, member: Member, machine: str, token_id: str) -> MemberRecord:
        node, kinds = member.node, member.kind_names
        return cls(
            node.name, node.site, node.testbed, node.address, kinds, machine, token_id, node.login
        )


@dataclass(frozen=True)
class PackageRecord:
    """Where a node's HTCondor comes from, which later runs must stay in step with."""

    source: str | None  # DISTRO or a URL; None for an HTCondor that was there before us
    channel: str
    platform: str
    open_build: str | None = None  # of a node that may sleep, if it has a known way in

    @property
    def from_repository(self) -> bool:
        return self.source not in (None, DISTRO)


@dataclass(frozen=True)
class GuestRecord:
    purposes: list[str]  # of "execute", "submit" and "flock"
    token_id: str
    trust_domain: str  # that its token names
    expires: int  # seconds since 1970


@dataclass(frozen=True)
class PoolRecord:
    members: dict[str, MemberRecord]  # by node id
    revoked: list[str]  # token ids
    packages: dict[str, PackageRecord]  # by node id
    name: str | None = None
    docker_for_jobs: bool = False  # the default that was fixed when the pool was made
    domain: str = LONE_DOMAIN
    visitors: dict[str, str] = field(default_factory=dict)  # token ids, by the flocking node's id
    guests: dict[str, GuestRecord] = field(default_factory=dict)  # by name; the revoked too
    barred: dict[str, str] = field(default_factory=dict)  # see `revoked_nodes`

    @property
    def revoked_nodes(self) -> dict[str, str]:
        """The nodes that stay out until `revoke --undo`: HTCondor's names, by node id.

        A member whose token is void is one of them, whether or not it is `barred`.
        """
        void = set(self.revoked)
        members = self.members.items()
        return {i: own.machine for i, own in members if own.token_id in void} | self.barred

    @property
    def valid_guests(self) -> dict[str, GuestRecord]:
        return {n: guest for n, guest in self.guests.items() if guest.token_id not in self.revoked}

    def machines(self, pool: Pool) -> dict[str, str]:
        """HTCondor's names for those of the pool's members that are on record, by our names."""
        known = self.members
        return {m.name: known[m.node.id].machine for m in pool.members if m.node.id in known}


@dataclass(frozen=True)
class ProofRecord:
    proven: dict[str, str]  # the state in which each node last passed a job, by node id


@dataclass(frozen=True)
class Power:
    """A node that may sleep. Its state is written before the deed, and times are the manager's.

    asleep -> starting -> awake -> stopping -> asleep. One that fails to start or to join is
    `faulty` until it can be stopped. HTCondor no longer runs on one that is `stopping`.
    """

    state: str
    since: float
    settings: str | None = None  # the digest of its settings when its slots' ads were stored
    idle_since: float | None = None
    job_starts: int | None = None  # its count at that time, which shows jobs between two looks
    missing_since: float | None = None
    failures: int = 0
    stop_failures: int = 0
    retry_at: float = 0
    cause: str = ""  # of the last failure
    fix: str = ""
    evidence: str = ""
    gateway: bool = False  # logins were seen to pass through it, so it never sleeps


@dataclass(frozen=True)
class PowerRecord:
    nodes: dict[str, Power] = field(default_factory=dict)  # by node id
    file: str = ""  # the digest of what `up` has applied; empty while it applies another


@dataclass(frozen=True)
class StandIn:
    """An account that holds a submitter's ids on an execute node."""

    name: str
    uid: int
    gid: int


@dataclass(frozen=True)
class SharedFolders:
    """What the role htcondor_shared_dirs is asked for."""

    folders: list[str] = field(default_factory=list)
    exports: dict[str, list[str]] = field(default_factory=dict)  # folders, to clients' addresses
    server: str = ""
    mounts: list[str] = field(default_factory=list)
    accounts: list[StandIn] = field(default_factory=list)


@dataclass(frozen=True)
class SharedRecord(SharedFolders):
    finished: bool = False


@dataclass(frozen=True)
class DockerRecord:
    added_users: list[str]  # to the group docker, by the role htcondor_docker_for_jobs
