"""Makes a stand-in testbed's decisions real in the lab. Machines are the lab's nodes."""

import subprocess

from kiso_htcondor.sites.local.network import Floating
from tests.stand_ins.router import RecordingRouter

CARD_SUBNET = "203.0.113.128/28"


class LabRouter(RecordingRouter):
    def __init__(self, lab):
        super().__init__()
        self._lab = lab
        self._card_site = lab.site("public-cards", subnet=CARD_SUBNET, direct=False)
        self._names = {}

    def translate(self, address, machine, open_ports):
        super().translate(address, machine, open_ports)
        machine.attach_floating(address, open_ports=open_ports)

    def stop_translating(self, address):
        self.floating[address][0].detach_floating()
        super().stop_translating(address)

    def plug(self, machine, mac):
        """The card comes bare and down, and the node's first network refuses foreign sources."""
        super().plug(machine, mac)
        address = machine.add_interface(self._card_site.name)
        name = self._names[mac] = machine.run(f"ip -o address show to {address}").stdout.split()[1]
        machine.run(f"ip address flush dev {name}; ip link set {name} down address {mac}")
        zone = machine.site.zone
        self._insert_rule(zone, f'iifname "lan" ip saddr != {zone.subnet} drop')

    def unplug(self, mac):
        self.cards[mac].run(f"ip link delete {self._names.pop(mac)}")
        super().unplug(mac)

    def route(self, addresses):
        super().route(addresses)
        zone = self._card_site.zone
        zone.floating = [Floating(address, address) for address in addresses]
        self._lab.sandbox.update_zone(zone)
        for address in addresses:
            self._insert_rule(zone, f"ip daddr {address} accept")

    def _insert_rule(self, zone, rule):
        router = self._lab.sandbox.namespace(zone.router)
        command = ["nsenter", f"--net={router}", "nft", f"insert rule ip router transit {rule}"]
        subprocess.run(command, check=True)
