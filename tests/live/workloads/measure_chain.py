"""Time a DAG of ten trivial jobs, with our settings and with HTCondor's own.

Run as root, in the checkout: python -m tests.live.workloads.measure_chain
"""

import itertools
import tempfile
import time
from pathlib import Path

from tests.live.lab import USER, Lab, wait_until

HTCONDOR_DEFAULTS = {
    "DAGMAN_USER_LOG_SCAN_INTERVAL": 5,
    "NEGOTIATOR_INTERVAL": 60,
    "NEGOTIATOR_CYCLE_DELAY": 20,
    "NEGOTIATOR_MIN_INTERVAL": 5,
    "SCHEDD_INTERVAL": 300,
    "SCHEDD_MIN_INTERVAL": 5,
    "UPDATE_INTERVAL": 300,
    "CLAIM_WORKLIFE": 1200,
}
STEPS = [f"step{number}" for number in range(10)]
DAG = "".join(f"JOB {step} step.sub\n" for step in STEPS) + "".join(
    f"PARENT {parent} CHILD {child}\n" for parent, child in itertools.pairwise(STEPS)
)


def run_chain(node, folder):
    node.write(f"{folder}/step.sub", "executable = /bin/true\nqueue\n", user=USER)
    node.write(f"{folder}/chain.dag", DAG, user=USER)
    started = time.monotonic()
    node.run(f"cd {folder}; condor_submit_dag chain.dag", user=USER)
    log = f"cat {folder}/chain.dag.dagman.log"
    wait_until(lambda: time.sleep(0.4) or "return value 0" in node.run(log, user=USER).stdout, 400)
    return time.monotonic() - started


def main():
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        head, worker = lab.add("head", "worker")
        lab.write_experiment({head: ["central-manager", "submit"], worker: ["execute"]})
        lab.cli("up", check=True)
        print(f"kiso-htcondor: {run_chain(head, 'ours'):.0f} s", flush=True)
        text = "".join(f"{name} = {value}\n" for name, value in HTCONDOR_DEFAULTS.items())
        for node in (head, worker):
            node.write("/etc/condor/kiso-htcondor/90-defaults", text)
            node.run("condor_reconfig")
        print(f"HTCondor's defaults: {run_chain(head, 'defaults'):.0f} s")


if __name__ == "__main__":
    main()
