"""The commands that need no node."""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks.figures import record
from tests.live.lab import CLI


def files(_):
    def run(work, *arguments):
        started = time.monotonic()
        process = subprocess.Popen([*CLI, *arguments], stdout=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        assert process.returncode == 0
        record(work, "ours", time.monotonic() - started)
        return usage.ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024)

    run("--help", "--help")
    run("check, 4 nodes", "check", "examples/distributed/experiment.yml")
    for count in (5000, 10000):
        machines = "".join(
            f"    - {{labels: [{'e' if n else 'm'}], address: 10.0.{n // 250}.{n % 250 + 1}}}\n"
            for n in range(count)
        )
        with tempfile.NamedTemporaryFile("w", suffix=".yml") as file:
            file.write(f"sites:\n- kind: ssh\n  resources:\n    machines:\n{machines}")
            file.write("deployment:\n  htcondor:\n")
            for kind, label in (("central-manager", "m"), ("submit", "m"), ("execute", "e")):
                file.write(f"  - {{kind: {kind}, labels: [{label}]}}\n")
            file.flush()
            run(f"check, {count} nodes", "check", file.name)
            megabytes = run(f"plan, {count} nodes", "plan", file.name)
            record(f"plan, {count} nodes, MB", "ours", megabytes)
