"""Lab nodes of any Debian release, with sshd and nothing else: no init, and no Python."""

import hashlib

from kiso_htcondor.sites.local.sandbox import Host
from tests.live.images import import_root
from tests.live.lab import USER, LabNode

_OFFER_PACKAGES = f"""set -e
mkdir -p "$1/srv/packages/partial"
APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get install --yes --download-only \\
    -o Dir::Cache::Archives="$1/srv/packages" $OFFERED
(cd "$1/srv/packages" && rm -r partial lock && dpkg-scanpackages . >Packages)
rm -f "$1"/etc/apt/sources.list.d/* "$1"/etc/resolv.conf "$1"/etc/ssh/ssh_host_*
echo 'deb [trusted=yes] file:/srv/packages ./' >"$1/etc/apt/sources.list"
chroot "$1" useradd --create-home --shell /bin/bash --password '*' {USER}
echo '{USER} ALL=(ALL) NOPASSWD:ALL' >"$1/etc/sudoers.d/{USER}"
"""
_SSHD = """
echo "127.0.0.1 localhost $(cat /proc/sys/kernel/hostname)" >/etc/hosts
ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
echo "$NODE_KEY" >/etc/ssh/authorized_keys
mkdir -p /run/sshd
exec /usr/sbin/sshd -D -o AuthorizedKeysFile=/etc/ssh/authorized_keys
"""


def ensure_image(suite, offered="curl python3 sqlite3"):
    script = _OFFER_PACKAGES.replace("$OFFERED", offered)
    tag = hashlib.sha256(script.encode()).hexdigest()[:12]
    options = "--include=openssh-server,sudo", f"--customize-hook={script}"
    return import_root(f"localhost/kiso-htcondor-{suite}:{tag}", suite, *options)


def add_bare_debian(lab, suite, image=None):
    site, number = lab.site("lab"), len(lab.nodes) + 1
    node = LabNode(lab, site, Host(number, suite, site.zone, site.next_address()))
    lab.nodes.append(node)
    lab.boot([node], image or ensure_image(suite), ("sh", "-ec", _SSHD))
    return node
