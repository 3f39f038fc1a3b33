#!/usr/bin/python
"""Open TCP ports, and close those that were opened here before and are no longer wanted."""

from __future__ import annotations

DOCUMENTATION = """
module: htcondor_firewall
short_description: Open TCP ports in whichever firewall filters
extends_documentation_fragment: kiso_htcondor.pool.role.htcondor_firewall
"""
EXAMPLES = """
- name: Open the ports of HTCondor and NFS
  kiso_htcondor.pool.htcondor_firewall:
    ports: [9618, 2049]
"""

from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.htcondor import nftables
from ..module_utils.htcondor.changes import Changes, converge
from ..module_utils.htcondor.commands import has_systemd
from ..module_utils.htcondor.errors import ModuleError, parsing_options
from ..module_utils.htcondor.files import STATE, read_record, record_text
from ..module_utils.htcondor.firewalls import filtering

RECORD = STATE / "firewall.json"
SCRIPT = Path("/usr/local/libexec/kiso-htcondor-firewall")
UNIT = Path("/etc/systemd/system/kiso-htcondor-firewall.service")
TABLE = "ip kiso_htcondor"
UNIT_TEXT = f"""[Unit]
Description=Open HTCondor's ports after the firewall has loaded its rules
After=nftables.service iptables.service netfilter-persistent.service
Before=condor.service
PartOf=nftables.service
ReloadPropagatedFrom=nftables.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=-/bin/sh {SCRIPT}
ExecReload=-/bin/sh {SCRIPT}

[Install]
WantedBy=multi-user.target nftables.service
"""


def open_again_at_boot(changes: Changes, commands: list[str]) -> None:
    """Through a unit of our own, which leaves the administrator's rule files alone."""
    if commands:
        changes.write(SCRIPT, "\n".join(commands) + "\n")
        if not UNIT.exists():
            changes.write(UNIT, UNIT_TEXT)
            changes.run("systemctl", "enable", "--now", UNIT.name)
    elif UNIT.exists():
        changes.run("systemctl", "disable", "--now", UNIT.name)
        changes.remove(UNIT, SCRIPT)


def shortcut_rules(shortcuts: list[dict[str, Any]]) -> str:
    lines = [f"add table {TABLE}", f"delete table {TABLE}", f"add table {TABLE}"]
    lines.append(f"add chain {TABLE} out {{ type nat hook output priority -100; }}")
    lines += [
        f"add rule {TABLE} out ip daddr {IPv4Address(each['public'])} tcp dport {each['port']}"
        f" dnat to {IPv4Address(each['private'])}"
        for each in shortcuts
    ]
    return "; ".join(lines)


def set_ports(changes: Changes, wanted: set[int]) -> list[str]:
    """Return the commands to run at boot."""
    opened = read_record(RECORD, "opened").get("opened", {})
    firewalls = filtering()
    to_open = [(each, port) for each in firewalls for port in sorted(wanted - each.ports)]
    for firewall in firewalls:
        for port in firewall.ports.intersection(opened.get(firewall.name, ())) - wanted:
            if changes.announce(f"close {port}/tcp in {firewall.name}"):
                firewall.close(port)
            opened[firewall.name].remove(port)
    for firewall, port in to_open:
        opened[firewall.name] = sorted({port, *opened.get(firewall.name, ())})
    # Noted first, so that a run which is killed here can still be undone.
    if any(opened.values()):
        changes.write(RECORD, record_text({"opened": opened}))
    else:
        changes.remove(RECORD)
    for firewall, port in to_open:
        if changes.announce(f"open {port}/tcp in {firewall.name}"):
            firewall.open(port)
    commands = [each.at_boot(port) for each in firewalls for port in sorted(wanted)]
    return [command for command in commands if command]


def set_firewall(changes: Changes, ports: list[int], shortcuts: list[dict[str, Any]]) -> None:
    with parsing_options("Give each shortcut two IPv4 addresses."):
        rules = shortcut_rules(shortcuts)
    commands = set_ports(changes, set(ports))
    if shortcuts:
        nftables.load(changes, TABLE, rules)
        commands.append(f"nft '{rules}'")
    else:
        nftables.delete(changes, TABLE)
    if has_systemd():
        open_again_at_boot(changes, commands)


def main() -> None:
    address = {"type": "str", "required": True}
    shortcut = {"public": address, "private": address, "port": {"type": "int", "required": True}}
    module = AnsibleModule(
        {
            "ports": {"type": "list", "elements": "int", "default": [9618]},
            "shortcuts": {"type": "list", "elements": "dict", "options": shortcut, "default": []},
        },
        supports_check_mode=True,
    )
    cause = "the firewall could not be changed"
    fix = f"Open TCP {module.params['ports']} on the node by hand, or repair its firewall."
    converge(module, set_firewall, ModuleError("firewall_failed", cause, fix))


if __name__ == "__main__":
    main()
