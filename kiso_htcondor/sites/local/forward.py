#!/usr/bin/python3 -IS
"""In the hub: makes the named interfaces forward. Its /proc/sys is read-only, so netlink asks."""

import socket
import struct
import sys

_RTM_SETLINK, _REQUEST_AND_ACK = 19, 5
_IFLA_AF_SPEC, _IFLA_INET_CONF, _IPV4_DEVCONF_FORWARDING = 26, 1, 1


def forward(interface: str) -> None:
    body = struct.pack("I", 1)
    for kind in (_IPV4_DEVCONF_FORWARDING, _IFLA_INET_CONF, socket.AF_INET, _IFLA_AF_SPEC):
        body = struct.pack("HH", 4 + len(body), kind) + body
    body = struct.pack("BxHiII", 0, 0, socket.if_nametoindex(interface), 0, 0) + body
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as kernel:
        kernel.send(
            struct.pack("IHHII", 16 + len(body), _RTM_SETLINK, _REQUEST_AND_ACK, 0, 0) + body
        )
        if error := -struct.unpack_from("i", kernel.recv(4096), 16)[0]:
            raise OSError(error, f"{interface} cannot be made to forward")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        forward(name)
