"""The steps that take one node from what it has to what is wanted."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from kiso_htcondor.base.state import format_record
from kiso_htcondor.condor.names import daemons
from kiso_htcondor.model import node_files
from kiso_htcondor.model.experiment import Member
from kiso_htcondor.model.migrations import lacks_legacy_slot
from kiso_htcondor.model.records import Endpoint, LinkRecord, NodeRecord, PoolRecord
from kiso_htcondor.model.steps import Step
from kiso_htcondor.observe import Observation, Shortcut
from kiso_htcondor.observe.safeguards import Fence
from kiso_htcondor.plan import unmanaged_files
from kiso_htcondor.plan.config import prior_uid_domain
from kiso_htcondor.plan.credentials import Credentials
from kiso_htcondor.plan.digests import text_digest
from kiso_htcondor.plan.disruption import Action, action_for_config
from kiso_htcondor.plan.packages import NodePackages
from kiso_htcondor.plan.scripts import called, due_scripts, script_steps
from kiso_htcondor.plan.sharing import NodeSharing
from kiso_htcondor.plan.wanted import Addon, NodePlan, Policy
from kiso_htcondor.sites.base import PublicAddress


@dataclass(frozen=True)
class Wanted:
    """One node's wanted state."""

    member: Member
    endpoint: Endpoint
    packages: NodePackages
    public: PublicAddress | None
    shortcuts: frozenset[Shortcut]
    fence: Fence | None
    sharing: NodeSharing
    addons: Sequence[Addon]
    config: Mapping[str, str]
    links: list[LinkRecord]
    domain: str
    manager_id: str  # or the address of another's manager
    manager_is_new: bool
    pool_record: PoolRecord | None  # only where it is kept
    token_id: str
    credentials: Credentials

    @property
    def ports(self) -> list[int]:
        return ([self.endpoint.port] if self.endpoint.accepts_calls else []) + self.sharing.ports


def plan_node(wanted: Wanted, seen: Observation, policy: Policy) -> NodePlan:
    steps: dict[Step, Mapping[str, Any]] = {}
    changes = list(wanted.packages.changes)
    if changes:
        steps[Step.INSTALL] = wanted.packages.variables
    for step, variables, summary in _network_changes(wanted, seen):
        steps[step] = variables
        changes.append(summary)
    if wanted.sharing.changes:
        steps[Step.SHARED_DIRS] = wanted.sharing.variables
        changes += wanted.sharing.changes

    file_changes = dict(_file_changes(wanted, seen))
    action = max([Action.NOTHING, *file_changes.values(), *_other_actions(wanted, seen)])
    # A drain leaves a marker, which only the configure role takes away.
    if file_changes or action is Action.RESTART:
        steps[Step.CONFIGURE] = _configure(wanted, seen, action)
        changes += file_changes
    for addon in wanted.addons:
        changes += [addon.change] if addon.change else []
        if addon.change or (addon.after_each_configure and Step.CONFIGURE in steps):
            steps.update(addon.steps)
    if change := _service_change(wanted.member, seen, action):
        steps.update(service_steps(seen, action, policy))
        changes.append(change)
    due = due_scripts(wanted.member, seen)
    steps.update(script_steps(due))
    changes += (f"run {called(script)}" for script in due)
    return NodePlan(
        member=wanted.member,
        endpoint=wanted.endpoint,
        config=wanted.config,
        token_id=wanted.token_id,
        action=action,
        changes=tuple(changes),
        steps=steps,
        upgrade=wanted.packages.replaces_condor,
        links=wanted.links,
        domain=wanted.domain,
    )


def service_steps(seen: Observation, action: Action, policy: Policy) -> dict[Step, dict[str, Any]]:
    if action is Action.RESTART:
        return {Step.START: {"htcondor_service_state": "restarted"}, **drain_step(seen, policy)}
    step = Step.RELOAD if action and seen.daemons else Step.START
    return {step: {"htcondor_service_state": "started"}}


def drain_step(seen: Observation, policy: Policy) -> dict[Step, dict[str, Any]]:
    """Only a startd holds jobs: those of a restarted schedd run on, and it reconnects."""
    if policy.force or "startd" not in seen.daemons:
        return {}
    variables = {
        "htcondor_service_state": "drained",
        "htcondor_service_drain_timeout": policy.drain_timeout,
    }
    return {Step.DRAIN: variables}


