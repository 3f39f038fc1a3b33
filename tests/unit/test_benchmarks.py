"""The benchmark is seldom run, so a renaming would break it unnoticed."""

import subprocess
import sys

from benchmarks.transfers import TIMED
from tests.manual import CHECKOUT


def test_every_part_loads_and_finds_what_it_times():
    command = [sys.executable, "-m", "benchmarks", "--help"]
    assert "large_queue" in subprocess.check_output(command, cwd=CHECKOUT, text=True)
    assert all(hasattr(owner, name) for owner, name in TIMED)
