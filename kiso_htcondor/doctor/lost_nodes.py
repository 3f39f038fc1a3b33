"""Naming an execute node that has lost its jobs, those jobs, and how long they would wait."""

from __future__ import annotations

from collections.abc import Mapping

from kiso_htcondor.base.errors import Finding
from kiso_htcondor.base.progress import duration
from kiso_htcondor.condor.lost_jobs import LostNode
from kiso_htcondor.model.experiment import Node, Pool

_MOST_JOBS = 10


def nodes_by_machine(pool: Pool, machines: Mapping[str, str]) -> dict[str, Node]:
    """`machines` maps members' names to HTCondor's for them."""
    return {machines[m.name]: m.node for m in pool.members if m.name in machines}


def jobs_and_wait(lost: LostNode, submitter: str) -> str:
    more = len(lost.jobs) - _MOST_JOBS
    jobs = ", ".join(lost.jobs[:_MOST_JOBS]) + (f" and {more} more" if more > 0 else "")
    wait = f"up to {duration(lost.lease_left_seconds)} more"
    if lost.lease_left_seconds < 60:
        wait = "a few minutes more"  # a shadow is slow to notice, and to give up
    return f"job(s) {jobs} of {submitter} count as running there, for {wait}"


def explain_lost(lost: LostNode, submitter: Node, nodes: Mapping[str, Node]) -> Finding:
    if lost.restarted:
        cause = "it has restarted, and lost the jobs that it ran"
        fix = (
            f"They run again within a minute. If not, run `kiso-htcondor up`: {submitter.name} "
            "must have KISO_WATCHDOG in its DAEMON_LIST."
        )
    else:
        cause = "it has stopped answering, with jobs on it"
        fix = "Bring it back, and its jobs go on or start again. Or wait, and they go elsewhere."
        if resumes := [f"`kiso-htcondor resume --run {run}`" for run in lost.runs[:_MOST_JOBS]]:
            fix += f" To move a run's jobs at once: {', '.join(resumes)}."
    evidence = jobs_and_wait(lost, submitter.name)
    if node := nodes.get(lost.machine):
        return node.finding(cause, fix, evidence, code="node_lost")
    return Finding(cause, fix, evidence, node=lost.machine, code="node_lost")
