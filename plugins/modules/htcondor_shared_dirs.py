#!/usr/bin/python
"""Make, export and mount folders, and take back what an earlier run did and this one omits."""

from __future__ import annotations

DOCUMENTATION = """
module: htcondor_shared_dirs
short_description: Make, export and mount the folders that jobs share
extends_documentation_fragment: kiso_htcondor.pool.role.htcondor_shared_dirs
"""
EXAMPLES = """
- name: Mount the submit node's folder
  kiso_htcondor.pool.htcondor_shared_dirs:
    server: 192.0.2.1
    mounts: [/shared]
"""

import grp
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.htcondor import nfs
from ..module_utils.htcondor.accounts import COMMENT, our_accounts
from ..module_utils.htcondor.changes import Changes, converge
from ..module_utils.htcondor.errors import ModuleError
from ..module_utils.htcondor.files import STATE, read_record, record_text, write

RECORD = STATE / "shared.json"


def save(changes: Changes, record: dict[str, Any]) -> None:
    if not changes.check_mode:
        write(RECORD, record_text(record).encode())


def missing_levels(folder: str) -> list[str]:
    return [str(path) for path in (Path(folder), *Path(folder).parents) if not path.exists()]


def make_folder(changes: Changes, folder: Path) -> None:
    if not folder.is_dir() and changes.announce(f"make {folder}"):
        folder.mkdir(parents=True)
        folder.chmod(0o1777)


def set_accounts(changes: Changes, wanted: list[dict[str, Any]], old: list[dict[str, Any]]) -> None:
    present = {
        user.pw_name: {"name": user.pw_name, "uid": user.pw_uid, "gid": user.pw_gid}
        for user in our_accounts()
    }
    stale = [a["name"] for a in old if a not in wanted and present.get(a["name"]) == a]
    for name in stale:
        changes.run("userdel", "--force", name)
    for account in [a for a in wanted if a["name"] in stale or a["name"] not in present]:
        name, uid, gid = (str(account[key]) for key in ("name", "uid", "gid"))
        try:
            grp.getgrgid(account["gid"])
        except KeyError:
            changes.run("groupadd", "--gid", gid, name)
        locked = ["-M", "-d", "/nonexistent", "-s", "/usr/sbin/nologin"]
        changes.run("useradd", "--uid", uid, "--gid", gid, "-c", COMMENT, *locked, name)


def take_back(changes: Changes, old: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    """Undo the mounts and folders that are no longer wanted. Return the folders that stay."""
    for folder in set(old.get("mounts", ())) - set(wanted["mounts"]):
        nfs.unmount(changes, folder)
    in_use = [*wanted["folders"], *wanted["mounts"]]
    # A former mount point is root's alone, so it is made anew if it is to hold files.
    kept = [
        made
        for made in old.get("made", ())
        if (made in wanted["mounts"] or made not in old["mounts"])
        and any(f"{folder}/".startswith(f"{made}/") for folder in in_use)
    ]
    changes.tidy(*(Path(made) for made in sorted({*old.get("made", ())} - {*kept}, reverse=True)))
    return kept


def share(changes: Changes, **wanted: Any) -> None:
    if wanted["mounts"] and not wanted["server"]:
        raise ModuleError(
            "option_invalid", "mounts need a server", "Set htcondor_shared_dirs_server."
        )
    old = read_record(RECORD)
    if not old and not any(wanted.values()):
        return
    kept = take_back(changes, old, wanted)
    new_mounts = [folder for folder in wanted["mounts"] if folder not in old.get("mounts", ())]
    for folder in new_mounts:
        nfs.refuse_hiding(folder)
    for folder in wanted["exports"]:
        nfs.refuse_link(folder)

    # Noted first, so that the next run can finish or undo one that is killed.
    made = {level for folder in wanted["folders"] + new_mounts for level in missing_levels(folder)}
    record = {
        **wanted,
        "made": sorted(made.union(kept)),
        "stop_server": old.get("stop_server") or bool(wanted["exports"] and not nfs.server_runs()),
    }
    stop_later = record["stop_server"] and bool(wanted["exports"])
    finished = {**record, "stop_server": stop_later, "finished": True}
    if record_text(finished) != record_text(old):
        changes.announce(f"update {RECORD}")
    save(changes, {**record, "accounts": [*old.get("accounts", ()), *wanted["accounts"]]})
    for folder in sorted(wanted["folders"]):
        make_folder(changes, Path(folder))
    set_accounts(changes, wanted["accounts"], old.get("accounts", []))
    nfs.set_exports(changes, wanted["exports"])
    if record["stop_server"] and not wanted["exports"]:
        nfs.stop_idle_server(changes)
    for folder in wanted["mounts"]:
        nfs.mount(changes, wanted["server"], folder)
    if any(wanted.values()):
        save(changes, finished)
    else:
        changes.remove(RECORD)
        changes.tidy(STATE)


def main() -> None:
    paths = {"type": "list", "elements": "path", "default": []}
    number = {"type": "int", "required": True}
    account = {"name": {"type": "str", "required": True}, "uid": number, "gid": number}
    module = AnsibleModule(
        {
            "folders": paths,
            "exports": {"type": "dict", "default": {}},
            "server": {"type": "str", "default": ""},
            "mounts": paths,
            "accounts": {"type": "list", "elements": "dict", "options": account, "default": []},
        },
        supports_check_mode=True,
    )
    cause = "the shared folders cannot be set up"
    fix = "NFS needs the kernel's modules nfs and nfsd, and a folder on a local disk."
    converge(module, share, ModuleError("nfs_failed", cause, fix))


if __name__ == "__main__":
    main()
