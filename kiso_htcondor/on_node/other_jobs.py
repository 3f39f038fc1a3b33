"""On a submit node: the jobs that have shared the pool with a run."""

from __future__ import annotations

from kiso_htcondor.on_node.job_queue import NEEDS_SLOT, history_query, query_lines, queue_query
from kiso_htcondor.on_node.tools import config_value


def main(ours: str, since: float) -> list[str]:
    """Those of other submit nodes are seen only while they run."""
    others = f"!({ours}) && {NEEDS_SLOT}"
    # A slot's ad may still name a job of the run before.
    visitors = f'GlobalJobId =!= undefined && ClientMachine != "{config_value("FULL_HOSTNAME")}"'
    ended = f"{others} && JobCurrentStartDate > 0 && EnteredCurrentStatus > {since}"
    queries = [
        ["condor_status", "-constraint", visitors],
        queue_query(f"{others} && JobStatus == 2"),
        *([history_query(ended, since)] if config_value("HISTORY") else []),
    ]
    return sorted({job for query in queries for job in query_lines(*query, "-af", "GlobalJobId")})
