#!/usr/bin/python
"""Replace a node's HTCondor configuration, once HTCondor's own parser has accepted it."""

from __future__ import annotations

DOCUMENTATION = """
module: htcondor_configure
short_description: Check and write HTCondor's configuration, keys, tokens and job accounts
extends_documentation_fragment: kiso_htcondor.pool.role.htcondor_configure
"""
EXAMPLES = """
- name: Make an execute node
  kiso_htcondor.pool.htcondor_configure:
    files: {10-daemons: "DAEMON_LIST = MASTER, STARTD"}
"""

import base64
import fcntl
import os
import shutil
import time
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.htcondor import accounts, pending, trial
from ..module_utils.htcondor.changes import Changes, converge
from ..module_utils.htcondor.errors import ModuleError, parsing_options
from ..module_utils.htcondor.files import STATE, holds, write_draft
from ..module_utils.htcondor.short_names import set_short_names

CONFIG = Path("/etc/condor/kiso-htcondor")
SIGNING_KEY = Path("/etc/condor/passwords.d/kiso-htcondor")
OWN_KEYS = Path("/etc/condor/kiso-htcondor-keys")
TOKEN = Path("/etc/condor/tokens.d/kiso-htcondor")


def wanted_files(params: dict[str, Any]) -> dict[Path, bytes]:
    """Return each file's content. Only the configuration may be empty and still exist."""
    files = {CONFIG / name: text.encode() for name, text in params["files"].items()}
    files[trial.HOOK] = trial.hook_text(CONFIG).encode()
    keys = {OWN_KEYS / name: key for name, key in params["own_keys"].items()}
    with parsing_options("Give each signing key in base64, as the filter b64encode makes it."):
        for path, key in {SIGNING_KEY: params["signing_key"], **keys}.items():
            files[path] = base64.b64decode(key)
    files[TOKEN] = params["token"] and f"{params['token']}\n".encode()
    files.update({STATE / name: text.encode() for name, text in params["records"].items()})
    return files


def mode_of(path: Path) -> int:
    if path.parent == CONFIG and path.suffix == ".py":  # a hook, which HTCondor does not read
        return 0o755
    return 0o644 if CONFIG in path.parents or path == trial.HOOK else 0o600


def make_folders(changes: Changes) -> None:
    if not changes.check_mode:
        for folder in (CONFIG, STATE):
            folder.mkdir(exist_ok=True)
        for folder in (SIGNING_KEY.parent, OWN_KEYS, TOKEN.parent):
            folder.mkdir(mode=0o700, exist_ok=True)
    # Jobs' and users' accounts pass through these, whatever umask they were made under.
    for folder in filter(Path.is_dir, (CONFIG, STATE, STATE / "runs")):
        if folder.stat().st_mode & 0o777 != 0o755 and changes.announce(f"open {folder} to all"):
            folder.chmod(0o755)


def move_aside(path: Path) -> str:
    (STATE / "set-aside").mkdir(mode=0o700, exist_ok=True)
    target = STATE / "set-aside" / path.relative_to("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists():
        target.rename(f"{target}.{time.time_ns()}~")
    shutil.move(str(path), target)
    return f"moved {path} to {target}"


def replace_files(changes: Changes, params: dict[str, Any], set_aside: list[Path]) -> bool:
    """Return whether any differed."""
    files = wanted_files(params)
    wanted = {path: data for path, data in files.items() if data or path.parent == CONFIG}
    unwanted = {*files, *map(Path, params["discard"]), trial.DRAINING}
    unwanted.update(CONFIG.glob("[!.]*"), OWN_KEYS.glob("[!.]*"))
    unwanted = {path for path in unwanted.difference(wanted, set_aside) if path.is_file()}
    stale = {
        path: data
        for path, data in wanted.items()
        if path in set_aside or not holds(path, data, mode_of(path))
    }
    for path in set_aside:
        changes.announce(f"set {path} aside")
    for path, data in stale.items():
        changes.announce_write(path, data, mode_of(path))
    differed = bool(stale or unwanted or set_aside)
    if differed and not changes.check_mode:
        # Every draft first: a full disk must not leave half a change.
        drafts = {path: write_draft(path, stale[path], mode_of(path), sync=True) for path in stale}
        pending.owe(params["takes"])
        changes.notes += [move_aside(path) for path in set_aside]
        for path, draft in drafts.items():
            draft.replace(path)
    changes.remove(*sorted(unwanted))
    return differed


def try_out(files: dict[str, str], set_aside: list[Path]) -> tuple[dict[str, str], list[Path]]:
    try:
        return trial.try_out(files, leave_out=set_aside)
    except trial.RejectedError as error:
        raise ModuleError(
            "config_rejected",
            "HTCondor rejects the new configuration, so the old one stays",
            "Correct that line.",
            str(error),
            file=error.file,
            line=error.line,
        ) from error


def prepare_for_daemons(changes: Changes, values: dict[str, str]) -> bool:
    """Return whether they must restart for it."""
    accounts.add_job_accounts(changes, values)
    before = len(changes.diff)
    accounts.repair_folders(changes, values)
    accounts.let_condor_use_docker(changes, values)
    repaired = len(changes.diff) > before
    if repaired and not changes.check_mode:
        pending.owe("restart")
    return repaired


def configure(changes: Changes, **params: Any) -> dict[str, Any]:
    set_aside = [path for path in map(Path, params["set_aside"]) if path.exists()]
    # In check mode, an earlier task may only have said that it would install HTCondor.
    is_bare = changes.check_mode and not shutil.which("condor_config_val")
    values, unreadable = ({}, []) if is_bare else try_out(params["files"], set_aside)
    make_folders(changes)
    if not changes.check_mode:
        fcntl.flock(os.open(STATE, os.O_RDONLY), fcntl.LOCK_EX)  # a killed run may still be at work
    repaired = not is_bare and prepare_for_daemons(changes, values)
    replaced = replace_files(changes, params, set_aside + unreadable)
    set_short_names(changes, params["short_names"])
    if params["user_token"]:
        accounts.give_users_token(changes, params["user_token"])
    return {"takes": "restart" if repaired else params["takes"] if replaced else "nothing"}


def main() -> None:
    secret = {"type": "str", "default": "", "no_log": True}
    paths = {"type": "list", "elements": "path", "default": []}
    module = AnsibleModule(
        {
            "files": {"type": "dict", "default": {}},
            "signing_key": secret,
            "own_keys": {"type": "dict", "default": {}, "no_log": True},
            "short_names": {"type": "bool", "default": False},
            "token": secret,
            "user_token": secret,
            "takes": {"choices": pending.ACTIONS, "default": "reconfig"},
            "set_aside": paths,
            "discard": paths,
            "records": {"type": "dict", "default": {}},
        },
        no_log=True,  # keeps the users' configuration out of the node's journal
        supports_check_mode=True,
    )
    cause, fix = "the configuration cannot be written", "Repair that on the node."
    converge(module, configure, ModuleError("node_error", cause, fix))


if __name__ == "__main__":
    main()
