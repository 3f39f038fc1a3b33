"""`run` and `fetch`, against tar, ssh and condor_wait by hand."""

import os
import shlex
import shutil
import sys
import time

from benchmarks import contenders, transfers
from benchmarks.figures import record, timed
from benchmarks.pools import fresh_nodes
from tests.live.lab import USER
from tests.live.runs.folders import job

# The job runs on the submit node and gives the uploaded data a new name, which makes it a result.
RENAME = "mv data made"
IN_PLACE = "universe = local\nshould_transfer_files = no"


def runs(_):
    with fresh_nodes(2) as (lab, nodes):
        contenders.ours(lab, nodes)()
        options = ["-i", str(lab.key), "-o", "StrictHostKeyChecking=accept-new"]
        options += ["-o", f"UserKnownHostsFile={lab.home}/by-hand"]
        ssh = shlex.join(["ssh", *options, f"{USER}@{nodes[0].address}"])

        def by_hand(file, script):
            lab.run("sh", "-ec", script, cwd=file.parent, check=True)

        for turn in range(3):
            timed("status, 2 nodes", "ours", lambda: lab.cli("status", check=True))
            file = job(lab, "")
            script = (
                f"tar -c . | {ssh} 'mkdir {turn}; tar -xC {turn}'\n"
                f"{ssh} 'cd {turn}; condor_submit job.sub; condor_wait job.log'\n"
                f"mkdir back; {ssh} tar -cC {turn} . | tar -xC back"
            )
            time.sleep(4)  # until the last job's claim is given up
            timed("run, one job", "ours", lambda file=file: lab.cli("run", file, check=True))
            shutil.rmtree(file.parent / "results")
            time.sleep(4)
            timed("run, one job", "floor", lambda file=file, s=script: by_hand(file, s))

        for work, count, size in (("1 GB", 1, 10**9), ("10,000 files", 10_000, 1000)):
            file = job(lab, RENAME, more=IN_PLACE)
            fill(file.parent / "data", count, size)
            script = (
                f"tar -c data | {ssh} 'mkdir both; tar -xC both'\n"
                f"mkdir ../back; {ssh} tar -cC both . | tar -xC ../back"
            )
            os.sync()
            timed(f"up and back, {work}", "floor", lambda file=file, s=script: by_hand(file, s))
            os.sync()
            figures = lab.run(sys.executable, transfers.__file__, file, check=True).stdout
            seconds, megabytes = map(float, figures.split()[-2:])
            record(f"up and back, {work}", "ours", seconds)
            record(f"up and back, {work}, MB", "ours", megabytes)
            if count > 1:
                _fetch_again(lab, nodes[0])
            nodes[0].run("rm -r both kiso-runs", user=USER)
            for folder in (file.parent, lab.folder / "back"):
                shutil.rmtree(folder)


def fill(folder, count, size):
    folder.mkdir()
    for number in range(count):
        with (folder / str(number)).open("wb") as file:
            file.writelines(os.urandom(min(size, 10**6)) for _ in range(0, size, 10**6))


def _fetch_again(lab, node):
    def sent():
        return int(node.run("cat /sys/class/net/eth0/statistics/tx_bytes").stdout)

    before, work = sent(), "fetch, nothing new in 10,000 files"
    timed(work, "ours", lambda: lab.cli("fetch", check=True))
    record(f"{work}, MB sent", "ours", (sent() - before) / 10**6)
