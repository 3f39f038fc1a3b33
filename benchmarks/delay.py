"""A long way between the laptop and a site, by vde's wirefilter, which needs no netem."""

from kiso_htcondor.nodes.local.network import LAPTOP
from tests.live.lab import wait_until


def add_delay(lab, site, round_trip_ms):
    link, socket = f"zone{site.zone.number}", lab.sandbox.folder / "vde"
    commands = [
        *(f"tuntap add {tap} mode tap" for tap in ("far", "near")),
        "link add slow type bridge",
        f"address flush dev {link}",
        *(f"link set {port} master slow up" for port in (link, "far")),
        *(f"link set {device} up" for device in ("slow", "near")),
        f"address add {LAPTOP} peer 169.254.0.{site.zone.number} dev near",
    ]
    lab.run("ip", "-batch", "-", stdin="\n".join(commands) + "\n", check=True)
    lab.start("vde_switch", "--hub", "--tap", "far", "--sock", socket)
    wait_until((socket / "ctl").exists)
    lab.start("wirefilter", "-v", f"{socket}:tap://near", "-d", round_trip_ms // 2)
    site.set()
