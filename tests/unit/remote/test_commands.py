"""Our command against servers that run nothing, from a laptop with a Mac's limits."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.live.lab import CLI, wait_until


@pytest.fixture
def start(tmp_path):
    temporary = tmp_path / ("long" * 30)
    temporary.mkdir()

    def start(server, *arguments, **keys):
        machine = {"labels": ["a"], "address": "127.0.0.1", "port": server.port, **keys}
        site = {"kind": "ssh", "resources": {"machines": [machine]}}
        entries = [{"kind": "personal", "labels": ["a"]}]
        file = tmp_path / "experiment.yml"
        file.write_text(json.dumps({"sites": [site], "deployment": {"htcondor": entries}}))
        return subprocess.Popen(
            ["sh", "-c", 'ulimit -n 256; exec "$@"', "sh", *CLI, *arguments, file],
            env={**os.environ, "TMPDIR": str(temporary)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    return start


def processes_of(home):
    """The command lines of all that has inherited this HOME."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if f"HOME={home}\0".encode() in (process / "environ").read_bytes():
                found.append((process / "cmdline").read_text().split("\0"))
        except OSError:
            continue
    return found


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("fault", "signals"),
    [
        ("silent", [signal.SIGINT]),
        ("ignores command", [signal.SIGINT, signal.SIGINT]),
        ("ignores command", [signal.SIGKILL]),
    ],
)
def test_a_stopped_command_leaves_no_process_and_no_socket(serve, start, dot_ssh, fault, signals):
    gate, server, home = serve(), serve(fault), dot_ssh.parent
    process = start(server, "up", gateway=f"127.0.0.1:{gate.port}")
    wait_until(lambda: server.connections if fault == "silent" else server.requests)
    commands = [words for words in processes_of(home) if "-S" in words]
    folders = {Path(words[words.index("-S") + 1]).parent for words in commands}
    assert len(folders) == 2

    process.send_signal(signals[0])
    for again in signals[1:]:
        assert any("Interrupted" in line for line in process.stdout)
        process.send_signal(again)

    assert "Traceback" not in process.communicate(timeout=8)[0]  # before any of its deadlines
    wait_until(lambda: not processes_of(home), 8)
    assert not any(folder.exists() for folder in folders)


@pytest.mark.parametrize("command", ["up", "down"])
def test_the_error_names_the_node_and_the_true_cause(serve, start, command):
    process = start(serve("loses shell"), command)

    output, _ = process.communicate(timeout=60)

    assert process.returncode == 1
    assert re.search(r"a-1 \(127.0.0.1\): .*the login's shell ended before it ran", output)
