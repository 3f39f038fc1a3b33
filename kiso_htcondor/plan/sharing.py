"""`shared_dirs` and `docker_volumes`: who exports, who mounts, and which jobs rely on it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from kiso_htcondor.base.errors import Finding
from kiso_htcondor.load.addresses import is_public
from kiso_htcondor.model.experiment import Member, Pool
from kiso_htcondor.model.records import Endpoint, SharedFolders
from kiso_htcondor.observe import Observation
from kiso_htcondor.observe.packages.probe import is_offline
from kiso_htcondor.observe.workloads import Account, WorkloadFacts
from kiso_htcondor.plan import submitters
from kiso_htcondor.plan.network import pool_address
from kiso_htcondor.plan.volumes import is_below, volume_settings

NFS_PORT = 2049
_HEADING = "# Folders that jobs share."

Seen = Mapping[str, Observation]


@dataclass(frozen=True)
class NodeSharing:
    settings: list[str] = field(default_factory=list)  # a paragraph of their own
    variables: Mapping[str, Any] = field(default_factory=dict)
    changes: tuple[str, ...] = ()
    ports: list[int] = field(default_factory=list)


@dataclass
class Sharing:
    nodes: dict[str, NodeSharing] = field(default_factory=dict)  # of all that were seen
    packages: dict[str, str] = field(default_factory=dict)  # the side of NFS that a node needs
    findings: list[Finding] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass
class Share:
    """One submit node's folders, with the execute nodes that want them."""

    exporter: Member
    clients: list[Member] = field(default_factory=list)
    refused: list[tuple[Member, Finding]] = field(default_factory=list)
    unseen: list[Member] = field(default_factory=list)
    revoked: list[Member] = field(default_factory=list)


@dataclass
class _Draft:
    wanted: SharedFolders = field(default_factory=SharedFolders)
    shared: list[str] = field(default_factory=list)
    settings: list[str] = field(default_factory=list)


def shares(pool: Pool, seen: Seen) -> Iterator[Share]:
    """Yield the share of each exporter that was seen."""
    sharers = [member for member in pool.members if member.options.shared_dirs]
    revoked = seen[pool.head.name].revoked_nodes if pool.head.name in seen else {}
    for exporter in (member for member in sharers if member.submits and member.name in seen):
        share = Share(exporter)
        for member in sharers:
            if member.submits or member.node.zone != exporter.node.zone:
                continue
            if member.node.id in revoked:
                share.revoked.append(member)
            elif member.name not in seen:
                share.unseen.append(member)
            elif finding := _refusal(exporter, seen, "export") or _refusal(member, seen, "mount"):
                share.refused.append((member, finding))
            else:
                share.clients.append(member)
        yield share


def outermost(member: Member) -> list[str]:
    folders = member.options.shared_dirs
    return [f for f in folders if not is_below(f, [other for other in folders if other != f])]


def plan_sharing(pool: Pool, seen: Seen, endpoints: Mapping[str, Endpoint]) -> Sharing:
    sharing = Sharing()
    drafts = {member.name: _Draft() for member in pool.members if member.name in seen}
    for share in shares(pool, seen):
        for client in share.clients:
            sharing.packages |= {share.exporter.name: "nfs-server", client.name: "nfs-client"}
        _draft_folders(share, seen, endpoints, drafts)
        if not share.exporter.personal:  # there every job runs in place, as its submitter
            sharing.warnings += _draft_jobs(share, seen, endpoints[share.exporter.name], drafts)
        if share.refused and is_offline(share.exporter):
            sharing.warnings.append("a rehearsal cannot mount `shared_dirs`; jobs transfer files")
        else:
            sharing.findings += dict.fromkeys(finding for _, finding in share.refused)

    unseen = [m for m in pool.members if m.submits and m.name not in seen]
    waiting = {member.node.zone for member in unseen if member.options.shared_dirs}
    for member in (member for member in pool.members if member.name in seen):
        if member.options.shared_dirs and member.node.zone in waiting:
            node = NodeSharing(_present_settings(seen[member.name]))
        else:
            node = _finish(member, drafts[member.name], seen[member.name].workloads)
        sharing.nodes[member.name] = node
    return sharing