def firewall_variables(ports: list[int], shortcuts: frozenset[Shortcut]) -> dict[str, Any]:
    return {
        "htcondor_firewall_ports": ports,
        "htcondor_firewall_shortcuts": [asdict(shortcut) for shortcut in shortcuts],
    }


def fence_variables(fence: Fence) -> dict[str, Any]:
    return {"htcondor_fence_port": fence.port, "htcondor_fence_peers": fence.peers}


def configure_variables(
    config: Mapping[str, str], secrets: Credentials, records: Mapping[str, str], action: Action
) -> dict[str, Any]:
    return {
        "htcondor_configure_files": dict(config),
        "htcondor_configure_signing_key": base64.b64encode(secrets.signing_key or b"").decode(),
        "htcondor_configure_own_keys": {
            name: base64.b64encode(key).decode() for name, key in secrets.own_keys.items()
        },
        # Whoever holds the pool's key administers the other nodes.
        "htcondor_configure_short_names": bool(secrets.signing_key),
        "htcondor_configure_token": secrets.token or "",
        "htcondor_configure_user_token": secrets.user_token,
        "htcondor_configure_takes": action.word,
        "htcondor_configure_records": records,
    }


def _configure(wanted: Wanted, seen: Observation, action: Action) -> dict[str, Any]:
    records = {
        node_files.NODE_RECORD: format_record(_node_record(wanted, seen)),
        node_files.POOL_RECORD: format_record(wanted.pool_record) if wanted.pool_record else "",
    }
    return configure_variables(wanted.config, wanted.credentials, records, action) | {
        "htcondor_configure_set_aside": [
            *unmanaged_files.harmful_config(seen, wanted.config),
            *unmanaged_files.hand_edits(seen, wanted.config),
            *unmanaged_files.other_keys(seen),
        ],
        "htcondor_configure_discard": unmanaged_files.shared_secrets(seen),
    }


def _node_record(wanted: Wanted, seen: Observation) -> NodeRecord:
    old = seen.node_record
    has_card = bool(wanted.public and wanted.public.interface)
    return NodeRecord(
        id=wanted.member.node.id,
        manager=wanted.manager_id,
        kinds=wanted.member.kind_names,
        endpoint=wanted.endpoint,
        token_id=wanted.token_id,
        ports=wanted.ports,
        cpus=seen.cpus,
        config={name: text_digest(text) for name, text in wanted.config.items()},
        ran_before=old.ran_before if old else "master" in seen.daemons,
        prior_uid_domain=prior_uid_domain(seen, wanted.domain),
        public_interface=has_card or bool(old and old.public_interface),
        links=wanted.links,
        domain=wanted.domain,
    )


def _file_changes(wanted: Wanted, seen: Observation) -> Iterator[tuple[str, Action]]:
    """Yield each difference that the configure role mends, with what the daemons then need."""
    if not seen.node_record:
        yield "write the configuration", Action.RESTART
        return
    executes = wanted.member.executes
    if action := action_for_config(seen.config, wanted.config, executes=executes):
        yield "change the configuration", action
    if executes and lacks_legacy_slot(seen.legacy_slots):
        yield "add the slots that are missing", Action.RESTART
    if seen.config_rejected:
        yield "replace or set aside configuration that HTCondor rejects", Action.RECONFIG
    elif not seen.ours_is_read:
        yield f"restore {node_files.HOOK}", Action.RESTART
    for path in unmanaged_files.harmful_config(seen, wanted.config):
        unmanaged = {path: seen.other_config[path]}
        yield f"set {path} aside", action_for_config(unmanaged, {}, executes=executes)
    yield from _secret_changes(wanted, seen)
    yield from _repairs(seen)
    if (seen.node_record, seen.pool_record) != (_node_record(wanted, seen), wanted.pool_record):
        yield "update the pool's record", Action.NOTHING


def _repairs(seen: Observation) -> Iterator[tuple[str, Action]]:
    if seen.missing_accounts:
        yield f"make the job accounts again: {', '.join(seen.missing_accounts)}", Action.NOTHING
    if seen.needs_repair:
        yield "repair the owners and modes of HTCondor's files", Action.RESTART
    if closed := seen.safeguards.closed_paths:
        yield f"let every user read {', '.join(closed)}", Action.NOTHING


