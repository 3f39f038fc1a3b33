"""Time the role against a plain apt-get on fresh nodes: python -m tests.live.packages.measure."""

import statistics
import tempfile
import time
from pathlib import Path

from tests.live.lab import Lab
from tests.live.packages import stages

ROUNDS = 3


def seconds(work):
    started = time.monotonic()
    work()
    return time.monotonic() - started


def measure_once(lab):
    plain, ours = lab.add("plain", "ours")
    variables = stages.plan(ours, source="distro").nodes["node"].variables

    def role():
        assert stages.run_role(ours, variables) is None

    times = {
        "apt-get update; apt-get install -y condor": seconds(lambda: plain.install("condor")),
        "the role": seconds(role),
        "the role again, with nothing to do": seconds(role),
    }
    plain.kill()
    ours.kill()
    return times


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        rounds = [measure_once(lab) for _ in range(ROUNDS)]
    for name in rounds[0]:
        times = [times[name] for times in rounds]
        print(f"{name}: {statistics.median(times):.1f} s ({min(times):.1f} to {max(times):.1f})")
