"""`invite`: open a pool to a guest, and write the guest's token."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.base.files import atomic_write
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.base.result import Result
from kiso_htcondor.condor.foreign_tokens import HEADING, SCOPES, moment
from kiso_htcondor.inventory.identities import as_remembered
from kiso_htcondor.load import choose
from kiso_htcondor.load.addresses import is_public
from kiso_htcondor.load.grouping import refuse_rights
from kiso_htcondor.load.report import Report, listed
from kiso_htcondor.model.experiment import Experiment, Pool
from kiso_htcondor.model.login import host_and_port
from kiso_htcondor.plan.wanted import Invitation, Policy, PoolPlan
from kiso_htcondor.reconcile.scripts import reconcile_after_scripts
from kiso_htcondor.reconcile.session import open_session
from kiso_htcondor.sites.sites import Sites

MOST_DAYS = 3650
_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,28}[a-z0-9])?")


@dataclass(frozen=True)
class Invited(Result):
    guest: str
    pool: str
    purposes: list[str]
    manager: str
    token_file: Path
    expires: datetime
    lines: str  # for the guest's file

    @property
    def summary(self) -> str:
        return (
            f"Wrote {self.token_file}, which lets {self.guest} into the pool {self.pool} until "
            f"{moment(int(self.expires.timestamp()))}.\nIt is a secret: send it in private. "
            f"`kiso-htcondor revoke {self.guest}` cuts the guest off.\n"
            f"The guest saves it beside a file that has these lines:\n\n{self.lines.rstrip()}"
        )


def invitation_for(name: str, purposes: Collection[str], days: float) -> Invitation:
    def refusal(where: str, message: str, fix: str) -> InputError:
        return InputError([Problem(Place(where), message, fix)])

    if not _NAME.fullmatch(name.lower()):
        fix = "Use up to 30 letters, digits and hyphens: it becomes part of machines' names."
        raise refusal("NAME", f"{name[:40]!r} cannot name a guest", fix)
    if not purposes or set(purposes) - SCOPES.keys():
        raise refusal("--for", f"{sorted(purposes)} is no purpose", f"Give {listed(SCOPES)}.")
    if "flock" in purposes and len(set(purposes)) > 1:
        fix = "Invite the guest twice, under two names."
        raise refusal("--for", "one token cannot serve both to flock and to join", fix)
    if not 0 < days <= MOST_DAYS:
        raise refusal("--days", f"{days} is out of range", f"Give more than 0, up to {MOST_DAYS}.")
    ordered = tuple(purpose for purpose in SCOPES if purpose in purposes)
    return Invitation(name.lower(), ordered, int(time.time() + days * 86400))


def invite(
    experiment: Experiment, sites: Sites, progress: Progress, invitation: Invitation, output: Path
) -> Invited:
    """This is `up` for the one pool, since guests need addresses and ports that it may lack."""
    _check_output(output)
    if any(node.name == invitation.name for node in experiment.nodes):
        message = f"a node is called {invitation.name}, so `revoke` could not tell the two apart"
        raise InputError([Problem(Place("NAME"), message, "Give the guest another name.")])
    experiment = choose(experiment, _host_pool(experiment).name)
    if invitation.purposes != ("execute",):
        refuse_rights(experiment.pools[0], report := Report())
        report.finish()
    with open_session(experiment, sites, progress) as session:
        experiment = as_remembered(experiment, sites.find(), sites)
        head = experiment.pools[0].head
        session.live.look([head] if head.node.login else []).record_of(experiment.pools[0])
        policy = Policy(invitation=invitation)
        [change] = reconcile_after_scripts(session, experiment, sites, policy).changes
    plan = change.plan
    assert plan.issuer
    endpoint = plan.nodes[plan.pool.head.name].endpoint
    manager = host_and_port(endpoint.public_address or endpoint.address, endpoint.port)
    tokens = plan.issuer.guest_tokens(invitation.name, plan.record.guests[invitation.name])
    heading = f"{HEADING} of {manager} for {invitation.name}, until {moment(invitation.expires)}"
    with atomic_write(output, mode=0o600) as file:
        file.write("\n".join([heading, *tokens, ""]))
    _warn_of_private_addresses(plan, invitation, progress)
    purposes = list(invitation.purposes)
    expires = datetime.fromtimestamp(invitation.expires, timezone.utc)
    lines = _guests_lines(purposes, manager, output)
    return Invited(invitation.name, plan.pool.name, purposes, manager, output, expires, lines)


def _guests_lines(purposes: list[str], manager: str, token_file: Path) -> str:
    ours = f"{{manager: {json.dumps(manager)}, token_file: {json.dumps(token_file.name)}}}"
    if "flock" in purposes:
        entries = [("central-manager", "manager", f"flock_to: [{ours}]")]
    else:
        entries = [(kind, kind, f"join: {ours}") for kind in purposes]
    return "deployment:\n  htcondor:\n" + "".join(
        f"    - kind: {kind}\n      labels: [{label}]\n      {key}\n"
        for kind, label, key in entries
    )


def _host_pool(experiment: Experiment) -> Pool:
    ours = [pool for pool in experiment.managed_pools if not pool.head.personal]
    if len(ours) == 1:
        return ours[0]
    if ours:
        message = "it has several pools"
        fix = f"Add --pool with one of {listed(p.name for p in ours)}."
    else:
        message = "a personal pool takes no guests, and one that you join is not yours to share"
        fix = "Name a pool that has a central-manager entry."
    raise InputError([Problem(Place(experiment.path.name), message, fix)])


def _check_output(output: Path) -> None:
    fault = None
    if not output.parent.is_dir() or not os.access(output.parent, os.W_OK):
        fault = f"there is no folder {output.parent} that you can write to"
    elif os.path.lexists(output):
        start = HEADING.encode()
        if not output.is_file() or output.stat().st_size > 2**20:
            fault = f"{output} exists, and is no token file"
        elif (content := output.read_bytes()) and not content.startswith(start):
            fault = f"{output} exists, and is no token file of `invite`"
    if fault:
        raise InputError([Problem(Place("--output"), fault, "Give another path.")])


def _warn_of_private_addresses(plan: PoolPlan, invitation: Invitation, progress: Progress) -> None:
    hidden = [
        name
        for name, node in plan.nodes.items()
        if node.member.manages or (node.member.submits and "execute" in invitation.purposes)
        if not is_public(node.endpoint.public_address or node.endpoint.address)
    ]
    if hidden:
        progress.warn(
            f"the guest must reach {listed(hidden)} at a private address. For a guest on another "
            "network, set `public_address` in the file, and invite it again."
        )
