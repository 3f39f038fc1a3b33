"""NFS exports, and systemd's units for the mounts."""

from __future__ import annotations

import contextlib
import os
import subprocess
import time
from pathlib import Path

EXPORTS = Path("/etc/exports.d/kiso-htcondor.exports")
UNITS = Path("/etc/systemd/system")
HEADER = "# Written by kiso-htcondor, which undoes edits.\n"

# Without `lookupcache`, a client remembers for a minute that a name did not exist.
# Without `StartLimitIntervalSec`, a few uses while the server is down would end the automount.
MOUNT = """[Unit]
Description=Folder shared with HTCondor's submit node
StartLimitIntervalSec=0
Before=condor.service docker.service

[Mount]
What={server}:{folder}
Where={folder}
Type=nfs4
Options=rw,hard,nosuid,nodev,lookupcache=positive,actimeo=1
TimeoutSec=30
LazyUnmount=yes
"""
AUTOMOUNT = """[Unit]
StartLimitIntervalSec=0

[Automount]
Where={folder}

[Install]
WantedBy=multi-user.target
"""


class RefusedError(Exception):
    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause)
        self.fix = fix


def run(*command: str) -> str:
    answer = subprocess.run(
        command, capture_output=True, encoding="utf-8", errors="replace", check=False
    )
    if answer.returncode:
        raise OSError(f"{' '.join(command)}: {answer.stderr.strip() or answer.stdout.strip()}")
    return answer.stdout


def write(path: Path, text: str) -> bool:
    if _holds(path, text):
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    draft.write_bytes(text.encode())
    draft.replace(path)
    return True


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode()


def refuse_link(folder: str) -> None:
    if os.path.realpath(folder) != folder:
        raise RefusedError(
            f"{folder} leads through a symbolic link, which NFS cannot follow",
            f"Share the real path, {os.path.realpath(folder)}, or remove the link.",
        )


def refuse_hiding(folder: str) -> None:
    refuse_link(folder)
    path = Path(folder)
    if os.path.ismount(folder) or (path.exists() and (not path.is_dir() or any(path.iterdir()))):
        raise RefusedError(
            f"{folder} is in use on this node, and mounting the shared folder would hide it",
            f"Move away what is in {folder}, or unmount it; or share another folder.",
        )


def server_runs() -> bool:
    threads = Path("/proc/fs/nfsd/threads")
    return threads.exists() and int(threads.read_text()) > 0


def stop_idle_server() -> None:
    if server_runs() and not run("exportfs", "-s").strip():
        run("systemctl", "disable", "--now", "nfs-server")


def set_exports(exports: dict[str, list[str]]) -> bool:
    if not exports:
        if not EXPORTS.exists():
            return False
        EXPORTS.unlink()
        with contextlib.suppress(FileNotFoundError):  # the server has been uninstalled
            subprocess.run(["exportfs", "-r"], capture_output=True, check=False)
        return True
    options = "(rw,sync,root_squash,no_subtree_check)"
    lines = [
        f'"{folder}" ' + " ".join(address + options for address in addresses) + "\n"
        for folder, addresses in sorted(exports.items())
    ]
    changed = write(EXPORTS, HEADER + "".join(lines)) or not server_runs()
    if changed:
        run("systemctl", "enable", "nfs-server")
        run("systemctl", "start" if server_runs() else "restart", "nfs-server")
    before = run("exportfs", "-s")
    # It also fails for the node's other exports, which are not our concern.
    refresh = subprocess.run(["exportfs", "-r"], capture_output=True, text=True, check=False)
    ours = [line for line in refresh.stderr.splitlines() if any(f in line for f in exports)]
    if refresh.returncode and ours:
        raise OSError("\n".join(ours))
    return changed or run("exportfs", "-s") != before


def _unit(folder: str) -> str:
    return run("systemd-escape", "--path", folder).strip()


def _bracketed(address: str) -> str:
    return f"[{address}]" if ":" in address else address


def mount(server: str, folder: str) -> bool:
    unit = _unit(folder)
    texts = {
        UNITS / f"{unit}.mount": HEADER + MOUNT.format(server=_bracketed(server), folder=folder),
        UNITS / f"{unit}.automount": HEADER + AUTOMOUNT.format(folder=folder),
    }
    if all(_holds(path, text) for path, text in texts.items()):
        state = run("systemctl", "show", "-p", "ActiveState,UnitFileState", f"{unit}.automount")
        if set(state.split()) == {"ActiveState=active", "UnitFileState=enabled"}:
            return False
    unmount(folder)
    for path, text in texts.items():
        write(path, text)
    run("systemctl", "enable", "--now", f"{unit}.automount")
    return True


def _is_mounted(folder: str) -> bool:
    escaped = os.fsencode(folder).replace(b" ", rb"\040")
    return b" %s nfs4 " % escaped in Path("/proc/mounts").read_bytes()


def _detach(folder: str) -> None:
    """Whoever lets go of a dead server's mount last hangs for minutes, so spare systemd that."""
    if _is_mounted(folder):
        command = ["umount", "--lazy", "--no-canonicalize", "--internal-only", folder]
        nowhere = subprocess.DEVNULL
        umount = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)
        while umount.poll() is None and _is_mounted(folder):
            time.sleep(0.1)


def unmount(folder: str) -> bool:
    unit = _unit(folder)
    paths = [UNITS / f"{unit}.{kind}" for kind in ("automount", "mount")]
    paths = [path for path in paths if path.exists()]
    if not paths:
        return False
    _detach(folder)
    run("systemctl", "stop", *(path.name for path in paths))
    run("systemctl", "disable", "--no-reload", *(path.name for path in paths))
    for path in paths:
        path.unlink()
    run("systemctl", "daemon-reload")
    return True
