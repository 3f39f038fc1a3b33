"""Steps that take something back: a change, a start or a token."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kiso_htcondor.base.state import format_record
from kiso_htcondor.model import node_files
from kiso_htcondor.model.records import PoolRecord
from kiso_htcondor.model.steps import Step, Steps
from kiso_htcondor.observe import Observation
from kiso_htcondor.plan import unmanaged_files
from kiso_htcondor.plan.collector_acl import barred_files
from kiso_htcondor.plan.config import REVOKED_FILE, ROSTER_FILES, revoked_file, without_roster
from kiso_htcondor.plan.credentials import Credentials
from kiso_htcondor.plan.digests import text_digest
from kiso_htcondor.plan.disruption import Action
from kiso_htcondor.plan.node import configure_variables, firewall_variables, service_steps
from kiso_htcondor.plan.wanted import NodePlan, Policy


def can_roll_back(plan: NodePlan, before: Observation) -> bool:
    """Tell whether the run changed a working configuration, and its token still counts."""
    return (
        "master" in before.daemons
        and before.node_record is not None
        and before.node_record.token_id == plan.token_id
        and not unmanaged_files.hand_edits(before, plan.config)
        and before.node_record.domain == plan.domain
        and without_roster(before.config) != without_roster(plan.config)
    )


def roll_back(plan: NodePlan, before: Observation, policy: Policy) -> Steps:
    config = {**before.config, **{n: text for n, text in plan.config.items() if n in ROSTER_FILES}}
    steps = service_steps(before, plan.action, policy)
    steps[Step.CONFIGURE] = _as_observed(before, config, plan.action)
    if Step.FIREWALL in plan.steps and before.node_record:
        steps[Step.FIREWALL] = firewall_variables(before.node_record.ports, before.shortcuts)
    if Step.FENCE in plan.steps and before.node_record:
        old_port = before.node_record.endpoint.port
        steps[Step.FENCE] = {**plan.steps[Step.FENCE], "htcondor_fence_port": old_port}
    return steps


def restart(seen: Observation, policy: Policy) -> Steps:
    """Change no file. The configure step only takes the drain's marker away."""
    variables = _as_observed(seen, seen.config, Action.RESTART)
    return {Step.CONFIGURE: variables, **service_steps(seen, Action.RESTART, policy)}


def revoke(manager: Observation, record: PoolRecord, token_id: str) -> Steps:
    """Give the manager this record, with one more token void, and change nothing else."""
    record = replace(record, revoked=sorted({token_id, *record.revoked}))
    config = {**manager.config, REVOKED_FILE: revoked_file(record.revoked)}
    config |= barred_files(record) if manager.has_queue else {}
    variables = _as_observed(manager, config, Action.RESTART_COLLECTOR)
    variables["htcondor_configure_records"][node_files.POOL_RECORD] = format_record(record)
    return {Step.CONFIGURE: variables, **service_steps(manager, Action.RESTART_COLLECTOR, Policy())}


def hide_queue(seen: Observation, record: PoolRecord) -> Steps:
    """Have a submit node refuse the revoked nodes."""
    return reconfigure(seen, barred_files(record))


def reconfigure(seen: Observation, files: Mapping[str, str]) -> Steps:
    """Write these files of ours, tell any daemons, and change nothing else."""
    steps = {Step.CONFIGURE: _as_observed(seen, {**seen.config, **files}, Action.RECONFIG)}
    return steps | service_steps(seen, Action.RECONFIG, Policy()) if seen.daemons else steps


def _as_observed(seen: Observation, config: Mapping[str, str], action: Action) -> dict[str, Any]:
    records = {}
    if seen.node_record:
        digests = {name: text_digest(text) for name, text in config.items()}
        records[node_files.NODE_RECORD] = format_record(replace(seen.node_record, config=digests))
    secrets = Credentials(seen.token, seen.user_token or "", seen.signing_key, seen.own_keys)
    return configure_variables(config, secrets, records, action)
