#!/bin/sh
# A node's first process: it gives the node an identity, and systemd a cgroup tree of its own.
set -eu

# At the root of the tree, systemd would take charge of the host's own processes.
if ! grep -q '^0::/.' /proc/self/cgroup; then
    echo 'The container has no cgroup2 group of its own.' >&2
    exit 1
fi

name=$(cat /proc/sys/kernel/hostname)
if mountpoint -q /etc/hostname; then umount /etc/hostname; fi

key=/etc/ssh/ssh_host_ed25519_key
if [ ! -e $key ]; then
    echo "$name" >/etc/hostname
    printf '127.0.0.1 localhost\n127.0.1.1 %s\n::1 localhost\n' "$name" >/etc/hosts
    if [ -d /run/seed ]; then
        for home in /root /home/*; do
            install -d -m 700 "$home/.ssh"
            cp /run/seed/authorized_keys "$home/.ssh/"
            chown -R --reference="$home" "$home/.ssh"
        done
        cp /run/seed/host_key.pub $key.pub
        install -m 600 /run/seed/host_key $key
    else
        ssh-keygen -q -t ed25519 -N '' -f $key
    fi
fi

exec unshare --cgroup sh -ec '
    umount --recursive /sys/fs/cgroup
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    exec /sbin/init'