def _refusal(member: Member, seen: Seen, verb: str) -> Finding | None:
    place = member.options.key_places.get("shared_dirs", member.node.place)
    otherwise = f"or give this node an entry with `shared_dirs: []` (see {place})."
    if seen[member.name].container:
        return member.node.finding(
            f"it is a container or has no systemd, so it cannot {verb} `shared_dirs` over NFS",
            f"Use a virtual or physical machine, {otherwise}",
            code="node_unsupported",
        )
    address = pool_address(member, seen[member.name])
    if address == member.node.public_address or is_public(address):
        return member.node.finding(
            f"it cannot {verb} `shared_dirs` through the public address {address}, "
            "because NFS is not encrypted and trusts addresses",
            f"Set `address` to one on a private network, {otherwise}",
            code="node_unsupported",
        )
    return None


def _draft_folders(
    share: Share, seen: Seen, endpoints: Mapping[str, Endpoint], drafts: Mapping[str, _Draft]
) -> None:
    exporter, own = share.exporter, drafts[share.exporter.name]
    exports: dict[str, set[str]] = {}
    folders = list(exporter.options.shared_dirs)
    for client in share.clients:
        draft = drafts[client.name]
        draft.shared = outermost(client)
        draft.wanted = SharedFolders(server=endpoints[exporter.name].address, mounts=draft.shared)
        for folder in draft.shared:
            exports.setdefault(folder, set()).add(endpoints[client.name].address)
        # The client's root is squashed, so its volumes in a shared folder are made here.
        paths = (volume.host_path for volume in client.options.docker_volumes)
        folders += [path for path in paths if is_below(path, draft.shared)]
    if share.unseen and (record := seen[exporter.name].workloads.record):
        # A node that does not answer SSH may still run jobs, so no address is dropped meanwhile.
        barred = {member.node.address for member in share.revoked}
        for folder, addresses in record.exports.items():
            if folder in exporter.options.shared_dirs and (kept := set(addresses) - barred):
                exports.setdefault(folder, set()).update(kept)
    own.shared = outermost(exporter)
    own.wanted = SharedFolders(folders, {f: sorted(to) for f, to in exports.items()})


def _draft_jobs(
    share: Share, seen: Seen, endpoint: Endpoint, drafts: Mapping[str, _Draft]
) -> list[str]:
    """Decide who runs as themselves, and return the warnings."""
    exporter, home = share.exporter, seen[share.exporter.name].workloads
    users = submitters.submitters(home)
    domain = f"FILESYSTEM_DOMAIN = shared.{endpoint.machine}"
    obstacles: dict[str, list[str]] = {}
    for client in share.clients:
        away, draft = seen[client.name].workloads, drafts[client.name]
        carried = []
        for user in users:
            if reason := submitters.obstacle(user, home, away):
                obstacles.setdefault(user.name, []).append(f"on {client.name} {reason}")
            else:
                carried.append(user)
        draft.wanted = replace(draft.wanted, accounts=submitters.stand_ins(carried, away))
        draft.settings += _run_as(carried, endpoint)
        draft.settings.append(f"STARTER.USERID_MAP = {submitters.id_map(carried, home, away)}")
        if set(draft.shared) == set(outermost(exporter)):
            draft.settings.append(domain)

    everywhere = [user for user in users if user.name not in obstacles]
    own = drafts[exporter.name].settings
    own += [domain, *_transfer_unless_shared(everywhere, outermost(exporter))]
    if exporter.executes:
        own += _run_as(users, endpoint)

    warnings = [
        f"jobs of {name} cannot write to `shared_dirs` as {name} everywhere, so they transfer "
        f"files: {'; '.join(reasons[:3])}. Give {name} ids on {exporter.name} that are free on "
        "the execute nodes (`usermod -u`, `groupmod -g`), then run `kiso-htcondor up` again."
        for name, reasons in obstacles.items()
    ]
    runners = [seen[m.name].workloads for m in (exporter, *share.clients) if m.executes]
    admins = {(a.name, a.uid) for facts in runners for a in facts.accounts if a.has_sudo}
    names = [u.name for u in users if u.has_sudo or (u.name, u.uid) in admins]
    if names and runners:
        warnings.append(
            f"with `shared_dirs`, jobs run as their submitter, and these have sudo: "
            f"{', '.join(names)}. Submit code that you do not trust from another account."
        )
    return warnings


