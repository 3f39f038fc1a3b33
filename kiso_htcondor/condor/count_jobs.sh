# Prints how many jobs have not ended, or fails. The caller sets PROBE_USER.

# The schedd knows best, since it writes a job's end to disk late.
if jobs=$(timeout 10 condor_q -allusers -af ProcId \
    -constraint "Owner =!= \"$PROBE_USER\" && JobStatus != 3 && JobStatus != 4" 2>/dev/null); then
    printf %s "$jobs" | awk 'END { print NR }'
    exit
fi

# One that does not answer must not pass for an empty one, so then the queue's file is read.
usual=/var/spool/condor/job_queue.log
if ! command -v condor_config_val >/dev/null; then
    file=$usual
elif ! file=$(timeout 10 condor_config_val JOB_QUEUE_LOG); then
    file=$usual
    [ -e "$file" ] || file=/var/lib/condor/spool/job_queue.log
    [ -e "$file" ] || exit 1
fi
if ! complaint=$(LC_ALL=C ls -d -- "$file" 2>&1); then
    case $complaint in *"No such file"*) echo 0; exit ;; esac
    echo "$complaint" >&2
    exit 1
fi
[ -f "$file" ] || { echo "$file is not a file" >&2; exit 1; }

# A record is 101 for a new ad, 102 for a deleted one, and 103 for an attribute. Jobs of status 3
# and 4 have ended, and are on their way out.
awk -v probe="\"$PROBE_USER\"" '
    $1 == 101 && $2 ~ /^[0-9]+[.][0-9]+$/ && $2 + 0 >= 1 { jobs[$2] }
    $1 == 102 || ($1 == 103 && $3 == "JobStatus" && $4 ~ /^[34]$/) { delete jobs[$2] }
    $1 == 103 && $3 == "Owner" && $4 == probe { probes[int($2)] }
    END { for (job in jobs) if (!(int(job) in probes)) count++; print count + 0 }' "$file"
