"""The real probe in a real shell, against a repository on loopback."""

import contextlib
import os
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from kiso_htcondor.observe import packages
from kiso_htcondor.observe.packages import Platform, Reach
from tests.unit.plan.packages.pools import member

needs_fresh_debian = pytest.mark.skipif(
    not shutil.which("apt-get") or bool(shutil.which("condor_master")),
    reason="the probe runs on this machine, which must have apt and no HTCondor",
)


def probe(shell="sh", **options):
    script = 'set -eu; section() { printf "\\n@@%s\\n" "$1"; }\n'
    script += packages.script(member("node", **options))
    output = subprocess.run(
        [shell, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    return packages.parse(dict(part.partition("\n")[::2] for part in output.split("\n@@")[1:]))


@contextlib.contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def requests(tmp_path, monkeypatch):
    """What a vendor is asked for, whose 24.0 is for another architecture."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            asked.append(path)
            return str(tmp_path / path.split("/")[3])

    here = subprocess.check_output(["dpkg", "--print-architecture"], text=True)
    (tmp_path / "25.0").write_text(f"Architectures: m68k {here}")
    (tmp_path / "24.0").write_text("Architectures: m68k\n")
    (tmp_path / "24.x").write_text("SHA256:\n 00 1 main/binary-m68k/Packages\n")  # as Pegasus's
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path))
    with serving(server) as url:
        monkeypatch.setenv("KISO_HTCONDOR_VENDOR_URL", f"{url}/")
        yield asked


@needs_fresh_debian
@pytest.mark.parametrize("shell", ["dash", "bash"])
def test_each_channel_is_asked_for_this_platform(requests, shell):
    facts = probe(shell)
    assert facts.python == os.path.realpath("/usr/bin/python3")
    assert facts.condor_version is None
    assert [channel for channel in facts.reach if facts.reach[channel] is Reach.SERVED] == ["25.0"]
    assert facts.reach["24.0"] is facts.reach["24.x"] is facts.reach["25.x"] is Reach.MISSING
    # Only a suite with no InRelease is asked for its Release.
    again = {path.split("/")[3] for path in requests if path.endswith("/Release")}
    assert again == set(facts.reach) - {"25.0", "24.0", "24.x"}


@needs_fresh_debian
@pytest.mark.parametrize("options", [{"offline": True, "pegasus": True}, {"source": "distro"}])
def test_nothing_is_asked_where_the_answer_cannot_matter(requests, options):
    assert (probe(**options).reach, requests) == ({}, [])


@needs_fresh_debian
def test_a_closed_port_is_an_outage_with_its_reason():
    facts = probe(version="25.0.13")
    assert facts.reach == {"25.0": Reach.UNREACHABLE}
    assert "Connection refused" in facts.reasons["25.0"]


@needs_fresh_debian
def test_a_port_that_begins_with_404_is_not_taken_for_the_status():
    class Overloaded(SimpleHTTPRequestHandler):
        def do_GET(self):
            self.send_error(503)

    for port in range(40400, 40500):
        with contextlib.suppress(OSError):
            server = ThreadingHTTPServer(("127.0.0.1", port), Overloaded)
            break
    with serving(server) as url:
        facts = probe(version="25.0.13", source=url)
    assert facts.reach == {"25.0": Reach.UNREACHABLE}
    assert "503" in facts.reasons["25.0"]


@pytest.mark.parametrize(
    ("fields", "platform"),
    [
        ("family=el\nrelease=10.1\narchitecture=x86_64_v2", Platform("el", "10", "x86_64")),
        (
            "family=ubuntu\nrelease=22\ncodename=noble\narchitecture=arm64",
            Platform("ubuntu", "24.04", "aarch64"),
        ),
    ],
)
def test_derivatives_count_as_what_they_are_built_on(fields, platform):
    assert packages.parse({"package.node": fields}).platform == platform


def test_our_own_repository_is_not_one_of_the_nodes_own_sources():
    offers = (
        "condor | 25.0.9-1+ubu24 | http://m.invalid/repo/ubuntu/25.0 noble/main amd64 Packages\n"
        "condor | 23.4.0+dfsg-1 | http://os.invalid noble/universe amd64 Packages\n"
        "condor | 23.5.0+dfsg-1 | http://os.invalid noble/universe Sources\n"
    )
    record = '{"source": "http://m.invalid"}'
    facts = packages.parse({"package.offers": offers, "package.record": record})
    assert facts.offers == {"condor": ("23.4.0+dfsg-1",)}