def _secret_changes(wanted: Wanted, seen: Observation) -> Iterator[tuple[str, Action]]:
    secrets = wanted.credentials
    if seen.signing_key != secrets.signing_key or unmanaged_files.other_keys(seen):
        yield "replace the signing keys", Action.RESTART_COLLECTOR
    if _others_tokens(seen.pool_record) - _others_tokens(wanted.pool_record):
        yield "revoke a visitor's token", Action.RESTART_COLLECTOR
    new_token = (seen.token, seen.own_keys) != (secrets.token, secrets.own_keys)
    if unmanaged_files.shared_secrets(seen) or (new_token and not wanted.member.manages):
        yield "replace the node's token", Action.RECONFIG
    elif new_token:
        yield "update the tokens for the other nodes", Action.NOTHING
    holders = {"new accounts": seen.user_token, **{user.name: user.token for user in seen.users}}
    if names := [name for name, token in holders.items() if token != secrets.user_token]:
        yield f"give a read token to {', '.join(names)}", Action.NOTHING


def _others_tokens(record: PoolRecord | None) -> set[str]:
    """The ids of the visitors' and the guests' tokens that count."""
    if record is None:
        return set()
    ids = {*record.visitors.values(), *(guest.token_id for guest in record.guests.values())}
    return ids.difference(record.revoked)


def _other_actions(wanted: Wanted, seen: Observation) -> Iterator[Action]:
    yield Action.owed(seen.pending)
    if wanted.packages.replaces_condor or not seen.installed:
        yield Action.RESTART
    # A fixed package mends nothing while the old daemons run.
    if seen.safeguards.programs_replaced:
        yield Action.RESTART
    # Daemons learn their call-back address at their start, and a new manager hands out new ones.
    uncallable = any("CCBID=" not in address for address in seen.daemon_addresses)
    if wanted.endpoint.uses_ccb and seen.daemons and (uncallable or wanted.manager_is_new):
        yield Action.RESTART


def _service_change(member: Member, seen: Observation, action: Action) -> str | None:
    if not seen.daemons:
        return "start HTCondor"
    if action is Action.RESTART:
        when = ", once its jobs have finished" if "startd" in seen.daemons else ""
        return f"restart HTCondor{when}"
    if action is Action.RESTART_COLLECTOR and member.manages:
        return "restart the collector"
    if action:
        return "reconfigure the daemons"
    if missing := [name for name in daemons(member) if name not in seen.daemons]:
        return f"start the {' and the '.join(missing)}"
    if seen.safeguards.needrestart_restarts:
        return "keep needrestart from restarting HTCondor"
    if seen.safeguards.jobs_may_swap:
        return "keep jobs from swapping"
    return None if seen.starts_at_boot else "start HTCondor at boot"


def _network_changes(
    wanted: Wanted, seen: Observation
) -> Iterator[tuple[Step, dict[str, Any], str]]:
    if not seen.name_resolves:
        name = seen.hostname
        yield Step.HOST_NAME, {"htcondor_host_name_name": name}, f"list {name} in /etc/hosts"
    if (public := wanted.public) and public.interface and public.address not in seen.addresses:
        variables = {
            "htcondor_public_interface_mac": public.interface.mac,
            "htcondor_public_interface_address": public.address,
            "htcondor_public_interface_prefix_length": public.interface.prefix_length,
            "htcondor_public_interface_gateway": public.interface.gateway,
        }
        address = wanted.endpoint.public_address
        yield Step.PUBLIC_INTERFACE, variables, f"set up the public address {address}"
    if change := _firewall_change(wanted, seen):
        yield Step.FIREWALL, firewall_variables(wanted.ports, wanted.shortcuts), change
    fence, found = wanted.fence, seen.safeguards
    if fence and (fence != found.fence or not found.fence_stands):
        change = f"admit only the pool's own nodes to port {fence.port}"
        yield Step.FENCE, fence_variables(fence), change
    elif found.fence and not fence:
        change = f"admit anyone to port {found.fence.port} again"
        yield Step.UNFENCE, {"htcondor_fence_state": "absent"}, change


def _firewall_change(wanted: Wanted, seen: Observation) -> str | None:
    if seen.shortcuts != wanted.shortcuts:
        return "set the shortcut to the manager's public address"
    if seen.open_ports is None:
        return None
    if closed := sorted(set(wanted.ports) - seen.open_ports):
        return f"open TCP {', '.join(map(str, closed))} in the firewall"
    opened = seen.node_record.ports if seen.node_record else []
    if unused := sorted(set(opened) - set(wanted.ports)):
        return f"close TCP {', '.join(map(str, unused))} in the firewall"
    return None
