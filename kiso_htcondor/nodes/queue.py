"""How many jobs a submit node holds."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kiso_htcondor.model import Node
from kiso_htcondor.node_files import PROBE_USER

if TYPE_CHECKING:
    from kiso_htcondor.remote.connect import Connections

# The schedd knows best, since it writes a job's end to disk late. One that does not answer must
# not pass for an empty one, so then the queue's file is read.
# A record is 101 for a new ad, 102 for a deleted one, and 103 for an attribute. Jobs of status 3
# and 4 have ended, and are on their way out.
COUNT_JOBS = f"""
if jobs=$(timeout 10 condor_q -allusers -af ProcId \\
    -constraint 'Owner =!= "{PROBE_USER}" && JobStatus != 3 && JobStatus != 4' 2>/dev/null); then
    printf %s "$jobs" | grep -c ''
    exit
fi
spool=$(condor_config_val SPOOL 2>/dev/null)
cat "${{spool:-/var/spool/condor}}/job_queue.log" 2>/dev/null | awk '
    $1 == 101 && $2 ~ /^[0-9]+[.][0-9]+$/ && $2 + 0 >= 1 {{ jobs[$2] }}
    $1 == 102 || ($1 == 103 && $3 == "JobStatus" && $4 ~ /^[34]$/) {{ delete jobs[$2] }}
    $1 == 103 && $3 == "Owner" && $4 == "\\"{PROBE_USER}\\"" {{ probes[int($2)] }}
    END {{ for (job in jobs) if (!(int(job) in probes)) count++; print count + 0 }}'
"""


def queued_jobs(connections: Connections, node: Node) -> int:
    return int(connections.run(node, COUNT_JOBS).text)
