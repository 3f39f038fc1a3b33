import subprocess
import sys

import pytest

from tests.live.turns import turn_for_hosts
from tests.manual import CHECKOUT

SECOND = """
import pathlib, sys
from tests.live.turns import turn_for_hosts
with turn_for_hosts(pathlib.Path(sys.argv[1])):
    print(pathlib.Path(sys.argv[2]).read_text())
"""


def test_another_process_waits_for_its_turn(tmp_path):
    lock, hosts = tmp_path / "lock", tmp_path / "hosts"
    with turn_for_hosts(lock):
        hosts.write_text("running")
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-c", SECOND, lock, hosts]
        second = subprocess.Popen(command, cwd=CHECKOUT, text=True, **pipes)
        assert second.stderr.readline().startswith("waiting for the test hosts")
        hosts.write_text("ended")
    assert second.communicate(timeout=60)[0] == "ended\n"


def test_a_second_set_in_one_process_fails_rather_than_waits_for_itself(tmp_path):
    lock = tmp_path / "lock"
    with (
        turn_for_hosts(lock),
        pytest.raises(AssertionError, match="already has"),
        turn_for_hosts(lock),
    ):
        pass
