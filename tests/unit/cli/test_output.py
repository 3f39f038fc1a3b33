import os
import subprocess
import sys
from pathlib import Path

import pytest

FILE = str(Path(__file__).parents[3] / "examples/distributed/experiment.yml")


def run(arguments, stdout):
    command = [sys.executable, "-m", "kiso_htcondor", *arguments]
    done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, check=False)
    return done.returncode, done.stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("arguments", [["--help"], ["plan", FILE], ["check", "--json", FILE]])
def test_a_full_disk_gives_one_line(arguments):
    with Path("/dev/full").open("w") as full:
        assert run(arguments, full) == (
            1,
            "error: cannot write the output: No space left on device\n",
        )


def test_a_closed_pipe_ends_the_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        assert run(["plan", FILE], pipe) == (1, "")
