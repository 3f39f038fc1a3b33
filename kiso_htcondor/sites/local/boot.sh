#!/bin/sh
# A node's first process: it gives the node a network and an identity, and systemd a cgroup tree.
set -eu

# At the root of the tree, systemd would take charge of the engine's own processes.
if ! grep -q '^0::/.' /proc/self/cgroup; then
    echo 'The container has no cgroup2 group of its own.' >&2
    exit 1
fi

# It starts in the hub's network, and leaves that with a cable to its zone's bridge.
if [ -n "${NODE_PORT:-}" ]; then
    if [ -z "${1:-}" ]; then
        until ip link show "$NODE_BRIDGE" >/dev/null 2>&1; do sleep 0.05; done
        ip link delete "$NODE_PORT" 2>/dev/null || true # the kernel frees the last boot's late
        exec unshare --net "$0" moved 9</proc/self/ns/net
    fi
    ip link add eth0 address "$NODE_MAC" type veth peer name "$NODE_PORT" netns /proc/self/fd/9
    nsenter --net=/proc/self/fd/9 ip link set "$NODE_PORT" master "$NODE_BRIDGE" up
    exec 9<&-
    printf '%s\n' 'link set lo up' "address add $NODE_ADDRESS dev eth0" 'link set eth0 up' \
        "route add default via $NODE_ROUTER" | ip -batch -
    # The engine's /sys shows the hub's cards.
    mkdir /run/sys
    if mount -t sysfs -o ro sysfs /run/sys 2>/dev/null; then
        for cards in class/net devices/virtual/net; do mount --bind /run/sys/$cards /sys/$cards; done
        umount /run/sys
    fi
fi

[ -z "${NODE_NAME:-}" ] || hostname "$NODE_NAME"
name=$(hostname)
for file in /etc/hostname /etc/hosts /etc/resolv.conf; do umount $file 2>/dev/null || true; done

key=/etc/ssh/ssh_host_ed25519_key
if [ ! -e $key ]; then
    echo "$name" >/etc/hostname
    printf '127.0.0.1 localhost\n127.0.1.1 %s\n::1 localhost\n' "$name" >/etc/hosts
    : >/etc/resolv.conf
    for home in ${NODE_KEY:+/root /home/*}; do
        install -d -m 700 "$home/.ssh"
        echo "$NODE_KEY" >"$home/.ssh/authorized_keys"
        chown -R --reference="$home" "$home/.ssh"
    done
    ssh-keygen -q -t ed25519 -N '' -f $key
fi

export container="${container:-docker}" # by which systemd knows that it is in one
exec unshare --cgroup sh -ec '
    umount --recursive /sys/fs/cgroup 2>/dev/null || true
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    exec /sbin/init'
