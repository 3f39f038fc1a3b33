"""The image of a local node: Debian with systemd and sshd, and HTCondor ready to be installed."""

from __future__ import annotations

import hashlib
import shlex
import tempfile
from collections.abc import Iterable
from pathlib import Path

from kiso_htcondor.progress import Progress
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


def ensure_image(progress: Progress, more_packages: Iterable[str] = ()) -> str:
    """Return the image's name, building it unless podman has one from the same recipe.

    `more_packages` are added to the node's apt repository, and are not installed.
    """
    offered = sorted({*_OFFERED, *more_packages})
    recipe = [_SUITE, _INSTALLED, USER, offered, _BOOT.read_bytes(), _CUSTOMIZE.read_bytes()]
    digest = hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]
    image = f"localhost/kiso-htcondor-node:{digest}"
    if not _exists(image):
        progress.note("building the image for local nodes, which happens once and takes a minute")
        with locked(RUNTIME / "image.lock"):
            if not _exists(image):
                _build(image, offered)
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
