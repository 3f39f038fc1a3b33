"""`sweep` against GNU parallel and xargs on the same cores, and a study against its runs alone."""

import os
import re
import shutil
import time

from benchmarks.figures import record, timed
from benchmarks.pools import fresh_nodes
from tests.live.lab import CLI
from tests.live.pool import EXECUTE, MANAGER, SUBMIT, up
from tests.live.runs.folders import folder_with

CORES = len(os.sched_getaffinity(0))
# It stops by its own CPU time, so both contenders do the same work.
BURN = "#!/usr/bin/perl\n1 while (times)[0] + (times)[1] < 0.2;\n"


def _pool(lab, nodes, **more):
    lab.write_experiment({nodes[0]: [MANAGER, SUBMIT], nodes[1]: [EXECUTE]}, **more)
    up(lab)
    folder = folder_with(lab, {"burn.sh": BURN})

    def sweep(count, *command):
        """Return the laptop's peak memory, in MB."""
        words = ["sweep", lab.folder / "experiment.yml", "--json", "--grid", f"n=1..{count}"]
        measured = ["/usr/bin/time", "--format=peak %M", *CLI, *words, "--", *command]
        done = lab.run(*measured, cwd=folder, check=True, timeout=3000)
        return int(re.findall(r"peak (\d+)", done.stderr)[-1]) / 1024

    return folder, sweep


def sweeps(_):
    with fresh_nodes(2, with_condor=True) as (lab, nodes):
        folder, sweep = _pool(lab, nodes)

        def by_hand(script):
            lab.run("sh", "-ec", script, cwd=folder, check=True)

        work = "10,000 tasks of /bin/true"
        timed(work, "ours", lambda: sweep(10_000, "/bin/true", "{n}"))
        parallel = f"seq 10000 | parallel --jobs {CORES} --results ../parallel /bin/true {{}}"
        timed(work, "floor", lambda: by_hand(parallel))
        work = "1,000 tasks of 0.2 s of CPU"
        timed(work, "ours", lambda: sweep(1000, "./burn.sh", "{n}"))
        timed(work, "floor", lambda: by_hand(f"seq 1000 | xargs -n 1 -P {CORES} ./burn.sh"))


def large_sweep(_):
    with fresh_nodes(2, with_condor=True) as (lab, nodes):
        folder, sweep = _pool(lab, nodes)
        for count in (20_000, 200_000):
            started = time.monotonic()
            megabytes = sweep(count, "/bin/true", "{n}")
            record(f"{count:,} tasks", "ours", time.monotonic() - started)
            record(f"{count:,} tasks, MB", "ours", megabytes)
        shutil.rmtree(folder)


def study(_):
    with fresh_nodes(2, with_condor=True) as (lab, nodes):
        keys = {"kind": "htcondor", "name": "short", "main": "job/job.sub", "count": 5}
        files = {"job.sub": "executable = /bin/echo\narguments = $(n)\noutput = out\nqueue\n"}
        file = folder_with(lab, files, lab.folder / "job") / "job.sub"
        _pool(lab, nodes, experiments=[keys | {"vary": {"n": [0, 1, 2, 3]}}])

        def alone():
            for number in range(20):
                lab.cli("run", file, "--", f"n={number % 4}", check=True)

        timed("a study of 20 short runs", "ours", lambda: lab.cli("study", check=True))
        timed("a study of 20 short runs", "floor", alone)
