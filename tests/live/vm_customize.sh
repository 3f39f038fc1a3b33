#!/bin/sh
# mmdebstrap hook that turns a minimal Debian tree into a node.
# Usage: customize.sh ROOT USER PACKAGE...
set -eu
root=$1 user=$2
shift 2
umask 022

# Nodes have no route out, so they carry the packages that they may be asked to install.
mkdir -p "$root/srv/packages/partial"
APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get install --yes --download-only \
    -o Dir::Cache::Archives="$root/srv/packages" "$@"
(
    cd "$root/srv/packages"
    rm -r partial lock
    dpkg-scanpackages . >Packages
    gzip --keep Packages
    {
        echo "Date: $(date --utc --rfc-email)"
        echo "SHA256:"
        for index in Packages Packages.gz; do
            echo " $(sha256sum <$index | cut -d' ' -f1) $(wc -c <$index) $index"
        done
    } >Release
)
rm -f "$root"/etc/apt/sources.list.d/*
echo 'deb [trusted=yes] file:/srv/packages ./' >"$root/etc/apt/sources.list"

chroot "$root" useradd --create-home --shell /bin/bash --password '*' "$user"
echo "$user ALL=(ALL) NOPASSWD:ALL" >"$root/etc/sudoers.d/$user"
chmod 440 "$root/etc/sudoers.d/$user"

# Each node gets an identity of its own when it first boots.
rm "$root"/etc/ssh/ssh_host_*
echo 'HostKey /etc/ssh/ssh_host_ed25519_key' >"$root/etc/ssh/sshd_config.d/host-key.conf"
rm -f "$root/etc/machine-id" "$root/var/lib/dbus/machine-id" "$root/etc/resolv.conf"
touch "$root/etc/machine-id" "$root/etc/resolv.conf"

# The kernel, its consoles and its disks belong to the host.
for unit in getty.target fstrim.timer systemd-modules-load.service systemd-sysctl.service \
    systemd-binfmt.service sys-kernel-config.mount sys-kernel-debug.mount \
    sys-kernel-tracing.mount apt-daily.timer apt-daily-upgrade.timer; do
    ln -s /dev/null "$root/etc/systemd/system/$unit"
done
mkdir "$root/etc/systemd/system/condor.service.d"
cat >"$root/etc/systemd/system/condor.service.d/container.conf" <<END
[Service]
Environment=_CONDOR_ENABLE_KERNEL_TUNING=false
LimitNOFILE=4096
END
