"""A rehearsal's sandbox, with what only tests need: root's way into it, and further cables.

A test host's network namespace is kept in the hub. So its cards outlive a reboot, as a machine's
do, and its image needs no `ip`.
"""

import secrets
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

from kiso_htcondor.model.login import SshLogin
from kiso_htcondor.sites.local import network
from kiso_htcondor.sites.local.containers import HUB
from kiso_htcondor.sites.local.image import BOOT
from kiso_htcondor.sites.local.sandbox import Sandbox
from tests.live import images

# Seconds after which podman stops a container, should the test run be killed outright.
LIFETIME = 3600
_BRIDGE_FILTER = "/proc/sys/net/bridge/bridge-nf-call-iptables"


class LabSandbox(Sandbox):
    engine = images.PODMAN

    def __init__(self):
        identity = f"lab{secrets.token_hex(4)}"
        super().__init__(identity, Path("/run", f"kiso-htcondor-{identity}"))  # short, for sockets

    @cached_property
    def _hub_process(self):
        return images.podman("inspect", "--format={{.State.Pid}}", self.containers.name_of(HUB))

    @property
    def hub(self):
        return Path("/proc", self._hub_process, "ns/net")

    def namespace(self, name):
        return Path("/proc", self._hub_process, "root/run/netns", name)

    def node_namespace(self, number):
        return self.namespace(f"node{number}")

    def prepare(self, image):
        self.start_hub(image, [f"--timeout={LIFETIME}"])
        self.in_hub(network.script([]))
        # Or the NAT of a test's own Docker in the hub would meet each zone's traffic twice.
        unfilter = f"[ ! -e {_BRIDGE_FILTER} ] || echo 0 >{_BRIDGE_FILTER}"
        subprocess.run(["nsenter", f"--net={self.hub}", "sh", "-c", unfilter], check=True)

    def in_hub(self, script):
        enter = [
            "nsenter",
            f"--target={self._hub_process}",
            "--mount",
            "--net",
            "--pid",
            "/bin/sh",
            "-e",
        ]
        env = {"PATH": "/usr/sbin:/usr/bin"}
        done = subprocess.run(enter, input=script, capture_output=True, text=True, env=env)
        assert not done.returncode, f"{script}\n{done.stderr}"
        return done.stdout

    def update_zone(self, zone):
        self.in_hub(network.zone_script(zone))

    def plug(self, number, zone, address, card=0):
        """Give the node the interface eth<card>. The first one has the default route."""
        port, bridge, mac, prefixed, router = network.cable(number, zone, address, card).values()
        inside = f"nsenter --net=/run/netns/node{number} ip"
        self.in_hub(f"""
            [ -e /run/netns/node{number} ] || ip netns add node{number}
            ip link add {port} type veth peer name eth{card} address {mac} netns node{number}
            ip link set {port} master {bridge} up
            {inside} address add {prefixed} dev eth{card}
            for link in lo eth{card}; do {inside} link set $link up; done
            [ {card} != 0 ] || {inside} route add default via {router}
        """)

    def unplug(self, number):
        """The kernel frees a namespace's links late, and a successor needs their names now."""
        self.in_hub(f"""
            ip -brief link | grep -o '^node{number}-[0-9]*' | xargs -rn1 ip link delete
            [ ! -e /run/netns/node{number} ] || ip netns delete node{number}
        """)

    def set_connected(self, number, zone, connected):
        """Pass or silently drop all traffic of its first interface."""
        master = f"master {zone.bridge}" if connected else "nomaster"
        self.in_hub(f"ip link set node{number}-0 {master}")

    def boot(self, hosts, image, command=(BOOT,)):
        """Power on fresh nodes, in place of any that have their numbers."""

        def start(host):
            options = [f"--network=ns:{self.node_namespace(host.number)}", f"--timeout={LIFETIME}"]
            options += [f"--hostname={host.hostname}", "--no-hosts", "--dns=none"]
            options += ["--cap-add=NET_RAW,SETFCAP", *self.identity_of(host)]  # for other firewalls
            self.containers.start_node(host.number, options, image, *command)

        self.remove([host.number for host in hosts])
        for host in hosts:
            self.unplug(host.number)
            self.plug(host.number, host.zone, host.address)
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(start, hosts))

    def login_through_hub(self, address, user, known_hosts):
        proxy = f"nsenter --target={self._hub_process} --mount --net {network.RELAY}"
        keys = {"key": str(self.key), "known_hosts": str(known_hosts)}
        return SshLogin(address, user, proxy_command=proxy, use_ssh_config=False, **keys)
