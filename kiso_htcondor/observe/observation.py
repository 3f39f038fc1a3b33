"""What one node has."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from kiso_htcondor.model.experiment import Kind
from kiso_htcondor.model.records import (
    LinkRecord,
    MemberRecord,
    NodeRecord,
    PoolRecord,
    ProofRecord,
)
from kiso_htcondor.observe.packages import PackageFacts
from kiso_htcondor.observe.safeguards import Safeguards
from kiso_htcondor.observe.workloads import WorkloadFacts


@dataclass(frozen=True)
class User:
    """An account that people log in to."""

    name: str
    uid: int
    token: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Shortcut:
    """The node's own calls to a public address go straight to the private one behind it."""

    public: str
    port: int
    private: str


@dataclass(frozen=True)
class Observation:
    hostname: str
    machine_id: str
    addresses: tuple[str, ...]
    packages: PackageFacts
    workloads: WorkloadFacts = field(default_factory=WorkloadFacts)
    name_resolves: bool = True
    name_is_ours: bool = False  # we listed it in /etc/hosts
    boot_id: str = ""  # tells clones of one image apart
    ssh_address: str | None = None  # the node's own end of our connection
    ssh_client: str | None = None  # the other end, which is the last jump host if there is one
    cpus: int = 1
    container: bool = False
    cpu_limit: int | None = None
    memory_limit_mb: int | None = None
    users: tuple[User, ...] = ()
    programs: Mapping[str, str] = field(default_factory=dict)  # container runtimes, to paths
    # The TCP ports that every firewall lets in, or None where nothing filters.
    open_ports: frozenset[int] | None = None
    shortcuts: frozenset[Shortcut] = frozenset()
    safeguards: Safeguards = field(default_factory=Safeguards)

    config: Mapping[str, str] = field(default_factory=dict)  # our files, by name
    other_config: Mapping[str, str] = field(default_factory=dict)  # config.d, by path
    config_rejected: bool = False  # by HTCondor's parser, in any file
    ours_is_read: bool = False  # the hook in config.d leads to our files
    uid_domain: str = ""
    legacy_slots: Mapping[str, str] = field(default_factory=dict)  # see `model.migrations`
    signing_key: bytes | None = field(default=None, repr=False)
    own_keys: Mapping[str, bytes] = field(default_factory=dict, repr=False)  # by name
    token: str | None = field(default=None, repr=False)
    user_token: str | None = field(default=None, repr=False)  # the one that new accounts get
    other_secrets: tuple[str, ...] = ()  # paths of keys and tokens that are not ours
    needs_repair: bool = False  # wrong owners or modes
    missing_accounts: tuple[str, ...] = ()  # of slots or the health check, deleted since `up`

    node_record: NodeRecord | None = None
    pool_record: PoolRecord | None = None
    proof_record: ProofRecord | None = None
    has_power_record: bool = False
    scripts_run: frozenset[str] = frozenset()  # the digests of those of `software: shell`
    pending: str | None = None  # what an interrupted `up` still owes the daemons

    daemons: frozenset[str] = frozenset()  # running, such as "master" and "startd"
    starts_at_boot: bool = False
    daemon_addresses: tuple[str, ...] = ()  # as the startd and the schedd advertise them

    @property
    def members(self) -> Mapping[str, MemberRecord]:
        """Those of the pool that this node manages, or once did."""
        return self.pool_record.members if self.pool_record else {}

    @property
    def revoked_nodes(self) -> dict[str, str]:
        """Those of that pool which stay out, by node id."""
        return self.pool_record.revoked_nodes if self.pool_record else {}

    @property
    def links(self) -> list[LinkRecord]:
        return self.node_record.links if self.node_record else []

    @property
    def identity(self) -> tuple[object, ...]:
        """One machine has one identity, however the file spells its address."""
        return self.machine_id, self.boot_id, self.hostname, self.addresses

    @property
    def has_queue(self) -> bool:
        """A schedd takes jobs until it stops, though the record may have other kinds by then."""
        if self.node_record is None:
            return False
        kinds = self.node_record.kinds
        return (
            "schedd" in self.daemons or Kind.SUBMIT.value in kinds or Kind.PERSONAL.value in kinds
        )

    @property
    def installed(self) -> bool:
        return self.packages.condor_version is not None
