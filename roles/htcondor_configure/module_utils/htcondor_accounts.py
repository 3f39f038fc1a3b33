"""The accounts that jobs run as, the users' tokens, and who owns the daemons' folders."""

from __future__ import annotations

import grp
import os
import pwd
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

COMMENT = "kiso-htcondor"  # how htcondor_remove knows our accounts
PROBE_USER = "condor-probe"
PROBE_HOME = Path("/var/lib/kiso-htcondor/probe")
RUNS_USER = "condor-runs"  # submits for a root login
OWN_HOMES = {PROBE_USER: PROBE_HOME, RUNS_USER: Path("/var/lib/kiso-htcondor/condor-runs")}
RECORD = Path("/var/lib/kiso-htcondor/accounts")  # a name and a uid on each line
USER_TOKEN = ".condor/tokens.d/kiso-htcondor"
PACKAGED_FOLDERS = (
    "/var/log/condor",
    "/var/lib/condor/execute",
    "/var/spool/condor",
    "/var/lib/condor/spool",
)
_ACCOUNT = re.compile(r"^([^#+:\s-][^:\n]*):[^:\n]*:(\d+):(\d+):[^:\n]*:([^:\n]*):(.*)$", re.M)


def add_job_accounts(values: dict[str, str]) -> bool:
    daemons = values.get("DAEMON_LIST", "").upper()
    homes = dict.fromkeys(slot_accounts(values) if "STARTD" in daemons else [], "/nonexistent")
    if "SCHEDD" in daemons:
        homes.update({name: str(home) for name, home in OWN_HOMES.items()})
    existing = {account.pw_name for account in pwd.getpwall()}
    missing = {name: home for name, home in homes.items() if name not in existing}
    if missing:
        _add_accounts(missing)
    ours = [account for account in pwd.getpwall() if account.pw_name in homes]
    shells = {a.pw_name: a.pw_shell for a in ours if a.pw_gecos == COMMENT}
    without_shell = [name for name, shell in shells.items() if shell != _shell(name)]
    for name in without_shell:
        _run(["usermod", "-s", _shell(name), name])
    record = "".join(f"{account.pw_name} {account.pw_uid}\n" for account in ours)
    if not RECORD.exists() or RECORD.read_text() != record:
        draft = RECORD.with_name(f".{RECORD.name}.new")
        draft.write_text(record)
        draft.replace(RECORD)
    for name in OWN_HOMES.keys() & homes:
        OWN_HOMES[name].mkdir(mode=0o700, exist_ok=True)
        account = pwd.getpwnam(name)
        os.chown(OWN_HOMES[name], account.pw_uid, account.pw_gid)
    return bool(missing or without_shell)


def _shell(name: str) -> str:
    """Interactive jobs and `condor_ssh_to_job` need a shell. The password stays locked."""
    if name in OWN_HOMES:
        return "/usr/sbin/nologin"
    return "/bin/bash" if Path("/bin/bash").exists() else "/bin/sh"


def _add_accounts(homes: dict[str, str]) -> None:
    """One that was deleted gets its number back, which running daemons and its files still hold."""
    taken = {str(account.pw_uid) for account in pwd.getpwall()}
    recorded = re.findall(r"(\S+) (\d+)\n", RECORD.read_text()) if RECORD.exists() else []
    uids = {name: uid for name, uid in recorded if uid not in taken}
    names = sorted(homes, key=lambda name: name not in uids)
    if shutil.which("systemd-sysusers"):
        # One call, since a large node needs hundreds.
        lines = (f"u {n} {uids.get(n, '-')} {COMMENT} {homes[n]} {_shell(n)}\n" for n in names)
        _run(["systemd-sysusers", "-"], "".join(lines))
        return
    groups = {group.gr_name for group in grp.getgrall()}
    for name in names:
        options = ["-rM", "-c", COMMENT, "-d", homes[name], "-s", _shell(name)]
        if name in uids:
            options += ["-u", uids[name]]
        if name in groups:
            options += ["-g", name]
        _run(["useradd", *options, name])


def slot_accounts(values: dict[str, str]) -> list[str]:
    """Name one account for each slot that the configuration can make."""
    if not values.get("NOBODY_SLOT_USER", "").startswith("condor-"):
        return []
    cpus = _number("NUM_CPUS", values) or os.cpu_count() or 1
    names, slot = [], 0
    for slot_type in range(1, _number("MAX_SLOT_TYPES", values) + 1):
        own_prefix = values.get(f"SLOT_TYPE_{slot_type}_NAME_PREFIX")
        prefix = own_prefix or values.get("STARTD_RESOURCE_PREFIX") or "slot"
        splits = _number(f"SLOT_TYPE_{slot_type}_PARTITIONABLE", values)
        for _ in range(_number(f"NUM_SLOTS_TYPE_{slot_type}", values)):
            slot += 1
            # Each job takes a processor, and the numbers of finished jobs are used again.
            parts = [f"_{part}" for part in range(1, cpus + 2)] if splits else [""]
            names += [f"condor-{prefix}{slot}{part}" for part in parts]
    return names


def _number(name: str, values: dict[str, str]) -> int:
    text = values.get(name) or "0"
    text = {"true": "1", "false": "0"}.get(text.lower(), text)
    if not text.isdigit():  # an expression, such as 2 * $(DETECTED_CPUS)
        question = ["CONDOR_CONFIG=ONLY_ENV", f"_CONDOR_TEXT={text}", "_CONDOR_NUMBER=$INT(TEXT)"]
        text = _run(["env", *question, "condor_config_val", "NUMBER"]).strip()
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
    passwd = Path("/etc/passwd").read_text(errors="replace")
    homes = [("root", 0, 0, Path("/etc/skel")), *token_holders(passwd)]
    changed, refusals = False, []
    for name, uid, gid, folder in homes:
        try:
            if folder.is_dir() and folder.stat().st_uid == uid:
                changed |= _write_as(uid, gid, folder / USER_TOKEN, f"{token}\n".encode())
        except OSError as error:
            refusals.append(f"{name} got no token, so `condor_status` may refuse them: {error}")
    return changed, refusals


def token_holders(passwd: str) -> Iterator[tuple[str, int, int, Path]]:
    """Yield name, uid, gid and home. Blank lines, comments and those of NIS name no account."""
    for name, uid, gid, home, shell in _ACCOUNT.findall(passwd):
        logs_in = Path(shell).name not in ("nologin", "false", "true")
        if name in OWN_HOMES or (logs_in and 1000 <= int(uid) < 65534):
            yield name, int(uid), int(gid), Path(home)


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
