"""What became of each job, and the files that say so: `jobs.csv`, `run.json`, `report.html`."""

from kiso_htcondor.accounting.clock import read_zone
from kiso_htcondor.accounting.files import Run, warm_up, write_files
from kiso_htcondor.accounting.job_log import JobLog
from kiso_htcondor.accounting.jobs import ENDED, STATES, Job, JobRow
from kiso_htcondor.accounting.rows import JobRows
from kiso_htcondor.accounting.setup import Setup, gather_setup

__all__ = [
    "ENDED",
    "STATES",
    "Job",
    "JobLog",
    "JobRow",
    "JobRows",
    "Run",
    "Setup",
    "gather_setup",
    "read_zone",
    "warm_up",
    "write_files",
]
