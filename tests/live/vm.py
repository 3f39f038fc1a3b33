"""Virtual machines in a lab, for what a container cannot do: NFS, Docker and memory limits.

    submit, worker = add_machines(lab, "submit", "worker")

They are emulated in software, so that they run anywhere, and about ten times slower than a
container. Each is plugged into its site's bridge, and so has no route out.
"""

import hashlib
import shlex
import subprocess
import tempfile
from pathlib import Path

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.file_lock import locked
from kiso_htcondor.remote.connect import open_channel
from tests.live.lab import USER, wait_until

CACHE = Path.home() / ".cache/kiso-htcondor-tests"
CUSTOMIZE = Path(__file__).with_name("vm_customize.sh")
INSTALLED = (
    "busybox-static ca-certificates dbus docker-registry iproute2 "
    "linux-image-cloud-amd64 openssh-server procps python3 python3-apt sudo systemd systemd-sysv"
)
# `up` installs these. What they depend on is there already, and they are stored unpacked,
# because emulation makes every package cost seconds.
OFFERED = "condor docker-cli docker.io nfs-common nfs-kernel-server"

SMALL_INITRD = """
mkdir -p "$1/etc/initramfs-tools/conf.d"
printf 'MODULES=list\\nCOMPRESS=gzip\\nRESUME=none\\n' >"$1/etc/initramfs-tools/conf.d/small"
"""
FINISH = r"""
cd "$1"
# Debian 13 has no Apptainer.
micromamba create --yes --quiet --always-copy --override-channels --channel conda-forge \
    --prefix "$1/opt/apptainer" --relocate-prefix /opt/apptainer apptainer
echo 'binary path = /opt/apptainer/bin:/usr/bin:/usr/sbin' \
    >>opt/apptainer/etc/apptainer/apptainer.conf
ln -s /opt/apptainer/bin/apptainer usr/bin/
for package in srv/packages/*.deb; do
    dpkg-deb --raw-extract $package unpacked
    dpkg-deb -Znone --build unpacked $package
    rm -r unpacked
done
(cd srv/packages; rm Packages.gz Release; dpkg-scanpackages . >Packages)
echo force-unsafe-io >etc/dpkg/dpkg.cfg.d/unsafe-io
printf '%s\n' virtio_pci virtio_blk virtio_net ext4 >>etc/initramfs-tools/modules
chroot . update-initramfs -u
chroot . systemctl disable docker-registry
cat >boot.sh <<'END'
#!/bin/sh
# The kernel's command line sets the variables.
export PATH=/usr/sbin:/usr/bin
ip address add "$NODE_ADDRESS" dev eth0
ip link set eth0 up
ip route add default via "$NODE_ROUTER"
if [ ! -e /etc/ssh/ssh_host_ed25519_key ]; then
    echo "$NODE_NAME" >/etc/hostname
    printf '127.0.0.1 localhost\n127.0.1.1 %s\n' "$NODE_NAME" >/etc/hosts
    ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
    echo "ssh-ed25519 $NODE_KEY" >/etc/ssh/authorized_keys
    echo 'AuthorizedKeysFile /etc/ssh/authorized_keys' >/etc/ssh/sshd_config.d/keys.conf
fi
exec /sbin/init
END
chmod 755 boot.sh
"""


def ensure_disk():
    """Return a folder with `disk`, `kernel` and `initrd`, which is built once for each recipe."""
    recipe = [INSTALLED, OFFERED, SMALL_INITRD, FINISH, CUSTOMIZE.read_text()]
    folder = CACHE / f"vm-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with locked(CACHE / "vm.lock"):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir="/var/tmp") as work:
                _build(Path(work), folder)
    return folder


def _build(work, folder):
    root, draft = work / "root", folder.with_suffix(".new")
    work.chmod(0o755)  # apt downloads as a user of its own
    command = [
        *("nice", "mmdebstrap", "--variant=minbase", "trixie", root),
        f"--include={INSTALLED} {OFFERED}",
        f"--setup-hook={SMALL_INITRD}",
        f'--customize-hook=chroot "$1" dpkg --purge {OFFERED}',
        f'--customize-hook=sh {shlex.quote(str(CUSTOMIZE))} "$1" {USER} {OFFERED}',
        f"--customize-hook=set -e{FINISH}",
    ]
    subprocess.run(command, check=True)
    draft.mkdir(exist_ok=True)
    subprocess.run(["mke2fs", "-qF", "-t", "ext4", "-d", root, draft / "disk", "8G"], check=True)
    _copy_kernel(root, draft)
    draft.rename(folder)


