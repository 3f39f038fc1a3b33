#!/usr/bin/python
"""Put the accounts that jobs run as into the group docker, or take them out again."""

from __future__ import annotations

DOCUMENTATION = """
module: htcondor_docker_for_jobs
short_description: Let jobs call Docker themselves, or take that right away
extends_documentation_fragment: kiso_htcondor.pool.role.htcondor_docker_for_jobs
"""
EXAMPLES = """
- name: Let jobs call Docker
  kiso_htcondor.pool.htcondor_docker_for_jobs:
    allowed: true
"""

import grp
import re
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.htcondor.accounts import our_accounts
from ..module_utils.htcondor.changes import Changes, converge
from ..module_utils.htcondor.errors import ModuleError
from ..module_utils.htcondor.files import STATE, read_record, record_text

RECORD = STATE / "docker.json"
# USERID_MAP replaces an account's groups, and the group's id is unknown until Docker is installed.
GROUP_MACRO = Path("/etc/condor/config.d/98-kiso-htcondor-docker")
SLOT_ACCOUNT = re.compile(r"condor-(?!probe\d|user\d)[A-Za-z]+[0-9_]+")


def set_members(changes: Changes, allowed: bool, users: list[str]) -> None:
    group = next((group for group in grp.getgrall() if group.gr_name == "docker"), None)
    # In check mode, an earlier task may only have said that it would install Docker.
    if allowed and not group and not changes.check_mode:
        raise ModuleError(
            "no_docker_group",
            "letting jobs call Docker needs the group docker, which this node lacks",
            "Install Docker Engine on the node.",
        )
    members = set(group.gr_mem if group else ())
    slots = {each.pw_name for each in our_accounts() if SLOT_ACCOUNT.fullmatch(each.pw_name)}
    wanted = {*slots, *users} if allowed else set()
    added_users = set(read_record(RECORD, "added_users").get("added_users", ()))
    for name in sorted((members & (slots | added_users)) - wanted):
        changes.run("gpasswd", "-d", name, "docker")
    if not allowed:
        changes.remove(GROUP_MACRO, RECORD)
        return
    # Noted first, so that a run which is killed here can still be undone.
    added_users = (added_users & wanted) | (set(users) - members)
    changes.write(RECORD, record_text({"added_users": sorted(added_users)}))
    for name in sorted(wanted - members):
        changes.run("gpasswd", "-a", name, "docker")
    if group:
        changes.write(GROUP_MACRO, f"KISO_DOCKER_GROUP = ,{group.gr_gid}\n")


def main() -> None:
    module = AnsibleModule(
        {
            "allowed": {"type": "bool", "default": False},
            "users": {"type": "list", "elements": "str", "default": []},
        },
        supports_check_mode=True,
    )
    cause, fix = "the jobs' right to call Docker cannot be changed", "Repair that on the node."
    converge(module, set_members, ModuleError("node_error", cause, fix))


if __name__ == "__main__":
    main()
