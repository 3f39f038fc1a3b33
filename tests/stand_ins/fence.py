"""The testbeds' clients have default endpoints. This keeps a test from ever dialling one."""

import contextlib
import socket
from ipaddress import ip_address, ip_network

import pytest


@contextlib.contextmanager
def fenced(*networks):
    """Allow only loopback and `networks`, and fail even if a client swallows the refusal."""
    allowed = [ip_network(network) for network in ("127.0.0.0/8", *networks)]
    strays = []
    connect, resolve = socket.socket.connect, socket.getaddrinfo

    def check(host):
        with contextlib.suppress(ValueError):
            if any(ip_address(host) in network for network in allowed):
                return
        strays.append(host)
        raise OSError(f"tests may not reach {host}")

    def checked_connect(self, address):
        if self.family != socket.AF_UNIX:
            check(address[0])
        return connect(self, address)

    def checked_resolve(host, *arguments, **options):
        try:
            ip_address(host)  # resolving a literal sends nothing
        except ValueError:
            check(host)
        return resolve(host, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "*")
        patch.setattr(socket.socket, "connect", checked_connect)
        patch.setattr(socket, "getaddrinfo", checked_resolve)
        yield
    assert not strays, f"a client tried to reach {strays}"
