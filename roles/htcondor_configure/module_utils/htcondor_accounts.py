"""The accounts that jobs run as, the users' tokens, and who owns the daemons' folders."""

from __future__ import annotations

import grp
import os
import pwd
import shutil
import subprocess
from pathlib import Path

COMMENT = "kiso-htcondor"  # how htcondor_remove knows our accounts
PROBE_USER = "condor-probe"
PROBE_HOME = Path("/var/lib/kiso-htcondor/probe")
USER_TOKEN = ".condor/tokens.d/kiso-htcondor"
PACKAGED_FOLDERS = (
    "/var/log/condor",
    "/var/lib/condor/execute",
    "/var/spool/condor",
    "/var/lib/condor/spool",
)


def add_job_accounts(values: dict[str, str]) -> bool:
    daemons = values.get("DAEMON_LIST", "").upper()
    homes = {name: "/nonexistent" for name in _slot_accounts(values) if "STARTD" in daemons}
    if "SCHEDD" in daemons:
        homes[PROBE_USER] = str(PROBE_HOME)
    existing = {account.pw_name for account in pwd.getpwall()}
    missing = {name: home for name, home in homes.items() if name not in existing}
    if missing and shutil.which("systemd-sysusers"):
        # One call, since a large node needs hundreds.
        lines = "".join(f"u {name} - {COMMENT} {home}\n" for name, home in missing.items())
        _run(["systemd-sysusers", "-"], lines)
    else:
        for name, home in missing.items():
            _run(["useradd", "-rM", "-c", COMMENT, "-d", home, "-s", "/usr/sbin/nologin", name])
    if PROBE_USER in homes:
        PROBE_HOME.mkdir(mode=0o700, exist_ok=True)
        account = pwd.getpwnam(PROBE_USER)
        os.chown(PROBE_HOME, account.pw_uid, account.pw_gid)
    return bool(missing)


def _slot_accounts(values: dict[str, str]) -> list[str]:
    """Name one account for each slot that the configuration can make."""
    if not values.get("NOBODY_SLOT_USER", "").startswith("condor-"):
        return []
    cpus = _number("NUM_CPUS", values) or os.cpu_count() or 1
    names, slot = [], 0
    for slot_type in range(1, _number("MAX_SLOT_TYPES", values)):
        prefix = values.get(f"SLOT_TYPE_{slot_type}_NAME_PREFIX") or "slot"
        splits = values.get(f"SLOT_TYPE_{slot_type}_PARTITIONABLE", "").lower() == "true"
        for _ in range(_number(f"NUM_SLOTS_TYPE_{slot_type}", values)):
            slot += 1
            # Each job takes a processor, and the numbers of finished jobs are used again.
            parts = [f"_{part}" for part in range(1, cpus + 2)] if splits else [""]
            names += [f"condor-{prefix}{slot}{part}" for part in parts]
    return names


def _number(name: str, values: dict[str, str]) -> int:
    text = values.get(name) or "0"
    if not text.isdigit():  # an expression, such as 2 * $(DETECTED_CPUS)
        text = _run(["condor_config_val", f"$INT({text})"]).strip()
    return int(text) if text.isdigit() else 0


def repair_folders(values: dict[str, str]) -> bool:
    """Make the missing folders, and take over files that an earlier `condor` account left."""
    condor = pwd.getpwnam("condor")
    repaired = False
    for name in ("LOG", "SPOOL", "EXECUTE", "RUN", "LOCK"):
        folder = Path(values.get(name) or "/")
        if not folder.exists():
            folder.mkdir(parents=True)
            os.chown(folder, condor.pw_uid, condor.pw_gid)
            repaired = True
    for folder in filter(Path.exists, map(Path, PACKAGED_FOLDERS)):
        marks = filter(Path.exists, (folder, folder / "job_queue.log"))
        for stale in {path.stat().st_uid for path in marks} - {condor.pw_uid}:
            # By former owner, so that users keep the files of their spooled jobs.
            _run(["chown", "-RHh", f"--from=+{stale}", "condor:", f"{folder}/."])
            repaired = True
    return repaired


def let_condor_use_docker(values: dict[str, str]) -> bool:
    members = {group.gr_name: group.gr_mem for group in grp.getgrall()}.get("docker")
    executes = "STARTD" in values.get("DAEMON_LIST", "").upper()
    if not executes or members is None or "condor" in members:
        return False
    _run(["usermod", "-aG", "docker", "condor"])
    return True


def give_users_token(token: str) -> tuple[bool, list[str]]:
    """Return whether a file changed, and a note for each user who could not be given one."""
    if not token:
        return False, []
    homes = [("root", 0, 0, Path("/etc/skel"))]
    with Path("/etc/passwd").open(errors="replace") as accounts:
        for name, _, uid, gid, _, home, shell in (
            line.rstrip("\n").split(":") for line in accounts
        ):
            logs_in = Path(shell).name not in ("nologin", "false", "true")
            if name == PROBE_USER or (logs_in and 1000 <= int(uid) < 65534):
                homes.append((name, int(uid), int(gid), Path(home)))
    changed, refusals = False, []
    for name, uid, gid, folder in homes:
        try:
            if folder.is_dir() and folder.stat().st_uid == uid:
                changed |= _write_as(uid, gid, folder / USER_TOKEN, f"{token}\n".encode())
        except OSError as error:
            refusals.append(f"{name} got no token, so `condor_status` may refuse them: {error}")
    return changed, refusals


def _write_as(uid: int, gid: int, path: Path, content: bytes) -> bool:
    """As the user, so that a link in their home cannot point root at another file."""
    os.setgroups([])
    os.setegid(gid)
    os.seteuid(uid)
    try:
        if path.is_file() and not path.stat().st_mode & 0o077 and path.read_bytes() == content:
            return False
        for folder in (path.parent.parent, path.parent):
            folder.mkdir(mode=0o700, exist_ok=True)
        draft = path.with_name(f".{path.name}.new")
        draft.touch(mode=0o600)
        draft.write_bytes(content)
        draft.replace(path)
        return True
    finally:
        os.seteuid(0)
        os.setegid(0)


def _run(command: list[str], stdin: str = "") -> str:
    answer = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    if answer.returncode:
        raise OSError(f"{command[0]}: {answer.stderr.strip()}")
    return answer.stdout
