#!/usr/bin/python
"""Put a public address on a second card, now and at every boot, without touching other routes."""

from __future__ import annotations

import re
from ipaddress import IPv4Address, IPv4Interface
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: htcondor_public_interface
short_description: Put a public IPv4 address on a second network card
description: Installs and starts a systemd unit that sets the address and its source routing.
author: kiso-htcondor
options:
  state:
    description: Whether the address is set.
    type: str
    choices: [present, absent]
    default: present
  mac: {description: The card's hardware address., type: str}
  address: {description: The public address., type: str}
  prefix_length: {description: The prefix length of its subnet., type: int}
  gateway: {description: The router of its subnet., type: str}
"""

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


def is_running(module: AnsibleModule, address: str) -> bool:
    questions = (
        ["ip", "-oneline", "address", "show", "to", address],
        ["ip", "rule", "show", "from", address, "table", TABLE],
        ["ip", "route", "show", "default", "table", TABLE],
    )
    enabled = module.run_command(["systemctl", "is-enabled", SERVICE])[0] == 0
    return enabled and all(module.run_command(question)[1] for question in questions)


def remove(module: AnsibleModule) -> None:
    if UNIT.exists():
        # The old script goes last, because only it knows the old address.
        module.run_command(["systemctl", "disable", "--now", SERVICE])
    if SCRIPT.exists():
        module.run_command(["sh", str(SCRIPT), "down"])  # a start that failed has no stop
    for path in (UNIT, UNMANAGED, SCRIPT):
        if path.exists():
            path.unlink()
    module.run_command(["systemctl", "daemon-reload"])
    module.run_command(["systemctl", "reset-failed", SERVICE])


def install(module: AnsibleModule, files: dict[Path, str]) -> None:
    for path, text in files.items():
        path.write_text(text)
        path.chmod(0o644)
    status, _, complaint = module.run_command(["systemctl", "enable", "--now", SERVICE])
    if status != 0:
        journal = module.run_command(["journalctl", "--output=cat", "--lines=8", "-u", SERVICE])[1]
        module.fail_json(
            msg=f"cannot put {module.params['address']} on the card {module.params['mac']}",
            fix="If `ip link` does not list that card, reboot the node. Then run `up` again.",
            evidence=journal or complaint,
        )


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
    installed = {path: path.read_text() for path in (UNIT, SCRIPT, UNMANAGED) if path.exists()}
    files: dict[Path, str] = {}
    if module.params["state"] == "present":
        try:
            files = wanted_files(*(module.params[key] for key in keys))
        except ValueError as error:
            module.fail_json(msg=str(error), fix="Correct the htcondor_public_interface_ values.")
        for program in ("ip", "systemctl"):
            if not module.get_bin_path(program):
                module.fail_json(
                    msg=f"the node has no `{program}`",
                    fix="Use an image with iproute2 and systemd.",
                )
    if installed == files and (not files or is_running(module, module.params["address"])):
        module.exit_json(changed=False)
    if not module.check_mode:
        if installed:
            remove(module)
        if files:
            install(module, files)
    module.exit_json(changed=True)


if __name__ == "__main__":
    main()
