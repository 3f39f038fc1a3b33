#!/usr/bin/python
"""Admit only given addresses to HTCondor's port, whatever another firewall lets in."""

from __future__ import annotations

DOCUMENTATION = """
module: htcondor_fence
short_description: Admit only given addresses to the port of HTCondor
extends_documentation_fragment: kiso_htcondor.pool.role.htcondor_fence
"""
EXAMPLES = """
- name: Admit the manager alone
  kiso_htcondor.pool.htcondor_fence:
    peers: {manager: 192.0.2.1}
"""

import shutil
from ipaddress import ip_address
from pathlib import Path
from typing import Iterable

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.htcondor import nftables
from ..module_utils.htcondor.changes import Changes, converge
from ..module_utils.htcondor.commands import has_systemd, run
from ..module_utils.htcondor.errors import ModuleError, parsing_options
from ..module_utils.htcondor.files import STATE, record_text

TABLE = "inet kiso_htcondor_fence"
OTHER_PORTS = "61000-65535"  # for IN_LOWPORT and IN_HIGHPORT
RECORD = STATE / "fence.json"
RULES = Path("/etc/kiso-htcondor-fence.nft")  # where SELinux lets a service's nft read
BEFORE_CONDOR = Path("/etc/systemd/system/condor.service.d/kiso-htcondor-fence.conf")
# That service flushes every table when it starts, reloads or stops.
AFTER_NFTABLES = Path("/etc/systemd/system/nftables.service.d/kiso-htcondor-fence.conf")


def rules(port: int, peers: Iterable[str]) -> str:
    """One transaction, so that the port is never open in between."""
    addresses = {ip_address(peer) for peer in peers}
    lines = [f"add table {TABLE}", f"delete table {TABLE}", f"table {TABLE} {{"]
    for version in (4, 6):
        own = ", ".join(sorted(str(each) for each in addresses if each.version == version))
        elements = f" elements = {{ {own} }};" if own else ""
        lines.append(f"  set peers{version} {{ type ipv{version}_addr;{elements} }}")
    lines += [
        "  chain input {",
        "    type filter hook input priority -10;",
        "    iif lo accept",
        "    ct direction reply accept",
        "    ip saddr @peers4 accept",
        "    ip6 saddr @peers6 accept",
        f"    tcp dport {port} drop",
        f"    udp dport {port} drop",
        f"    tcp dport {OTHER_PORTS} drop",
        f"    udp dport {OTHER_PORTS} drop",
        "  }",
        "}",
    ]
    return "\n".join(lines) + "\n"


def put_up(changes: Changes, port: int, peers: dict[str, str]) -> None:
    with parsing_options("Give each peer an IP address."):
        script = rules(port, peers.values())
    # In check mode, an earlier task may only have said that it would install nft.
    nft = shutil.which("nft") or ("nft" if changes.check_mode else None)
    if not nft:
        raise OSError("nft is not installed")
    changes.write(RECORD, record_text({"port": port, "peers": peers}))
    changes.write(RULES, script)
    nftables.load(changes, TABLE, script, RULES)
    if has_systemd():
        load = f"{nft} -f {RULES}"
        again = "".join(f"Exec{when}=-{load}\n" for when in ("StartPost", "Reload", "StopPost"))
        changes.write(BEFORE_CONDOR, f"[Service]\nExecStartPre={load}\n")
        changes.write(AFTER_NFTABLES, f"[Service]\n{again}")
        if not changes.check_mode:
            run("systemctl", "daemon-reload")  # a killed run may have written the files


def take_down(changes: Changes) -> None:
    """The record goes last, so that a run which is killed is finished by the next."""
    nftables.delete(changes, TABLE)
    changes.remove(BEFORE_CONDOR, AFTER_NFTABLES, RULES)
    if RECORD.exists() and has_systemd():
        changes.run("systemctl", "daemon-reload")
    changes.remove(RECORD)
    if changes.diff:
        changes.tidy(BEFORE_CONDOR.parent, AFTER_NFTABLES.parent, STATE)


def set_fence(changes: Changes, state: str, port: int, peers: dict[str, str]) -> None:
    if state == "present":
        put_up(changes, port, peers)
    else:
        take_down(changes)


def main() -> None:
    module = AnsibleModule(
        {
            "state": {"choices": ["present", "absent"], "default": "present"},
            "port": {"type": "int", "default": 9618},
            "peers": {"type": "dict", "default": {}},
        },
        supports_check_mode=True,
    )
    cause = "the fence around HTCondor's port could not be set"
    fix = "Repair nftables on the node, or give it a build of HTCondor that needs no fence."
    converge(module, set_fence, ModuleError("fence_failed", cause, fix))


if __name__ == "__main__":
    main()
