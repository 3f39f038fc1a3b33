"""`status` and `doctor` on a real schedd full of idle jobs, and a real collector full of ads.

The ads are copies of one real node's, each with a name and a disk of its own. They are all busy,
so no job starts. One shape of job in ten matches none of them.
"""

import json
import os
import re
import subprocess
import tempfile
import time

from benchmarks import figures
from benchmarks.pools import fresh_nodes
from tests.live.lab import USER
from tests.live.pool import EXECUTE, MANAGER, SUBMIT, entries, up

SIZES = ((10_000, 100), (100_000, 1000))  # jobs and nodes
CLUSTER = 1000
JOBS = """executable = /bin/true
arguments = $(Process)
request_cpus = 64
request_memory = {memory}
requirements = {requirements}
queue {count}
"""


def large_queue(_):
    with fresh_nodes(2) as (lab, (head, worker)):
        # Nobody sends the copies again, so they must count as fresh for long.
        slow = entries(execute={"config": {"UPDATE_INTERVAL": 900}})
        lab.write_experiment({head: [MANAGER, SUBMIT], worker: [EXECUTE]}, slow)
        up(lab)
        slot = head.run(f"condor_status -long slot1@{worker.hostname}").stdout
        queued = 0
        for jobs, nodes in SIZES:
            ads = "\n".join(_busy_copy(slot, number) for number in range(nodes))
            head.run("condor_advertise -multiple UPDATE_STARTD_AD", stdin=ads)
            listed = head.run("condor_status -af Machine").stdout.count("copy")
            assert listed == nodes, head.run("tail -n 20 /var/log/condor/CollectorLog").stdout
            for number in range(queued // CLUSTER, jobs // CLUSTER):
                needs = {"memory": 100 + number, "requirements": number % 10 > 0 or "HasTeapot"}
                head.run("condor_submit -", user=USER, stdin=JOBS.format(**needs, count=CLUSTER))
            queued, size = jobs, f"{jobs} idle jobs and {nodes} nodes' ads"
            assert _measure(lab, "status", size)["queue"]["idle"] == jobs
            causes = [finding["cause"] for finding in _measure(lab, "doctor", size)["findings"]]
            others = [int(re.search(r"for (\d+) more", cause)[1]) for cause in causes]
            assert sorted(others) == [jobs // 10 - 1, jobs * 9 // 10 - 1], causes


def _busy_copy(slot, number):
    own = {
        "Name": f'"slot1@copy{number}"',
        "Machine": f'"copy{number}"',
        **dict.fromkeys(("MyAddress", "StartdIpAddr"), '"<127.0.0.1:9>"'),
        "Cpus": 0,
        "TotalSlotCpus": 64,
        "TotalSlotDisk": 10**8 + number,
    }
    kept = [line for line in slot.strip().split("\n") if line.partition(" = ")[0] not in own]
    return "\n".join([*kept, *(f"{name} = {value}" for name, value in own.items()), ""])


def _measure(lab, command, size):
    with tempfile.TemporaryFile("w+") as output:
        started = time.monotonic()
        process = lab.start_cli(command, "--json", stdout=output, stderr=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        figures.record(f"{command}, {size}", "ours", time.monotonic() - started)
        figures.record(f"{command}, {size}, MB", "ours", usage.ru_maxrss / 1024)
        output.seek(0)
        return json.load(output)
