"""A rehearsal from a stand-in for a Mac: a user with no root, who has only the engine's socket.

That user has a network with no way out, a home that the engine cannot see, and few programs.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import pytest

from tests.live import images
from tests.live.lab import wait_until
from tests.live.rehearsals import FAR_WORKER, MANAGER, WORKER, Rehearsed, site
from tests.manual import CHECKOUT, lines

pytestmark = pytest.mark.long

NOBODY = 65534
PROGRAMS = "ssh ssh-keygen ssh-add sh bash rm ls cat env test"
APART = """
mount -t tmpfs -o mode=755 none /mnt; cd /mnt; mkdir checkout packages bin engine home
mount --bind "$1" checkout; mount --bind "$2" packages; mount --bind "$3" engine
for program in $4; do ln -s "$(command -v $program)" bin/; done
printf '#!/bin/sh\\nexec /usr/bin/python3 -m kiso_htcondor "$@"\\n' >bin/kiso-htcondor
chmod +x bin/kiso-htcondor
cp -r checkout/examples/sweep home/; rm -rf home/sweep/results; chown -R 65534 home
for hidden in /run /var/lib /tmp; do mount -t tmpfs none $hidden; done
echo ready; exec sleep 1800
"""
CGROUP_TREES = Path("/sys/fs/cgroup"), Path("/sys/fs/cgroup/unified")
USER_SESSION = """
echo $$ >"$2/cgroup.procs"; chown -R 65534:65534 "$1" "$2"
echo nobody:2000000:65536 >"$1/ids"
for file in subuid subgid; do mount --bind "$1/ids" /etc/$file; done
exec unshare --cgroup sh -ec '
    umount --recursive /sys/fs/cgroup; mount -t cgroup2 cgroup2 /sys/fs/cgroup
    for own in /run /tmp; do mount -t tmpfs none $own; done
    mkdir -p /run/systemd/system; install -d -m 700 -o 65534 /run/user/65534; cd /
    exec setpriv --reuid=65534 --regid=65534 --clear-groups env --ignore-environment \
        PATH=/usr/sbin:/usr/bin HOME="$0/home" XDG_RUNTIME_DIR=/run/user/65534 sh -ec "
        /usr/lib/systemd/systemd --user --unit=basic.target &
        until systemctl --user is-active --quiet dbus.socket 2>/dev/null; do sleep 0.1; done
        exec systemd-run --user --wait --property=Delegate=yes \
            podman --storage-driver=overlay system service --time=1800 unix://$0/socket"' "$1"
"""


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def docker(folder):
    """Return its client's variables. It has no network, as the base image has the packages."""
    (folder / "daemon.json").write_text("{}")
    options = [f"--host=unix://{folder}/socket", f"--config-file={folder}/daemon.json"]
    options += [
        f"--data-root={folder}/root",
        f"--exec-root={folder}/run",
        f"--pidfile={folder}/pid",
    ]
    try:
        with running("unshare", "--net", "dockerd", "--iptables=false", "--bridge=none", *options):
            env = os.environ | {"DOCKER_HOST": f"unix://{folder}/socket"}
            wait_until(lambda: not subprocess.run(["docker", "ps"], env=env).returncode)
            load = ["sh", "-c", 'podman save "$0" | docker load', images.bare()]
            subprocess.run(load, env=env, check=True)
            try:
                yield {"DOCKER_HOST": "unix:///mnt/engine/socket"}
            finally:
                subprocess.run(["sh", "-c", "docker ps -aq | xargs -r docker rm -f"], env=env)
    finally:
        subprocess.run(["umount", folder / "run/netns/default"], capture_output=True)


@contextlib.contextmanager
def podman(folder):
    with running("podman", "system", "service", "--time=1800", f"unix://{folder}/socket"):
        wait_until((folder / "socket").exists)
        yield {"CONTAINER_HOST": "unix:///mnt/engine/socket"}


