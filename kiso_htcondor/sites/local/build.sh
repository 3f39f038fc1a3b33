# Turns a container of the base image into a node. It prints the version of its HTCondor last.
# USER_NAME, INSTALLED, OFFERED and UNWANTED_BUILD come before this, and so does `own_files`.
set -eu
umask 022
export DEBIAN_FRONTEND=noninteractive
exec 3>&1 >&2 </dev/null

# shellcheck disable=SC1091
case $(. /etc/os-release && echo "$ID") in
debian) ;;
*) echo 'The base image is not Debian.' && exit 1 ;;
esac
apt-get update -q --error-on=any -o Acquire::Languages=none
build=$(apt-cache policy condor | sed -n 's/^ *Candidate: //p')
echo "$build" >&3
[ "$build" != "$UNWANTED_BUILD" ] || exit 0

# This container has the engine's own network, in which no service may start.
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
{
    echo force-unsafe-io
    printf 'path-exclude=/usr/share/%s\n' 'doc/*' 'locale/*' 'man/*/*'
} >/etc/dpkg/dpkg.cfg.d/kiso-htcondor-image
# Packages would call these again and again. Two run once instead, and keys come at a node's boot.
skipped=$(mktemp -d)
for program in py3compile update-ca-certificates ssh-keygen; do
    ln -s /bin/true "$skipped/$program"
done
# shellcheck disable=SC2086
apt-get install -qy --no-install-recommends -o "DPkg::Path=$skipped:$PATH" $INSTALLED
py3compile /usr/lib/python3/dist-packages &
update-ca-certificates
rm -f /usr/sbin/policy-rc.d /etc/dpkg/dpkg.cfg.d/kiso-htcondor-image /etc/apt/apt.conf.d/docker-*

# Nodes have no route out, so they carry the packages that they may be asked to install.
mkdir -p /srv/packages/partial
cd /srv/packages
# shellcheck disable=SC2086
[ -z "$OFFERED" ] || apt-get install -qy --download-only -o Dir::Cache::Archives=/srv/packages $OFFERED
rm -rf partial lock
if [ -n "$OFFERED" ] || [ ! -e Packages ]; then
    find . -name '*.deb' | sort | while read -r package; do
        dpkg-deb --field "$package"
        printf 'Filename: %s\nSize: %s\n' "$package" "$(wc -c <"$package")"
        printf 'SHA256: %s\n\n' "$(sha256sum <"$package" | cut -d' ' -f1)"
    done >Packages
    gzip --keep --force Packages
    {
        printf 'Date: %s\nSHA256:\n' "$(date --utc --rfc-email)"
        for index in Packages Packages.gz; do
            echo " $(sha256sum <$index | cut -d' ' -f1) $(wc -c <$index) $index"
        done
    } >Release
fi
apt-get clean
rm -rf "$skipped" /etc/apt/sources.list.d/* /var/lib/apt/lists/*
echo 'deb [trusted=yes] file:/srv/packages ./' >/etc/apt/sources.list

id "$USER_NAME" 2>/dev/null || useradd --create-home --shell /bin/bash --password '*' "$USER_NAME"
echo "$USER_NAME ALL=(ALL) NOPASSWD:ALL" >"/etc/sudoers.d/$USER_NAME"
chmod 440 "/etc/sudoers.d/$USER_NAME"

# Each node gets an identity of its own when it first boots.
rm -f /etc/ssh/ssh_host_* /etc/machine-id /var/lib/dbus/machine-id
touch /etc/machine-id
echo 'HostKey /etc/ssh/ssh_host_ed25519_key' >/etc/ssh/sshd_config.d/host-key.conf
# It takes OpenSSH 9.0 to 9.8 a tenth of a second for each login, and ours stay in the engine.
echo 'KexAlgorithms -sntrup761*' >/etc/ssh/sshd_config.d/key-exchange.conf
# So a node takes logins as soon as its sshd listens.
ln -sf /dev/null /etc/tmpfiles.d/systemd-nologin.conf

# The kernel, its consoles and its disks belong to the engine.
for unit in getty.target fstrim.timer systemd-modules-load.service systemd-sysctl.service \
    systemd-binfmt.service sys-kernel-config.mount sys-kernel-debug.mount \
    sys-kernel-tracing.mount dev-hugepages.mount sys-fs-fuse-connections.mount \
    systemd-remount-fs.service systemd-logind.service apt-daily.timer apt-daily-upgrade.timer; do
    ln -sf /dev/null "/etc/systemd/system/$unit"
done
mkdir -p /etc/systemd/system-generators
for generator in debug getty gpt-auto hibernate-resume run ssh system-update tpm2; do
    ln -sf /dev/null "/etc/systemd/system-generators/systemd-$generator-generator"
done
mkdir -p /etc/systemd/system/condor.service.d
printf '[Service]\nEnvironment=_CONDOR_ENABLE_KERNEL_TUNING=false\nLimitNOFILE=4096\n' \
    >/etc/systemd/system/condor.service.d/container.conf
# No daemon is to start before it has its configuration.
rm -f /etc/systemd/system/multi-user.target.wants/condor.service
own_files
wait
# Or each first boot would make again what the packages' scripts have made.
/usr/lib/systemd/systemd-update-done
