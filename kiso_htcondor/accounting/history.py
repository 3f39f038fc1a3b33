"""Jobs, as a submit node's queue and history tell of them. This needs no event log."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from kiso_htcondor.accounting.jobs import ENDED, Attempt, Job, Outcome, State
from kiso_htcondor.accounting.locator import Locator
from kiso_htcondor.condor.records import JobAd
from kiso_htcondor.remote.host import Host

_REMOVED, _COMPLETED = 3, 4
_STATES: dict[int | None, State] = {1: "idle", 3: "removed", 5: "held"}
_ON_SUBMIT_NODE = (7, 12)  # the scheduler and local universes

Exit = tuple[int | None, int | None]  # the code, or the signal


def read_post_scripts(host: Host, ads: Iterable[JobAd]) -> dict[int, Exit]:
    """How each ended, by its node's cluster. Only DAGMan's event logs tell, while they last."""
    logs = sorted({ad.nodes_log for ad in ads if ad.dag_node} - {""})
    if not logs:
        return {}
    found = host.call("job_files", {"logs": logs}, function="post_scripts", timeout=600)
    return {cluster: (code, signal) for cluster, (code, signal) in found}


def history_gap(ads: Sequence[JobAd]) -> str | None:
    """What the ids show to be lost, since HTCondor numbers clusters from 1 and jobs from 0."""
    if not ads:
        return None
    seen, highest = Counter(a.cluster for a in ads), dict(sorted(a.key for a in ads))
    # Later clusters may be absent because condor_submit refused them.
    ended = [ad for ad in ads if ad.status in (_REMOVED, _COMPLETED)]
    oldest = min(ended or ads, key=lambda ad: (ad.status_since or 0, ad.key))
    jobs = sum(highest[cluster] + 1 - count for cluster, count in seen.items())
    clusters = oldest.cluster - 1 - sum(cluster < oldest.cluster for cluster in seen)
    parts = [f"at least {jobs:,} job(s) of the clusters that it has are missing"] * (jobs > 0)
    parts += [f"it has nothing of {clusters:,} earlier cluster(s)"] * (clusters > 0)
    return ", and ".join(parts) or None


class HistoryReader:
    """Of one submit node. Where a pool has several, `prefix` keeps their ids apart."""

    def __init__(self, locator: Locator, machine: str, prefix: str = "") -> None:
        self._locator, self._machine, self._prefix = locator, machine, prefix
        self.forgotten_attempts = 0  # that HTCondor counted, and no longer has

    def read(
        self, ads: Sequence[JobAd], attempts: Iterable[JobAd], post_scripts: Mapping[int, Exit]
    ) -> list[Job]:
        """Jobs and attempts come oldest first. A DAG's retries of a node become one job."""
        earlier = defaultdict(list)
        for attempt in attempts:
            earlier[attempt.key].append(attempt)
        jobs: dict[object, Job] = {}
        done = {ad.cluster for ad in ads if ad.nodes_not_done == 0}
        for ad in (ad for ad in ads if not ad.is_placeholder):
            job = self._job(ad, earlier[ad.key])
            if ad.parent_dag in done:
                job.note_dag_done()
            if ad.cluster in post_scripts:
                job.judge(*post_scripts[ad.cluster])
            work = (ad.parent_dag, job.dag_node, ad.process) if job.dag_node else job.id
            if retried := jobs.pop(work, None):
                job.attempts[:0] = retried.attempts
            jobs[work] = job
        return list(jobs.values())

    def _job(self, ad: JobAd, ended_attempts: Sequence[JobAd]) -> Job:
        job = Job(
            self._prefix + ad.id,
            _STATES.get(ad.status, "running"),
            submitted=ad.submitted,
            dag_node=ad.dag_node or None,
            arguments=f"{PurePosixPath(ad.executable).name} {ad.arguments}".strip(),
            attempts=self._attempts(ad, ended_attempts),
        )
        if ad.status == _COMPLETED:
            job.state, job.cause = ("failed", ad.ending) if ad.failed else ("succeeded", None)
        elif job.state == "removed":
            job.remove(ad.reason)
        elif job.state == "held":
            job.cause = ad.reason
        if job.state in ENDED:
            job.ended = ad.status_since
        self.forgotten_attempts += max((ad.starts or 0) - len(job.attempts), 0)
        return job

    def _attempts(self, job: JobAd, ended: Sequence[JobAd]) -> list[Attempt]:
        attempts, exits = [], 0
        own = [a for a in ended if a.submitted == job.submitted]  # ids restart with a new queue
        for ad in own:
            # An ad keeps the exit code of an earlier attempt, so only the count tells of a new one.
            exited, exits = (ad.exits or 0) > exits, ad.exits or 0
            if _began(ad):
                attempts.append(self._attempt(ad, exited, ad.stopped))
        if not _began(job):
            return attempts
        # The job's own ad has the last word on its latest attempt.
        latest = attempts.pop() if len(attempts) >= (job.starts or 1) else None
        if job.status == _COMPLETED:
            return [*attempts, self._attempt(job, True, job.stopped or job.status_since)]
        state = _STATES.get(job.status, "running")
        stopped = None if state == "running" else job.status_since
        latest = latest or self._attempt(job, False, stopped)
        if state in ("held", "removed") and latest.outcome in ("evicted", "succeeded"):
            latest.outcome, latest.cause = state, job.reason
        return [*attempts, latest]

    def _attempt(self, ad: JobAd, exited: bool, ended: int | None) -> Attempt:
        at_home = ad.universe in _ON_SUBMIT_NODE
        node, site, pool = self._locator.of_job(
            self._machine if at_home else ad.slot, ad.site or None, ad.remote_pool
        )
        outcome: Outcome = "evicted" if ended else "running"
        started = _began(ad) or 0
        attempt = Attempt(self._prefix + ad.id, node, site, started, ended, outcome, pool=pool)
        if exited:
            attempt.exit(ad.exit_code if ad.signal is None else None, ad.signal, ad.wanted_code)
        if not at_home:
            _copy_usage(ad, attempt)
        return attempt


def _began(ad: JobAd) -> int | None:
    """None if the last claim ended before the program ran, as when its input could not be sent."""
    if ad.universe in _ON_SUBMIT_NODE:
        return ad.claimed
    return ad.started if (ad.started or 0) >= (ad.claimed or 0) else None


def _copy_usage(ad: JobAd, attempt: Attempt) -> None:
    attempt.slot_cpus, attempt.cpu_seconds = ad.slot_cpus, ad.cpu_seconds
    attempt.request_cpus, attempt.request_gpus = ad.request_cpus, ad.request_gpus
    attempt.request_memory_mb = ad.request_memory
    attempt.used_memory_mb = ad.memory_usage or None  # 0 is "too short to measure"
    attempt.request_disk_kb, attempt.used_disk_kb = ad.request_disk, ad.disk_usage
    attempt.transfer_seconds = ad.transfer_seconds
    if ad.starts == 1:  # an ad has the sums over all attempts
        attempt.input_bytes, attempt.output_bytes = ad.input_bytes, ad.output_bytes
    attempt.used_gpus = None if ad.gpu_percent is None else ad.gpu_percent / 100
