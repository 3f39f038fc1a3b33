"""Debian unstable's HTCondor, offered to a Debian 13 node in place of its own."""

import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

from tests.live import images

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kiso-htcondor-tests"
# mmdebstrap only lends its apt set-up: the hook downloads, and no root is kept.
_DOWNLOAD = """set -e; mkdir -p {folder}/partial; cp {status} "$1/var/lib/dpkg/status"
export APT_CONFIG=$MMDEBSTRAP_APT_CONFIG; apt-get update
apt-get install --yes --download-only -o Dir::Cache::Archives={folder} condor curl
cd {folder}; dpkg-scanpackages . >index; mv index Packages; : >"$1/var/lib/dpkg/status"
"""
_ADD_SOURCE = "echo 'deb [trusted=yes] file:/srv/unstable ./' >>/etc/apt/sources.list"
_INSTALL = """export DEBIAN_FRONTEND=noninteractive
apt-get update -q
apt-get install -qy --no-install-recommends -o Dpkg::Options::=--force-unsafe-io condor curl
systemctl disable condor
"""
# A mirror of unstable may be weeks old. Its signature is still checked.
_OPTIONS = ["--variant=extract", "--include=base-files", "--aptopt=Acquire::Check-Valid-Until 0"]


def download(image):
    """Return a folder of the package, with what it needs beyond what the image has."""
    folder = CACHE / f"unstable-for-{image.rpartition(':')[2]}"
    if not (folder / "Packages").exists():
        with tempfile.NamedTemporaryFile() as status:
            read = ["podman", "image", "mount", image]
            root = Path(subprocess.check_output(read, text=True).strip())
            Path(status.name).write_bytes((root / "var/lib/dpkg/status").read_bytes())
            subprocess.run(["podman", "image", "unmount", image], check=True)
            hook = _DOWNLOAD.format(folder=folder, status=status.name)
            options = [*_OPTIONS, f"--setup-hook={hook}"]
            subprocess.run(["mmdebstrap", *options, "unstable", "/dev/null"], check=True)
    return folder


def offer(node, folder):
    node.lab.allows_vulnerable = True  # a mirror of unstable may lack the latest fixes
    subprocess.run(["podman", "cp", folder, f"{node.container_id}:/srv/unstable"], check=True)
    node.run(f"{_ADD_SOURCE}; apt-get update")


def image(bare):
    """The bare image with that package installed, as `up` would install it."""
    folder = download(bare)
    digest = hashlib.sha256((folder / "Packages").read_bytes() + bare.encode()).hexdigest()
    name = f"localhost/kiso-htcondor-unstable:{digest[:12]}"
    script = f"{_ADD_SOURCE}\n{_INSTALL}"
    return (
        name
        if images.exists(name)
        else images.derive(bare, name, script, {folder: "/srv/unstable"})
    )
