"""A lab node like those of Chameleon Edge: limited, unprivileged, with no init, SSH or Python."""

import contextlib
import hashlib

from kiso_htcondor.sites.local.sandbox import Host
from tests.live.images import import_root, podman
from tests.live.lab import LabNode

CPUS, MEMORY_MB = 1, 768

_OFFER_PACKAGES = """
mkdir -p "$1/srv/packages/partial"
APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get install --yes --download-only \\
    -o Dir::Cache::Archives="$1/srv/packages" condor python3 python3-apt
(cd "$1/srv/packages" && rm -r partial lock && dpkg-scanpackages . >Packages)
rm -f "$1"/etc/apt/sources.list.d/* "$1/etc/resolv.conf"
echo 'deb [trusted=yes] file:/srv/packages ./' >"$1/etc/apt/sources.list"
"""


def ensure_image():
    tag = hashlib.sha256(_OFFER_PACKAGES.encode()).hexdigest()[:12]
    hook = f"--customize-hook=set -e{_OFFER_PACKAGES}"
    return import_root(f"localhost/kiso-htcondor-edge:{tag}", "trixie", hook)


@contextlib.contextmanager
def edge_container(lab, hostname, site):
    """Its first process is `sleep`, which reaps no orphans."""
    image, network = ensure_image(), lab.sandbox
    node = LabNode(lab, site, Host(len(lab.nodes) + 1, hostname, site.zone, site.next_address()))
    lab.nodes.append(node)
    network.plug(node.host.number, site.zone, node.address)
    node.container_id = podman(
        *("--runtime=runc", "run", "--detach", "--rm", "--pull=never", "--timeout=1800"),
        f"--hostname={hostname}",
        f"--network=ns:{network.node_namespace(node.host.number)}",
        *("--no-hosts", "--dns=none", "--http-proxy=false"),
        *(f"--cpus={CPUS}", f"--memory={MEMORY_MB}m"),
        *("--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"),
        "--env=_CONDOR_ENABLE_KERNEL_TUNING=false",
        *(image, "sleep", "infinity"),
    )
    try:
        node.write("/etc/hosts", f"127.0.0.1 localhost\n{node.address} {hostname}\n")  # as a pod's
        yield node
    finally:
        podman("rm", "--force", "--ignore", "--time=0", node.container_id)