def ensure_disk_with_cgroup_v1():
    """The same disk with Debian 12's kernel: that of 13 has no memory controller for cgroup v1."""
    disk = ensure_disk()
    folder = disk.with_name(f"{disk.name}-bookworm")
    with locked(CACHE / "vm.lock"), tempfile.TemporaryDirectory(dir="/var/tmp") as work:
        if not folder.exists():
            Path(work).chmod(0o755)
            root, draft = Path(work, "root"), folder.with_suffix(".new")
            modules = 'printf "%s\\n" virtio_pci virtio_blk virtio_net ext4'
            hook = f'{SMALL_INITRD}{modules} >"$1/etc/initramfs-tools/modules"'
            options = "--variant=apt", "--include=linux-image-cloud-amd64", f"--setup-hook={hook}"
            keep = "--dpkgopt=force-confold"
            subprocess.run(["nice", "mmdebstrap", *options, keep, "bookworm", root], check=True)
            draft.mkdir(exist_ok=True)
            _copy_kernel(root, draft)
            (draft / "disk").unlink(missing_ok=True)
            (draft / "disk").symlink_to(disk / "disk")
            draft.rename(folder)
    return folder


def _copy_kernel(root, folder):
    for name, pattern in {"kernel": "vmlinuz-*", "initrd": "initrd.img-*"}.items():
        (folder / name).write_bytes(next(root.glob(f"boot/{pattern}")).read_bytes())


class VirtualMachine:
    """Enough of a LabNode for `Lab.write_experiment`. It goes when the lab closes."""

    public_address = None

    def __init__(self, lab, site, hostname, disk, kernel_words=""):
        self.lab, self.site, self.hostname = lab, site, hostname
        self.address = site.next_address()
        self.console = lab.home / f"{hostname}.console"
        self._channel = None
        number, zone = self.address.rpartition(".")[2], site.zone
        tap = f"tap{number}"
        enter = ["nsenter", f"--net={lab.hub}"]
        links = f"tuntap add {tap} mode tap\nlink set {tap} master {zone.bridge} up\n"
        subprocess.run([*enter, "ip", "-batch", "-"], input=links, text=True, check=True)
        kernel_line = (
            "root=/dev/vda rw init=/boot.sh console=ttyS0 net.ifnames=0 quiet apparmor=0 "
            # With fixed addresses, the emulator translates each program only once.
            "norandmaps mitigations=off init_on_alloc=0 cryptomgr.notests "
            f"{kernel_words} "
            f"NODE_NAME={hostname} NODE_ADDRESS={zone.with_prefix(self.address)} "
            f"NODE_ROUTER={zone.router_address} "
            f"NODE_KEY={lab.key.with_suffix('.pub').read_text().split()[1]}"
        )
        self._process = lab.start(
            *(*enter, "qemu-system-x86_64", "-nodefaults", "-accel", "tcg", "-display", "none"),
            *("-m", "2048", "-serial", f"file:{self.console}"),
            *("-kernel", disk / "kernel", "-initrd", disk / "initrd", "-append", kernel_line),
            *("-drive", f"file={disk / 'disk'},format=raw,if=virtio,snapshot=on,cache=unsafe"),
            *("-netdev", f"tap,id=lan,ifname={tap},script=no,downscript=no"),
            *(
                "-device",
                f"virtio-net-pci,netdev=lan,romfile=,mac=02:ff:00:00:00:{int(number):02x}",
            ),
        )

    def run(self, script, *, user="root", check=True, stdin="", timeout=300):
        """Run a shell script in the user's home."""
        command = f"cd ~{user} && exec sh -ec {shlex.quote(script)}"
        if user != "root":
            command = f"runuser -u {user} -- sh -c {shlex.quote(command)}"
        result = self._channel.run(command, stdin=stdin.encode(), timeout=timeout)
        assert not (check and result.status), f"{script}\n{result.text}\n{result.complaint}"
        errors = result.stderr.decode(errors="replace")
        return subprocess.CompletedProcess(script, result.status, result.text, errors)

    def reboot(self):
        boot = self._boot_id()
        self.run("systemd-run --on-active=1 --timer-property=AccuracySec=1ms systemctl reboot")
        wait_until(lambda: self._boot_id() not in (None, boot), 400)

    def wait_for_login(self):
        wait_until(self._boot_id, 400)

    def _boot_id(self):
        assert self._process.poll() is None, self._process.communicate()[1]
        known_hosts = self.lab.home / f"known_hosts.{self.hostname}"
        login = self.lab.sandbox.login_through_hub(self.address, "root", known_hosts)
        self._channel = self._channel or open_channel(login)
        try:
            script = "[ ! -e /run/nologin ] && cat /proc/sys/kernel/random/boot_id"
            return self._channel.run(script, timeout=15).text or None
        except StepError:
            self._channel.close()
            self._channel = None
            return None


def add_machines(lab, *hostnames, site="lab"):
    disk = ensure_disk()
    machines = [VirtualMachine(lab, lab.site(site), hostname, disk) for hostname in hostnames]
    for machine in machines:
        machine.wait_for_login()
    return machines
