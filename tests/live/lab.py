"""Real nodes for live tests, from the fixtures `lab` (one test) and `module_lab` (one file).

    manager, worker = lab.add("manager", "worker")       # booted Debian 13, in the site "lab"
    lab.install(STABLE)                                  # later nodes have HTCondor, to save time
    lab.site("far", subnet="10.71.1.0/24", direct=False) # the laptop has no route to this one
    [remote] = lab.add("worker", site="far")             # ranges and host names may repeat
    manager.attach_floating(); manager.site.set(hairpin=True)
    lab.write_experiment({manager: ["central-manager", "submit"], worker: ["execute"]})
    result = lab.cli("up")                               # .returncode, .stdout, .stderr
    process = lab.start_cli("up")                        # a Popen that leads a process group
    worker.run("condor_status", user=USER).stdout  # root by default; raises unless check=False
    worker.reboot(); worker.kill(); worker.replace(); worker.partition(); worker.heal()
    worker.add_interface("storage"); worker.site.set(partitioned=True)
    open_channel(worker.login())                         # the product's own SSH, from this process
    lab.run("ansible-playbook", ...); lab.start(...)     # any program, on the laptop

The laptop is the hub namespace, which nodes reach at LAPTOP. Commands run in `lab.folder`, with
`lab.home` as HOME. Root and USER (who has sudo) accept `lab.key`. Nothing has a route out, or DNS.
"""

import contextlib
import itertools
import os
import signal
import subprocess
import sys
import time
from ipaddress import IPv4Network

import pytest
import yaml

from kiso_htcondor.sites.local.image import BOOT, USER
from kiso_htcondor.sites.local.network import FLOATING_RANGE, LAPTOP, Floating, Zone
from kiso_htcondor.sites.local.sandbox import Host
from tests.live import images, newest_release
from tests.live.turns import turn_for_hosts
from tests.live.wiring import LabSandbox

__all__ = ["CLI", "LAPTOP", "RELEASES", "STABLE", "USER", "Lab", "wait_until"]

CLI = (sys.executable, "-m", "kiso_htcondor")
STABLE, UNSTABLE = "23.9.6", "25.14"  # Debian's HTCondor
RELEASES = [STABLE, pytest.param(UNSTABLE, marks=pytest.mark.long)]

_NOTHING = ("sh", "-c", "while :; do sleep 1; done")


def wait_until(condition, seconds=60):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s: {condition}"
        time.sleep(0.1)
    return value


def _checked(result, check):
    assert not check or result.returncode == 0, (
        f"{result.args} exited {result.returncode}\n{result.stdout}\n{result.stderr}"
    )
    return result


class Site:
    """One private network behind a NAT router."""

    def __init__(self, lab, name, zone):
        self.lab, self.name, self.zone = lab, name, zone
        self._offsets = itertools.count(11)

    def set(self, **switches):
        """Change `hairpin` or `partitioned`, which Zone explains."""
        assert switches.keys() <= {"hairpin", "partitioned"}
        vars(self.zone).update(switches)
        self.lab.sandbox.update_zone(self.zone)

    def next_address(self):
        return str(IPv4Network(self.zone.subnet)[next(self._offsets)])


