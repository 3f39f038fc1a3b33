"""The images of test hosts. No registry is asked: the base is a Debian root from mmdebstrap."""

import subprocess
import tempfile
from functools import cache

from kiso_htcondor.base.progress import Progress
from kiso_htcondor.sites.local.containers import LIMITS
from kiso_htcondor.sites.local.engine import Engine
from kiso_htcondor.sites.local.image import ensure_image

PODMAN = Engine("podman")
BASE = "localhost/kiso-htcondor-base:13"
_OFFERED = (
    *("firewalld", "ufw"),  # the firewalls that we open
    *("acl", "python3-pip", "rsync", "sqlite3"),  # what Kiso puts on every node
    "libfaketime",  # containers share one clock, so a wrong one has to be faked
)


def podman(*words):
    return PODMAN.run(*map(str, words)).stdout.strip()


def exists(image):
    return not PODMAN.run("image", "exists", image, check=False).returncode


def import_root(image, suite, *options):
    if not exists(image):
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            archive = f"{folder}/root.tar"
            subprocess.run(
                ["mmdebstrap", "--variant=minbase", *options, suite, archive], check=True
            )
            podman("import", archive, image)
    return image


def base():
    return import_root(BASE, "trixie")


@cache
def bare(*more_packages):
    offered = (*_OFFERED, *more_packages)
    return ensure_image(PODMAN, Progress(), bare=True, base=base(), offered=offered)


@cache
def with_condor():
    """It is made from the bare image, which has the package. So is a rehearsal's in most tests."""
    return ensure_image(PODMAN, Progress(), base=bare())


def derive(source, image, script, copies=None):
    """`copies` maps this machine's folders to their places in it."""
    options = ["--network=none", "--no-hosts", *LIMITS, *PODMAN.facts.run_options]
    made = podman("create", *options, source, "sh", "-ec", script)
    try:
        for folder, place in (copies or {}).items():
            podman("cp", folder, f"{made}:{place}")
        podman("start", "--attach", made)
        podman("commit", "--quiet", made, image)
    finally:
        podman("rm", "--force", "--time=0", made)
    return image