@contextlib.contextmanager
def rootless_podman(folder):
    """As in `podman machine`: a user's own, under that user's systemd, on cgroup v2."""
    group = (
        next(each for each in CGROUP_TREES if (each / "cgroup.controllers").exists()) / folder.name
    )
    group.mkdir()
    (folder / "home").mkdir()
    podman = ["podman", f"--url=unix://{folder}/socket"]
    try:
        apart = ["unshare", "--net", "--mount", "sh", "-ec", USER_SESSION, "sh", folder, group]
        with running(*apart):
            wait_until((folder / "socket").exists)
            load = ["sh", "-c", 'podman save "$0" | "$@" load', images.bare(), *podman]
            subprocess.run(load, check=True)
            yield {"CONTAINER_HOST": "unix:///mnt/engine/socket"}
    finally:
        (group / "cgroup.kill").write_text("1")
        wait_until(lambda: "populated 0" in (group / "cgroup.events").read_text())
        subprocess.run(["find", group, "-depth", "-type", "d", "-delete"], check=True)


class Mac:
    def __init__(self, process, engine, socket, variables):
        self.engine, self.socket = engine, socket
        self.project = Path(f"/proc/{process.pid}/root/mnt/home/sweep")
        self._enter = ["nsenter", f"--target={process.pid}", "--mount", "--net"]
        self._enter += [
            f"--setuid={NOBODY}",
            f"--setgid={NOBODY}",
            "/usr/bin/env",
            "--ignore-environment",
        ]
        own = {"PATH": "/mnt/bin", "HOME": "/mnt/home", "PYTHONPATH": "/mnt/checkout:/mnt/packages"}
        own |= {"KISO_HTCONDOR_BASE_IMAGE": images.bare(), "LANG": "C.UTF-8", **variables}
        self._enter += ["--chdir=/mnt/home/sweep", *map("=".join, own.items())]

    def type(self, line, status=0):
        command = [*self._enter, "/bin/sh", "-c", line]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600)
        assert done.returncode == status, f"{line}\n{done.stdout}{done.stderr}"
        return done


@pytest.fixture(params=[docker, podman, rootless_podman], ids=lambda engine: engine.__name__)
def mac(request, turn_to_rehearse):
    name = request.param.__name__.removeprefix("rootless_")
    folder = Path(tempfile.mkdtemp(dir="/var/tmp"))
    folder.chmod(0o755)
    shared = CHECKOUT, sysconfig.get_path("purelib"), folder, f"{PROGRAMS} {name}"
    apart = ["unshare", "--net", "--mount", "sh", "-ec", APART, "sh", *shared]
    with request.param(folder) as variables, running(*apart, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == "ready\n"
        mac = Mac(process, name, folder / "socket", variables)
        try:
            yield mac
        finally:
            mac.socket.chmod(0o666)
            mac.type("kiso-htcondor down --local --force")
    shutil.rmtree(folder)


def test_the_readmes_command_and_then_two_sites_behind_nat(mac):
    line = lines("README.md", "--up --down --local")[-1]
    mac.socket.chmod(0)
    assert "you have no right to use" in mac.type(line, status=2).stderr
    mac.socket.chmod(0o666)

    mac.type(line)

    [output] = (mac.project / "results").iterdir()
    assert (output / "files/balance-10-2.txt").read_text() == "1210.00\n"
    assert (
        "kiso-htcondor-" not in mac.type(f"{mac.engine} ps --all --format '{{{{.Names}}}}'").stdout
    )

    sites = site("home", MANAGER, WORKER), site("away", FAR_WORKER)
    Rehearsed(mac.project / "experiment.yml", *sites)
    mac.type("kiso-htcondor up --local")
    mac.type("rm -r ~/.local")
    status = json.loads(mac.type("kiso-htcondor status --local --json").stdout)
    assert [node["state"] for node in status["nodes"]] == ["ready"] * 3
    hub = mac.type(f"{mac.engine} ps --quiet --filter name=-hub").stdout.strip()
    assert "default" not in mac.type(f"{mac.engine} exec {hub} ip route").stdout
    mac.type("kiso-htcondor down --local")
    assert (
        "kiso-htcondor-" not in mac.type(f"{mac.engine} ps --all --format '{{{{.Names}}}}'").stdout
    )
