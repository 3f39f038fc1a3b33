"""What a stand-in testbed does to the network. Live tests use a router that really does it."""


class RecordingRouter:
    """Machines are whatever the test gave the stand-in."""

    def __init__(self):
        self.floating = {}  # public address to (machine, open TCP ports or None for all)
        self.cards = {}  # hardware address to machine
        self.routed = set()

    def translate(self, address, machine, open_ports):
        self.floating[address] = (machine, open_ports)

    def stop_translating(self, address):
        del self.floating[address]

    def plug(self, machine, mac):
        self.cards[mac] = machine

    def unplug(self, mac):
        del self.cards[mac]

    def route(self, addresses):
        """Let the Internet reach these addresses on the cards' network, and no others."""
        self.routed = set(addresses)