class LabNode:
    def __init__(self, lab, site, host):
        self.lab, self.site, self.host = lab, site, host
        self.hostname, self.address = host.hostname, host.address
        self.public_address = None
        self.container_id, self.has_sshd = None, True
        self._cards = itertools.count(1)

    def __repr__(self):
        return f"<{self.hostname} at {self.address} in {self.site.name}>"

    def run(self, script, *, user="root", check=True, stdin="", timeout=180):
        """Run a shell script in the user's home, without the network."""
        home = "/root" if user == "root" else f"/home/{user}"
        command = ["podman", "exec", "--interactive", f"--user={user}", f"--workdir={home}"]
        result = subprocess.run(
            [*command, self.container_id, "sh", "-ec", script],
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
        return _checked(result, check)

    def write(self, path, text, *, user="root"):
        self.run(f"mkdir -p \"$(dirname '{path}')\"; cat >'{path}'", user=user, stdin=text)

    def install(self, *packages):
        install = "DEBIAN_FRONTEND=noninteractive apt-get install --yes"
        self.run(f"apt-get update; {install} {' '.join(packages)}")

    def login(self, user=USER):
        address = self.address if self.site.zone.direct else self.public_address
        known_hosts = self.lab.home / f"known_hosts.{self.container_id[:12]}"
        return self.lab.sandbox.login_through_hub(address, user, known_hosts)

    def attach_floating(self, address=None, *, open_ports=None):
        """Give the node a public address, or change its open TCP ports. None opens them all."""
        address = address or self.public_address or next(self.lab.floating_addresses)
        self._set_floating([Floating(address, self.address, open_ports)])
        self.public_address = address
        return address

    def detach_floating(self):
        self._set_floating([])
        self.public_address = None

    def _set_floating(self, own):
        zone = self.site.zone
        zone.floating = [f for f in zone.floating if f.private_address != self.address] + own
        self.lab.sandbox.update_zone(zone)

    def add_interface(self, site):
        """Plug the node into another site's network too, and return its address there."""
        site = self.lab.site(site)
        address = site.next_address()
        self.lab.sandbox.plug(self.host.number, site.zone, address, next(self._cards))
        return address

    def partition(self):
        """Silently drop all of eth0's traffic, the laptop's included."""
        self.lab.sandbox.set_connected(self.host.number, self.site.zone, False)

    def heal(self):
        self.lab.sandbox.set_connected(self.host.number, self.site.zone, True)

    def kill(self):
        """Cut the power. `reboot` brings the node back with its disk."""
        self._podman("stop", "--time=0")
        self.partition()

    def power_off(self):
        self._podman("stop", "--time=30")

    def reboot(self):
        self.power_off()
        # The namespace outlives the container, but a machine forgets its rules.
        namespace = self.lab.sandbox.node_namespace(self.host.number)
        subprocess.run(["nsenter", f"--net={namespace}", "nft", "flush", "ruleset"], check=True)
        self.heal()
        self._podman("start")
        if self.has_sshd:
            self.lab.sandbox.wait_for_logins([self.host])

    def replace(self, *, same_host_key=False):
        """Put a bare machine at the same address, by default with a new SSH host key."""
        key = "/etc/ssh/ssh_host_ed25519_key"
        if same_host_key:
            old = {path: self._file(path) for path in (key, f"{key}.pub")}
        self.lab.boot([self], self.lab.image)
        if same_host_key:
            for path, text in old.items():
                self.write(path, text)
            self.run("systemctl restart ssh")

    def host_key(self):
        return " ".join(self._file("/etc/ssh/ssh_host_ed25519_key.pub").split()[:2])

    def _file(self, path):
        """Even while the node is off."""
        command = f"podman cp {self.container_id}:{path} - | tar -xO"
        return subprocess.check_output(command, shell=True, text=True)

    def _podman(self, *arguments):
        command = ["podman", *arguments, self.container_id]
        _checked(subprocess.run(command, capture_output=True, text=True), True)


class Lab:
    """`packages` are added to the nodes' apt repository, which costs an image of its own."""

    def __init__(self, folder, packages=()):
        self.image = self._image_of_new_nodes = images.bare(*packages)
        self.sandbox = LabSandbox()
        self.key, self.hub = self.sandbox.key, None
        self.folder, self.home = folder / "experiment", folder / "home"
        self.sites, self.nodes = {}, []
        self.floating_addresses = map(str, itertools.islice(FLOATING_RANGE.hosts(), 10, None))
        self.allows_vulnerable = False  # in every entry that `write_experiment` writes
        self._processes = []

    def __enter__(self):
        self.folder.mkdir(parents=True)
        (self.home / ".ssh").mkdir(parents=True, mode=0o700)
        with contextlib.ExitStack() as stack:
            stack.enter_context(turn_for_hosts())
            stack.callback(self.sandbox.destroy)
            self.sandbox.prepare(self.image)
            self.hub = self.sandbox.hub
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        with self._cleanup:
            for process in self._processes:
                if process.poll() is None:
                    _kill_group(process)

    def site(self, name, *, subnet=None, direct=True, hairpin=False):
        """Return the site, making it at first use. Sites with `direct` need different subnets."""
        if name not in self.sites:
            number = len(self.sites) + 1
            zone = Zone(number, subnet or f"10.71.{number}.0/24", direct, hairpin)
            routed = [IPv4Network(s.zone.subnet) for s in self.sites.values() if s.zone.direct]
            assert not (direct and any(map(IPv4Network(zone.subnet).overlaps, routed)))
            self.sandbox.update_zone(zone)
            self.sites[name] = Site(self, name, zone)
        return self.sites[name]

    def install(self, release=STABLE):
        """Give the nodes that are added from now on this HTCondor, not yet configured."""
        if release == STABLE:
            self._image_of_new_nodes = images.with_condor()
        else:
            self._image_of_new_nodes = newest_release.image(self.image)
            self.allows_vulnerable = True  # a mirror of unstable may lack the latest fixes

    def add(self, *hostnames, site="lab", systemd=True):
        """Boot nodes, all at once. Without `systemd` a node runs nothing, not even sshd."""
        site = self.site(site)
        added = [
            LabNode(self, site, Host(number, hostname, site.zone, site.next_address()))
            for number, hostname in enumerate(hostnames, len(self.nodes) + 1)
        ]
        self.nodes += added
        for node in added:
            node.has_sshd = systemd
        self.boot(added, self._image_of_new_nodes)
        return added

    def boot(self, nodes, image, command=(BOOT,)):
        hosts, has_sshd = [node.host for node in nodes], nodes[0].has_sshd
        self.sandbox.boot(hosts, image, command if has_sshd else _NOTHING)
        self.sandbox.wait_for_logins(hosts if has_sshd else [])
        containers = self.sandbox.containers.find()
        for node in nodes:
            node.container_id = containers[node.host.number].id

    def write_experiment(
        self, labels, entries=None, *, user=USER, machine_keys=None, name="experiment.yml", **more
    ):
        """Write a file with `kind: ssh` sites for `labels`, which maps nodes to their labels.

        Without `entries`, each label is the name of a kind. `machine_keys` maps nodes to further
        keys. In a site that is not `direct`, the first public node is the gateway.
        """
        sites = {}
        for node, node_labels in labels.items():
            machine = {"labels": list(node_labels), "address": node.address}
            if node.public_address:
                machine["public_address"] = node.public_address
            if not node.site.zone.direct and node.site.zone.floating:
                machine["gateway"] = f"{user}@{node.site.zone.floating[0].address}"
            sites.setdefault(node.site.name, []).append(
                machine | (machine_keys or {}).get(node, {})
            )
        if entries is None:
            kinds = dict.fromkeys(itertools.chain(*labels.values()))
            entries = [{"kind": kind, "labels": [kind]} for kind in kinds]
        if self.allows_vulnerable:
            entries = [{**entry, "allow_vulnerable": True} for entry in entries]
        login = {"kind": "ssh", "user": user, "key": str(self.key)}
        document = {
            "name": "lab",
            "sites": [
                {"name": site, **login, "resources": {"machines": machines}}
                for site, machines in sites.items()
            ],
            "deployment": {"htcondor": entries},
            **more,
        }
        path = self.folder / name
        path.write_text(yaml.safe_dump(document, sort_keys=False))
        return path

    def start(self, *command, cwd=None, env=None, **options):
        """Start a program on the laptop. It is killed, with its group, when the lab closes."""
        outside = {"SSH_AUTH_SOCK", "http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"}
        environment = {name: value for name, value in os.environ.items() if name not in outside}
        environment |= {"HOME": self.home, "XDG_STATE_HOME": self.home / "state", **(env or {})}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            ["nsenter", f"--net={self.hub}", *map(str, command)],
            cwd=cwd or self.folder,
            env={name: str(value) for name, value in environment.items()},
            **{"text": True, "start_new_session": True, **pipes, **options},
        )
        self._processes.append(process)
        return process

    def run(self, *command, check=False, stdin="", timeout=400, **options):
        process = self.start(*command, **options)
        try:
            output = process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            _kill_group(process)
            raise AssertionError(f"{command} hung:\n{process.communicate(timeout=10)}") from None
        return _checked(subprocess.CompletedProcess(command, process.returncode, *output), check)

    def start_cli(self, *arguments, **options):
        return self.start(*CLI, *arguments, **options)

    def cli(self, *arguments, **options):
        return self.run(*CLI, *arguments, **options)


def _kill_group(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