def _is_one_of(attribute: str, users: Sequence[Account]) -> str:
    return f'stringListMember({attribute}, "{",".join(user.name for user in users)}")'


def _run_as(users: Sequence[Account], exporter: Endpoint) -> list[str]:
    """On another submit node the same name may be another person."""
    names = f'{{"{exporter.machine}", "$(UID_DOMAIN)@{exporter.machine}"}}'
    origin = f'member(split(TARGET.GlobalJobId, "#")[0], {names}) =?= true'
    return [
        f"STARTER_ALLOW_RUNAS_OWNER = {origin} && {_is_one_of('TARGET.Owner', users)} =?= true",
        "TRUST_UID_DOMAIN = true",  # or the domain would have to be part of the host's name
    ]


def _transfer_unless_shared(users: Sequence[Account], folders: Sequence[str]) -> list[str]:
    inside = " || ".join(
        f'substr(strcat(Iwd, "/"), 0, {len(folder.encode()) + 1}) =?= "{folder}/"'
        for folder in folders
    )
    shared = f"({inside}) && {_is_one_of('Owner', users)} && RunAsOwner =!= false"
    return [
        "# HTCondor takes a common domain to mean that every folder is shared, homes too.",
        "JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) KisoSharedDirs",
        "JOB_TRANSFORM_KisoSharedDirs @=end",
        f'  REQUIREMENTS ShouldTransferFiles =?= "IF_NEEDED" && ({shared}) =!= true',
        '  SET ShouldTransferFiles "YES"',
        "@end",
    ]


def _present_settings(seen: Observation) -> list[str]:
    """Without its exporter's accounts, a node cannot be planned, so it keeps what it has."""
    for text in seen.config.values():
        if _HEADING in text:
            return text[text.index(_HEADING) :].partition("\n\n")[0].splitlines()
    return []


def _finish(member: Member, draft: _Draft, facts: WorkloadFacts) -> NodeSharing:
    paths = [volume.host_path for volume in member.options.docker_volumes]
    local = [path for path in paths if not is_below(path, draft.wanted.mounts)]
    wanted = replace(draft.wanted, folders=sorted({*draft.wanted.folders, *local}))
    settings = [*draft.settings, *volume_settings(member, draft.shared)]
    return NodeSharing(
        settings=[_HEADING, *settings] if settings else [],
        variables={f"htcondor_shared_dirs_{name}": value for name, value in asdict(wanted).items()},
        changes=tuple(_changes(wanted, facts)),
        ports=[NFS_PORT] if wanted.exports else [],
    )


def _changes(wanted: SharedFolders, facts: WorkloadFacts) -> Iterator[str]:
    had = facts.record or SharedFolders()

    def listed(verb: str, folders: Collection[str], undo: str) -> str:
        return f"{verb} {', '.join(folders)}" if folders else undo

    if facts.record and not facts.record.finished:
        yield "finish setting up the shared folders"
    if had.folders != wanted.folders or facts.missing_folders:
        yield listed("provide the folders", wanted.folders, "stop providing folders")
    exports = {(folder, to) for folder, clients in wanted.exports.items() for to in clients}
    if had.exports != wanted.exports or not exports <= facts.exported:
        yield listed("export", wanted.exports, "stop exporting the shared folders")
    same_mounts = (had.server, had.mounts) == (wanted.server, wanted.mounts)
    if not (same_mounts and facts.mounted.issuperset(wanted.mounts)):
        yield listed("mount", wanted.mounts, "unmount the shared folders")
    names = {account.name for account in facts.accounts}
    if had.accounts != wanted.accounts or any(a.name not in names for a in wanted.accounts):
        yield "match the submitters' user ids"
