#!/usr/bin/python
"""Remove the files and accounts that the roles added, and nothing else."""

from __future__ import annotations

DOCUMENTATION = """
module: htcondor_remove
short_description: Remove what htcondor_configure and htcondor_service wrote
extends_documentation_fragment: kiso_htcondor.pool.role.htcondor_remove
"""
EXAMPLES = """
- name: Remove the pool's files
  kiso_htcondor.pool.htcondor_remove:
"""

import shutil
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.htcondor import accounts
from ..module_utils.htcondor.changes import Changes, converge
from ..module_utils.htcondor.errors import ModuleError
from ..module_utils.htcondor.files import STATE
from ..module_utils.htcondor.master import DROP_IN, NEEDRESTART, STARTER
from ..module_utils.htcondor.short_names import set_short_names

SET_ASIDE = STATE / "set-aside"
OURS = [
    Path("/etc/condor/kiso-htcondor-keys"),
    Path("/etc/condor/config.d/99-kiso-htcondor"),
    Path("/etc/condor/config.d/zz-draining"),
    Path("/etc/condor/passwords.d/kiso-htcondor"),
    Path("/etc/condor/tokens.d/kiso-htcondor"),
    Path("/etc/condor/kiso-htcondor"),
    STARTER,
    DROP_IN,
    NEEDRESTART,
    STATE / "capacity.json",
    *(STATE / name for name in ("accounts", "runs", "condor-runs", "autoscale", "power.json")),
    *(STATE / name for name in ("scripts", "environments")),
    *(STATE / name for name in ("probe", "pending", "proof.json", "pool.json", "node.json")),
]


def put_back_set_aside(changes: Changes) -> None:
    """Hand edits of our own files, and older copies, stay where the user was told they are."""
    for path in sorted(SET_ASIDE.rglob("*"), reverse=True):
        origin = Path("/", path.relative_to(SET_ASIDE))
        is_free = origin.parent.is_dir() and not origin.exists()
        if path.is_dir():
            changes.tidy(path)
        elif is_free and not path.name.endswith("~") and changes.announce(f"put {origin} back"):
            shutil.move(str(path), origin)


def remove(changes: Changes, start_again: bool) -> None:
    accounts.remove_users_tokens(changes)
    for account in accounts.our_accounts():
        changes.run("userdel", "--force", account.pw_name)
    had_drop_in = DROP_IN.exists()
    set_short_names(changes, False)
    changes.remove(*OURS)
    put_back_set_aside(changes)
    changes.tidy(SET_ASIDE, STATE, DROP_IN.parent, NEEDRESTART.parent, NEEDRESTART.parent.parent)
    if had_drop_in:
        changes.run("systemctl", "daemon-reload")
        if start_again:
            changes.run("systemctl", "enable", "--now", "condor")


def main() -> None:
    options = {"start_again": {"type": "bool", "default": False}}
    module = AnsibleModule(options, supports_check_mode=True)
    cause, fix = "the pool's files cannot be removed", "Repair that on the node."
    converge(module, remove, ModuleError("node_error", cause, fix))


if __name__ == "__main__":
    main()
