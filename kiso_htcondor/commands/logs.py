"""`logs`: print a job's output and error."""

from __future__ import annotations

from kiso_htcondor.base.progress import Listener, Progress
from kiso_htcondor.model.experiment import Experiment
from kiso_htcondor.runs.context import open_context
from kiso_htcondor.runs.job_streams import JobOutput, JobStreams, choose_job
from kiso_htcondor.sites.sites import Sites


def logs(
    experiment: Experiment,
    sites: Sites,
    progress: Progress,
    *,
    job: str | None = None,
    run: str | None = None,
    follow: bool = False,
    listener: Listener | None = None,
) -> JobOutput:
    """What a `listener` gets is not kept."""
    streams = bytearray(), bytearray()

    def keep(piece: bytes, is_error: bool) -> None:
        streams[is_error].extend(piece)

    with open_context(experiment, sites, progress) as context:
        stored = context.find(run)
        with context.advising(stored.member, ""):
            events = context.events_of(stored)
            chosen = choose_job(events, job)
            JobStreams(events, chosen, listener or keep, progress).show(follow=follow)
    return JobOutput(
        stored.id, chosen.id, chosen.state, *(s.decode(errors="replace") for s in streams)
    )
