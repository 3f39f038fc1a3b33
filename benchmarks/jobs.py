"""How long short jobs take on an idle pool, with our settings and with HTCondor's own."""

import itertools
import time
from functools import partial

from benchmarks import contenders
from benchmarks.figures import timed
from benchmarks.pools import fresh_nodes
from tests.live.lab import USER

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
STEP = "executable = /bin/true\nqueue\n"
NO_OUTPUTS = 'transfer_output_files = ""\nqueue'
STEPS = [f"step{number}" for number in range(10)]
DAG = "".join(f"JOB {step} step.sub\n" for step in STEPS) + "".join(
    f"PARENT {parent} CHILD {child}\n" for parent, child in itertools.pairwise(STEPS)
)


CHAIN = """rm -f chain.dag.*; condor_submit_dag chain.dag
until grep -q "return value 0" chain.dag.dagman.log; do sleep 0.1; done
"""
THOUSAND = """
condor_submit executable=/bin/true should_transfer_files=yes log=many.log -queue 1000 </dev/null
condor_wait many.log
[ "$(grep -c "return value 0" many.log)" = 1000 ]
"""


def jobs(_):
    with fresh_nodes(2) as (lab, nodes):
        contenders.ours(lab, nodes)()
        submit = nodes[0]
        submit.write("step.sub", STEP, user=USER)
        submit.write("chain.dag", DAG, user=USER)

        def run(script):
            return lambda: submit.run(script, user=USER, timeout=900)

        for pause in (1, 2, 3):  # at different moments of the negotiator's cycle
            time.sleep(pause)
            timed("one job, from submit to its end", "ours", run(contenders.first_job()))
        timed("a DAG of ten jobs", "ours", run(CHAIN))
        submit.write("step.sub", STEP.replace("queue", NO_OUTPUTS), user=USER)
        timed("a DAG of ten jobs that name their outputs", "ours", run(CHAIN))
        submit.write("step.sub", STEP, user=USER)
        text = "".join(f"{name} = {value}\n" for name, value in HTCONDOR_DEFAULTS.items())
        for node in nodes:
            node.write("/etc/condor/kiso-htcondor/90-defaults", text)
            node.run("condor_reconfig")
        timed("a DAG of ten jobs, with HTCondor's intervals", "ours", run(CHAIN))


def throughput(_):
    for who, deployment in {"built-in": contenders.built_in, "ours": contenders.ours}.items():
        with fresh_nodes(4) as (lab, nodes):
            deployment(lab, nodes)()
            batch = partial(nodes[0].run, THOUSAND, user=USER, timeout=1800)
            timed("1,000 jobs on three execute nodes", who, batch)
