#!/usr/bin/python
"""Run scripts as Kiso's `software: shell` does, but each only once."""

from __future__ import annotations

DOCUMENTATION = """
module: htcondor_scripts
short_description: Run each of the given scripts once on the node
extends_documentation_fragment: kiso_htcondor.pool.role.htcondor_scripts
"""
EXAMPLES = """
- name: Make a folder, once
  kiso_htcondor.pool.htcondor_scripts:
    scripts: [{id: data, name: data.sh, executable: /bin/sh, text: mkdir data}]
"""

import fcntl
import os
import pwd
import shlex
import subprocess
import tempfile
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.htcondor.changes import Changes, converge
from ..module_utils.htcondor.commands import say
from ..module_utils.htcondor.errors import ModuleError
from ..module_utils.htcondor.files import STATE

DONE = STATE / "scripts"
FOLDER = "/tmp"
EVIDENCE_BYTES = 2000
EVIDENCE_LINES = 10


def account() -> pwd.struct_passwd:
    try:
        return pwd.getpwnam("kiso")
    except KeyError:
        return pwd.getpwnam(os.environ.get("SUDO_USER") or "root")


def run(script: dict[str, str], user: pwd.struct_passwd) -> tuple[int, str]:
    """Return its exit status and its last lines."""
    handle, path = tempfile.mkstemp(prefix="kiso-htcondor-script-", dir=FOLDER)
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(f"#!{script['executable']}\n{script['text']}".encode())
            os.fchown(handle, user.pw_uid, user.pw_gid)
        command = f"{script['executable']} {shlex.quote(path)}"
        # A pipe would keep us waiting for any daemon that the script leaves running.
        with tempfile.TemporaryFile() as output:
            status = subprocess.call(
                ["runuser", "-u", user.pw_name, "--", "sh", "-c", command],
                cwd=FOLDER,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            output.seek(max(output.seek(0, os.SEEK_END) - EVIDENCE_BYTES, 0))
            lines = output.read(EVIDENCE_BYTES).decode(errors="replace").strip().splitlines()
    finally:
        if os.path.lexists(path):
            Path(path).unlink()
    return status, "\n".join(lines[-EVIDENCE_LINES:])


def run_new(changes: Changes, scripts: list[dict[str, str]]) -> None:
    if changes.check_mode:
        done = set(DONE.read_text().split() if DONE.exists() else ())
        for script in scripts:
            if script["id"] not in done:
                changes.announce(f"run {script['name']}")
        return
    DONE.parent.mkdir(exist_ok=True)
    with os.fdopen(os.open(DONE, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "r+") as record:
        fcntl.flock(record, fcntl.LOCK_EX)  # a killed run may still be at work
        done = set(record.read().split())
        for script in scripts:
            if script["id"] in done:
                continue
            user = account()  # an earlier script may have made kiso
            changes.announce(f"run {script['name']}")
            say(f"running {script['name']}")
            status, evidence = run(script, user)
            if status:
                raise ModuleError(
                    "script_failed",
                    f"{script['name']} failed with exit status {status}",
                    f"Correct the script, which runs as {user.pw_name} in {FOLDER}.",
                    evidence,
                    user=user.pw_name,
                    folder=FOLDER,
                )
            record.write(f"{script['id']}\n")
            record.flush()
            os.fsync(record.fileno())
            done.add(script["id"])


def main() -> None:
    text = {"type": "str", "required": True}
    keys = {"id": text, "name": text, "executable": text, "text": {**text, "no_log": True}}
    module = AnsibleModule(
        {"scripts": {"type": "list", "elements": "dict", "options": keys, "default": []}},
        no_log=True,  # keeps the users' scripts out of the node's journal
        supports_check_mode=True,
    )
    cause, fix = "a script could not be run", "Repair that on the node."
    converge(module, run_new, ModuleError("node_error", cause, fix))


if __name__ == "__main__":
    main()
