"""NFS exports, and systemd's units for the mounts."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import time
from pathlib import Path

from .changes import Changes
from .commands import ask, run
from .errors import ModuleError
from .files import holds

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


def refuse_link(folder: str) -> None:
    if os.path.realpath(folder) != folder:
        raise ModuleError(
            "folder_unusable",
            f"{folder} leads through a symbolic link, which NFS cannot follow",
            f"Share the real path, {os.path.realpath(folder)}, or remove the link.",
        )


def refuse_hiding(folder: str) -> None:
    refuse_link(folder)
    path = Path(folder)
    if os.path.ismount(folder) or (path.exists() and (not path.is_dir() or any(path.iterdir()))):
        raise ModuleError(
            "folder_unusable",
            f"{folder} is in use on this node, and mounting the shared folder would hide it",
            f"Move away what is in {folder}, or unmount it; or share another folder.",
        )


def server_runs() -> bool:
    threads = Path("/proc/fs/nfsd/threads")
    return threads.exists() and int(threads.read_text()) > 0


def stop_idle_server(changes: Changes) -> None:
    if server_runs() and not run("exportfs", "-s").strip():
        changes.run("systemctl", "disable", "--now", "nfs-server")


def set_exports(changes: Changes, exports: dict[str, list[str]]) -> None:
    if not exports:
        if EXPORTS.exists():
            changes.remove(EXPORTS)
            with contextlib.suppress(OSError):  # the server has been uninstalled
                changes.run("exportfs", "-r")
        return
    options = "(rw,sync,root_squash,no_subtree_check)"
    lines = [
        f'"{folder}" ' + " ".join(address + options for address in addresses) + "\n"
        for folder, addresses in sorted(exports.items())
    ]
    if changes.write(EXPORTS, HEADER + "".join(lines)) or not server_runs():
        changes.run("systemctl", "enable", "nfs-server")
        changes.run("systemctl", "start" if server_runs() else "restart", "nfs-server")
    if not _are_served(exports):
        changes.announce("export the folders")
    if not changes.check_mode:
        # It also fails for the node's other exports, which are not our concern.
        refresh = subprocess.run(["exportfs", "-r"], capture_output=True, text=True, check=False)
        ours = [line for line in refresh.stderr.splitlines() if any(f in line for f in exports)]
        if refresh.returncode and ours:
            raise OSError("\n".join(ours))


def _are_served(exports: dict[str, list[str]]) -> bool:
    served = re.findall(r"^(.*?)\s+(\S+)\(", ask("exportfs", "-s"), re.MULTILINE)
    pairs = {(folder.replace(r"\040", " "), address) for folder, address in served}
    return all((folder, address) in pairs for folder in exports for address in exports[folder])


def _unit(folder: str) -> str:
    return run("systemd-escape", "--path", folder).strip()


def _bracketed(address: str) -> str:
    return f"[{address}]" if ":" in address else address


def mount(changes: Changes, server: str, folder: str) -> None:
    unit = _unit(folder)
    texts = {
        UNITS / f"{unit}.mount": HEADER + MOUNT.format(server=_bracketed(server), folder=folder),
        UNITS / f"{unit}.automount": HEADER + AUTOMOUNT.format(folder=folder),
    }
    if all(holds(path, text.encode()) for path, text in texts.items()):
        state = run("systemctl", "show", "-p", "ActiveState,UnitFileState", f"{unit}.automount")
        if set(state.split()) == {"ActiveState=active", "UnitFileState=enabled"}:
            return
    unmount(changes, folder)
    for path, text in texts.items():
        changes.write(path, text)
    changes.run("systemctl", "enable", "--now", f"{unit}.automount")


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


def unmount(changes: Changes, folder: str) -> None:
    unit = _unit(folder)
    paths = [UNITS / f"{unit}.{kind}" for kind in ("automount", "mount")]
    paths = [path for path in paths if path.exists()]
    if paths and changes.announce(f"unmount {folder}"):
        _detach(folder)
        run("systemctl", "stop", *(path.name for path in paths))
        run("systemctl", "disable", "--no-reload", *(path.name for path in paths))
        changes.remove(*paths)
        run("systemctl", "daemon-reload")
