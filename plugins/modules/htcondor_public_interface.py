#!/usr/bin/python
"""Put a public address on a second card, now and at every boot, without touching other routes."""

from __future__ import annotations

DOCUMENTATION = """
module: htcondor_public_interface
short_description: Put a public IPv4 address on a second network card
extends_documentation_fragment: kiso_htcondor.pool.role.htcondor_public_interface
"""
EXAMPLES = """
- name: Take the address away
  kiso_htcondor.pool.htcondor_public_interface:
    state: absent
"""

import re
import shutil
from ipaddress import IPv4Address, IPv4Interface
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.htcondor.changes import Changes, converge
from ..module_utils.htcondor.commands import ask
from ..module_utils.htcondor.errors import ModuleError, parsing_options

SERVICE = "htcondor-public-interface.service"
UNIT = Path("/etc/systemd/system", SERVICE)
SCRIPT = Path("/usr/local/sbin/htcondor-public-interface")
UNMANAGED = Path("/etc/NetworkManager/conf.d/90-htcondor-public-interface.conf")
TABLE = "9618"

UNIT_TEXT = f"""\
[Unit]
Description=Public address for HTCondor
After=network.target NetworkManager.service
Before=condor.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh {SCRIPT} up
ExecStop=/bin/sh {SCRIPT} down

[Install]
WantedBy=multi-user.target
"""

# Otherwise NetworkManager tries DHCP on the card, and clears its addresses each time that fails.
UNMANAGED_TEXT = """\
[device-htcondor-public-interface]
match-device=mac:{mac}
managed=0
"""

SCRIPT_TEXT = """\
# Written by the role htcondor_public_interface.
find_card() {{
    card=$(ip -oneline link | sed -n 's|^[0-9]*: \\([^:@]*\\).*link/ether {mac} .*|\\1|p')
    card=${{card%%[[:space:]]*}}
    [ -n "$card" ]
}}

while ip rule del from {address} table {table} 2>/dev/null; do :; done
if [ "$1" = down ]; then
    ip route flush table {table} 2>/dev/null
    if find_card; then
        ip route del default via {gateway} dev "$card" metric 65000
        ip address del {interface} dev "$card"
    fi
    exit 0
fi

# A card that was just plugged in takes a moment to appear.
tries=0
until find_card; do
    tries=$((tries + 1))
    [ $tries -lt 20 ] || {{ echo "no network card has the address {mac}" >&2; exit 1; }}
    sleep 1
done
nmcli device set "$card" managed no 2>/dev/null
set -e
ip link set "$card" up
ip address replace {interface} dev "$card"
ip route replace {subnet} dev "$card" table {table}
ip route replace default via {gateway} dev "$card" table {table}
# Replies must leave by this card. systemd-networkd deletes others' rules, but not the kernel's.
ip rule add from {address} table {table} priority {table} protocol kernel
# HTCondor dials from no particular address. With IPv6 management this is its only IPv4 way out;
# with IPv4 management the existing default route wins.
ip route replace default via {gateway} dev "$card" metric 65000
"""


def wanted_files(mac: str, address: str, prefix_length: int, gateway: str) -> dict[Path, str]:
    """Raise ValueError for anything but addresses, since these values go into a script."""
    mac = mac.lower()
    if not re.fullmatch(r"([0-9a-f]{2}:){5}[0-9a-f]{2}", mac):
        raise ValueError(f"{mac!r} is not a hardware address")
    interface = IPv4Interface(f"{address}/{prefix_length}")
    if IPv4Address(gateway) not in interface.network:
        raise ValueError(f"the gateway {gateway} is outside {interface.network}")
    script = SCRIPT_TEXT.format(
        mac=mac,
        address=interface.ip,
        interface=interface,
        subnet=interface.network,
        gateway=gateway,
        table=TABLE,
    )
    files = {SCRIPT: script, UNIT: UNIT_TEXT}
    if UNMANAGED.parent.is_dir():
        files[UNMANAGED] = UNMANAGED_TEXT.format(mac=mac)
    return files


def is_running(address: str) -> bool:
    questions = (
        ["systemctl", "is-enabled", SERVICE],
        ["ip", "-oneline", "address", "show", "to", address],
        ["ip", "rule", "show", "from", address, "table", TABLE],
        ["ip", "route", "show", "default", "table", TABLE],
    )
    return all(ask(*question) for question in questions)


def remove(changes: Changes) -> None:
    if changes.announce("take the address off its card"):
        ask("systemctl", "disable", "--now", SERVICE)
        ask("sh", str(SCRIPT), "down")  # a start that failed has no stop
    # The old script goes last, because only it knows the old address.
    changes.remove(UNIT, UNMANAGED, SCRIPT)
    if not changes.check_mode:
        ask("systemctl", "daemon-reload")
        ask("systemctl", "reset-failed", SERVICE)


def install(changes: Changes, files: dict[Path, str], address: str, mac: str) -> None:
    for path, text in files.items():
        changes.write(path, text)
    try:
        changes.run("systemctl", "enable", "--now", SERVICE)
    except OSError as error:
        raise ModuleError(
            "card_failed",
            f"cannot put {address} on the card {mac}",
            "If `ip link` does not list that card, reboot the node.",
            ask("journalctl", "--output=cat", "--lines=8", "-u", SERVICE) or str(error),
        ) from error


def set_interface(changes: Changes, state: str, **card: Any) -> None:
    files: dict[Path, str] = {}
    if state == "present":
        with parsing_options("Correct the htcondor_public_interface_ values."):
            files = wanted_files(**card)
        for program in ("ip", "systemctl"):
            if not shutil.which(program):
                fix = "Use an image with iproute2 and systemd."
                raise ModuleError("system_unsupported", f"the node has no `{program}`", fix)
    installed = {path: path.read_text() for path in (UNIT, SCRIPT, UNMANAGED) if path.exists()}
    if installed == files and (not files or is_running(card["address"])):
        return
    if installed:
        remove(changes)
    if files:
        install(changes, files, card["address"], card["mac"])


def main() -> None:
    keys = ("mac", "address", "prefix_length", "gateway")
    module = AnsibleModule(
        argument_spec={
            "state": {"choices": ["present", "absent"], "default": "present"},
            "mac": {},
            "address": {},
            "prefix_length": {"type": "int"},
            "gateway": {},
        },
        required_if=[("state", "present", keys)],
        supports_check_mode=True,
    )
    cause, fix = "the public address cannot be set", "Repair that on the node."
    converge(module, set_interface, ModuleError("node_error", cause, fix))


if __name__ == "__main__":
    main()
