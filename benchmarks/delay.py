"""A long way between the laptop and a site, by vde's wirefilter, which needs no netem."""

import sys

from kiso_htcondor.sites.local.network import LAPTOP
from tests.live.lab import wait_until

DIAL = """import socket, sys, time
started = time.monotonic()
socket.socket().connect((sys.argv[1], 22))
print(time.monotonic() - started)
"""


def add_delay(lab, site, round_trip_ms):
    link, socket = f"zone{site.zone.number}", lab.sandbox.folder / "vde"
    commands = [
        *(f"tuntap add {tap} mode tap" for tap in ("far", "near")),
        "link add slow type bridge",
        "link set slow arp off",  # or it would answer for the laptop, past the delay
        f"address flush dev {link}",
        *(f"link set {port} master slow up" for port in (link, "far")),
        *(f"link set {device} up" for device in ("slow", "near")),
        f"address add {LAPTOP} peer 169.254.0.{site.zone.number} dev near",
    ]
    lab.run("ip", "-batch", "-", stdin="\n".join(commands) + "\n", check=True)
    # Where br_netfilter is loaded, bridged packets meet the hub's firewall.
    lab.run("nft", "add rule ip router transit iifname slow oifname slow accept", check=True)
    lab.start("vde_switch", "--hub", "--tap", "far", "--sock", socket)
    wait_until((socket / "ctl").exists)
    lab.start("wirefilter", "-v", f"{socket}:tap://near", "-d", round_trip_ms // 2)
    site.set()
    for _ in range(2):  # the first call also waits for wirefilter and for ARP
        seconds = lab.run(sys.executable, "-c", DIAL, lab.nodes[0].address, check=True).stdout
    assert 0.9 < float(seconds) * 1000 / round_trip_ms < 1.5, f"a round trip takes {seconds} s"
