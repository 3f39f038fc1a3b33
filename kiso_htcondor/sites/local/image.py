"""The images of local nodes: Debian with systemd and sshd, bare or with HTCondor installed."""

from __future__ import annotations

import hashlib
import shlex
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from kiso_htcondor.base.progress import Progress
from kiso_htcondor.sites.local.containers import derive_image
from kiso_htcondor.sites.local.tools import RUNTIME, locked, run

USER = "debian"

_SUITE = "trixie"
_INSTALLED = (
    "ca-certificates,dbus,iproute2,nftables,openssh-server,procps,python3,python3-apt,sudo,"
    "systemd,systemd-sysv"
)
_OFFERED = (
    "condor",
    *("firewalld", "ufw"),  # the firewalls that we open
    *("acl", "curl", "python3-pip", "rsync", "sqlite3"),  # what Kiso puts on every node
    "libfaketime",  # containers share one clock, so a wrong one has to be faked
)
_BOOT = Path(__file__).with_name("boot.sh")
_CUSTOMIZE = Path(__file__).with_name("customize.sh")
# What `up` would install. No daemon is to start before it has its configuration.
INSTALL_CONDOR = """export DEBIAN_FRONTEND=noninteractive
apt-get update -q
apt-get install -qy --no-install-recommends -o Dpkg::Options::=--force-unsafe-io condor curl
systemctl disable condor
"""


def ensure_image(progress: Progress, more_packages: Iterable[str] = ()) -> str:
    """Return the bare image's name, building it unless podman has one from the same recipe.

    `more_packages` are added to the node's apt repository, and are not installed.
    """
    offered = sorted({*_OFFERED, *more_packages})
    recipe = [_SUITE, _INSTALLED, USER, offered, _BOOT.read_bytes(), _CUSTOMIZE.read_bytes()]
    doing = "building the image for local nodes, which happens once and takes a minute"
    return _ensure(recipe, lambda image: _build(image, offered), doing, progress)


def ensure_image_with_condor(progress: Progress) -> str:
    bare = ensure_image(progress)
    doing = "adding HTCondor to the image for local nodes, which happens once"
    return _ensure(
        [bare, INSTALL_CONDOR], partial(derive_image, bare, INSTALL_CONDOR), doing, progress
    )


def _ensure(recipe: object, build: Callable[[str], None], doing: str, progress: Progress) -> str:
    digest = hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]
    image = f"localhost/kiso-htcondor-node:{digest}"
    if not _exists(image):
        progress.note(doing)
        with locked(RUNTIME / "image.lock"):
            if not _exists(image):
                build(image)
    return image


def _exists(image: str) -> bool:
    return bool(run("podman", "images", "--quiet", f"--filter=reference={image}").strip())


def _build(image: str, offered: list[str]) -> None:
    with tempfile.TemporaryDirectory(prefix="kiso-htcondor-image-", dir="/var/tmp") as folder:
        archive = Path(folder, "node.tar")
        boot, customize = shlex.quote(str(_BOOT)), shlex.quote(str(_CUSTOMIZE))
        run(
            "mmdebstrap",
            "--variant=minbase",
            _SUITE,
            archive,
            f"--include={_INSTALLED}",
            f'--customize-hook=install -m 755 {boot} "$1/boot.sh"',
            f'--customize-hook=sh {customize} "$1" {shlex.join([USER, *offered])}',
            fix="Check that this machine reaches Debian's packages, has 2 GB free, "
            "and has a current debian-archive-keyring.",
        )
        run("podman", "import", archive, image, fix="Check `podman info`, and the free space.")
