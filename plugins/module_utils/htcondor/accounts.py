"""The accounts that jobs run as, the users' tokens, and who owns the daemons' folders."""

from __future__ import annotations

import contextlib
import grp
import os
import pwd
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from .changes import Changes
from .commands import run
from .files import STATE, holds, write

COMMENT = "kiso-htcondor"  # how htcondor_remove knows our accounts
# condor-runs submits for a root login.
OWN_HOMES = {"condor-probe": STATE / "probe", "condor-runs": STATE / "condor-runs"}
RECORD = STATE / "accounts"  # a name and a uid on each line
USER_TOKEN = ".condor/tokens.d/kiso-htcondor"
PACKAGED_FOLDERS = (
    "/var/log/condor",
    "/var/lib/condor/execute",
    "/var/spool/condor",
    "/var/lib/condor/spool",
)
_ACCOUNT = re.compile(r"^([^#+:\s-][^:\n]*):[^:\n]*:(\d+):(\d+):[^:\n]*:([^:\n]*):(.*)$", re.M)


def our_accounts() -> list[pwd.struct_passwd]:
    return [account for account in pwd.getpwall() if account.pw_gecos == COMMENT]


def add_job_accounts(changes: Changes, values: dict[str, str]) -> None:
    daemons = values.get("DAEMON_LIST", "").upper()
    homes = dict.fromkeys(slot_accounts(values) if "STARTD" in daemons else [], "/nonexistent")
    if "SCHEDD" in daemons:
        homes.update({name: str(home) for name, home in OWN_HOMES.items()})
    existing = {account.pw_name for account in pwd.getpwall()}
    missing = {name: home for name, home in homes.items() if name not in existing}
    if missing and changes.announce(f"add the accounts {', '.join(missing)}"):
        _add_accounts(missing)
    present = [account for account in pwd.getpwall() if account.pw_name in homes]
    for account in present:
        if account.pw_gecos == COMMENT and account.pw_shell != _shell(account.pw_name):
            changes.run("usermod", "-s", _shell(account.pw_name), account.pw_name)
    changes.write(RECORD, "".join(f"{account.pw_name} {account.pw_uid}\n" for account in present))
    for account in present:
        if account.pw_name in OWN_HOMES:
            _give_folder(changes, OWN_HOMES[account.pw_name], account, 0o700)


def _give_folder(changes: Changes, folder: Path, owner: pwd.struct_passwd, mode: int) -> None:
    is_theirs = folder.exists() and folder.stat().st_uid == owner.pw_uid
    if not is_theirs and changes.announce(f"give {owner.pw_name} the folder {folder}"):
        folder.mkdir(mode=mode, parents=True, exist_ok=True)
        os.chown(folder, owner.pw_uid, owner.pw_gid)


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
        run("systemd-sysusers", "-", stdin="".join(lines))
        return
    groups = {group.gr_name for group in grp.getgrall()}
    for name in names:
        options = ["-rM", "-c", COMMENT, "-d", homes[name], "-s", _shell(name)]
        if name in uids:
            options += ["-u", uids[name]]
        if name in groups:
            options += ["-g", name]
        run("useradd", *options, name)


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
        for _each in range(_number(f"NUM_SLOTS_TYPE_{slot_type}", values)):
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
        text = run("env", *question, "condor_config_val", "NUMBER").strip()
    return int(text) if text.isdigit() else 0


def repair_folders(changes: Changes, values: dict[str, str]) -> None:
    """Make the missing folders, and take over files that an earlier `condor` account left."""
    condor = pwd.getpwnam("condor")
    for name in ("LOG", "SPOOL", "EXECUTE", "RUN", "LOCK"):
        folder = Path(values.get(name) or "/")
        if not folder.exists():
            _give_folder(changes, folder, condor, 0o755)
    for folder in filter(Path.exists, map(Path, PACKAGED_FOLDERS)):
        marks = filter(Path.exists, (folder, folder / "job_queue.log"))
        for stale in {path.stat().st_uid for path in marks} - {condor.pw_uid}:
            # By former owner, so that users keep the files of their spooled jobs.
            changes.run("chown", "-RHh", f"--from=+{stale}", "condor:", f"{folder}/.")


def let_condor_use_docker(changes: Changes, values: dict[str, str]) -> None:
    members = {group.gr_name: group.gr_mem for group in grp.getgrall()}.get("docker")
    executes = "STARTD" in values.get("DAEMON_LIST", "").upper()
    if executes and members is not None and "condor" not in members:
        changes.run("usermod", "-aG", "docker", "condor")


def give_users_token(changes: Changes, token: str) -> None:
    passwd = Path("/etc/passwd").read_text(errors="replace")
    content = f"{token}\n".encode()
    for name, uid, gid, home in [("root", 0, 0, Path("/etc/skel")), *token_holders(passwd)]:
        path = home / USER_TOKEN
        try:
            if not home.is_dir() or home.stat().st_uid != uid:
                continue
            with acting_as(uid, gid):
                if holds(path, content, 0o600):
                    continue
                if not changes.check_mode:
                    for folder in (path.parent.parent, path.parent):
                        folder.mkdir(mode=0o700, exist_ok=True)
                    write(path, content, 0o600)
            changes.announce(f"give {name} the token")
        except OSError as error:
            changes.notes.append(
                f"{name} got no token, so `condor_status` may refuse them: {error}"
            )


def remove_users_tokens(changes: Changes) -> None:
    users = [user for user in pwd.getpwall() if user.pw_dir]  # a `+` line of NIS has none
    for uid, gid, home in [(0, 0, "/etc/skel"), *((u.pw_uid, u.pw_gid, u.pw_dir) for u in users)]:
        token = Path(home, USER_TOKEN)
        with contextlib.suppress(OSError), acting_as(uid, gid):
            if os.path.lexists(token):
                changes.remove(token)
                changes.tidy(token.parent, token.parent.parent)


def token_holders(passwd: str) -> Iterator[tuple[str, int, int, Path]]:
    """Yield name, uid, gid and home. Blank lines, comments and those of NIS name no account."""
    for name, uid, gid, home, shell in _ACCOUNT.findall(passwd):
        logs_in = Path(shell).name not in ("nologin", "false", "true")
        if name in OWN_HOMES or (logs_in and 1000 <= int(uid) < 65534):
            yield name, int(uid), int(gid), Path(home)


@contextlib.contextmanager
def acting_as(uid: int, gid: int) -> Iterator[None]:
    """So that a link in a user's home cannot point root at another file."""
    try:
        os.setgroups([])
        os.setegid(gid)
        os.seteuid(uid)
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
