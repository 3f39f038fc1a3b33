"""`docker_for_jobs`: the nodes on which jobs may call `docker` themselves, as Pegasus's do."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from kiso_htcondor.base.errors import Place
from kiso_htcondor.load.report import listed
from kiso_htcondor.model.experiment import Member, Pool
from kiso_htcondor.model.steps import Step
from kiso_htcondor.observe import Observation
from kiso_htcondor.observe.packages.probe import is_offline
from kiso_htcondor.plan.submitters import DOCKER_GROUP_MACRO, submitters
from kiso_htcondor.plan.wanted import Addon

# The role htcondor_docker_for_jobs has these two as well.
MACRO_FILE = "/etc/condor/config.d/98-kiso-htcondor-docker"
SLOT_ACCOUNT = re.compile(r"condor-(?!probe\d|user\d)[A-Za-z]+[0-9_]+")


@dataclass(frozen=True)
class DockerAccess:
    """What one node's jobs are to have."""

    allowed: bool = False
    users: tuple[str, ...] = ()  # whose jobs run here under their own account

    def addon(self, seen: Observation) -> Addon:
        variables = {
            "htcondor_docker_for_jobs_allowed": self.allowed,
            "htcondor_docker_for_jobs_users": list(self.users),
        }
        # The configure step may make accounts for new slots.
        return Addon({Step.DOCKER_FOR_JOBS: variables}, self.change(seen), self.allowed)

    def change(self, seen: Observation) -> str | None:
        facts = seen.workloads
        gid = next((gid for gid, name in facts.groups.items() if name == "docker"), None)
        members = {a.name for a in facts.accounts if gid in (a.gid, *a.other_gids)}
        slots = {a.name for a in facts.accounts if a.is_ours and SLOT_ACCOUNT.fullmatch(a.name)}
        macro = seen.other_config.get(MACRO_FILE)
        if not self.allowed:
            has_traces = macro or facts.added_to_docker is not None or slots & members
            return "stop jobs from calling Docker" if has_traces else None
        is_done = (
            macro == f"{DOCKER_GROUP_MACRO} = ,{gid}\n"
            and members.issuperset([*slots, *self.users])
            and set(facts.added_to_docker or ()).issubset(self.users)
        )
        return None if is_done else "let jobs call Docker"


@dataclass(frozen=True)
class DockerPlan:
    nodes: Mapping[str, DockerAccess]  # by name
    default: bool
    warnings: tuple[str, ...]
    rights: Mapping[str, Place]  # that jobs get, also where only the default gives them


def plan_docker_for_jobs(pool: Pool, seen: Mapping[str, Observation]) -> DockerPlan:
    """Plan every member that was seen, which must include the manager."""
    default = _default(pool, seen[pool.head.name])
    nodes = {member.name: DockerAccess() for member in pool.members if member.name in seen}
    without_docker = []
    for member in (member for member in pool.members if member.executes and member.name in seen):
        written = member.options.docker_for_jobs
        if not (default if written is None else written):
            continue
        if _gets_docker(member, seen[member.name]):
            nodes[member.name] = DockerAccess(True, _own_accounts(member, seen[member.name]))
        elif written:
            without_docker.append(member.name)
    warnings = []
    if allowed := [name for name, access in nodes.items() if access.allowed]:
        why = " (the default for a pool made for Docker and Pegasus)" if default else ""
        warnings.append(
            f"with `docker_for_jobs`{why}, any job is root on {listed(allowed)}. If you run code "
            f"that you do not trust, write `docker_for_jobs: false` in the "
            f"{pool.head.kind_names[0]} entry."
        )
    if without_docker:
        warnings.append(
            f"`docker_for_jobs` has no effect on {listed(without_docker)}, for want of Docker "
            "Engine. `software: docker` installs it, except in a rehearsal."
        )
    rights = {"docker_for_jobs": pool.head.entries[0].place} if allowed else {}
    return DockerPlan(nodes, default, tuple(warnings), rights)


def _default(pool: Pool, manager: Observation) -> bool:
    """Fixed when the pool is made, so that no later edit of another key hands out root."""
    if all(member.options.docker_for_jobs is False for member in pool.members if member.executes):
        return False
    if manager.pool_record:
        return manager.pool_record.docker_for_jobs
    return pool.head.options.file_has_docker_and_pegasus


def _gets_docker(member: Member, seen: Observation) -> bool:
    if "docker" in seen.programs:
        return "docker" in seen.workloads.groups.values()  # Podman's `docker` has no group
    return "docker" in member.options.software and not is_offline(member)


def _own_accounts(member: Member, seen: Observation) -> tuple[str, ...]:
    """On a node that mounts `shared_dirs`, submitters get the group through USERID_MAP instead."""
    if member.personal or (member.submits and member.options.shared_dirs):
        return tuple(account.name for account in submitters(seen.workloads))
    return ()
