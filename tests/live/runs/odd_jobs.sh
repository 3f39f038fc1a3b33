# One job for each way to end, and a DAG. Prints `name id` for each, and leaves `held` in the queue.
mkdir odd && cd odd
cat >job.sh <<'END'
#!/bin/sh
case $1 in
ok) sleep 2 ;;
exits | retried) exit 3 ;;
killed) kill -9 $$ ;;
removed) sleep 100 ;;
evicted) ! grep -qx 'NumShadowStarts = 1' "$_CONDOR_JOB_AD" || sleep 100 ;;
second) [ "$2" = 1 ] ;;
esac
END
chmod +x job.sh
common='executable = job.sh
should_transfer_files = yes
request_memory = 64'

submit() {
    id=$(printf '%s\n' "$common" "log = jobs.log" "arguments = $1" "$2" queue |
        condor_submit -terse - | cut -d' ' -f1)
    echo "$1 $id"
}
await() {
    for _ in $(seq 200); do eval "$1" && return; sleep 0.3; done
    echo "still false: $1" >&2
}
started() { await "grep -q '^001 (0*${id%.0}\\.' jobs.log"; }

printf '%s\n' "$common" 'arguments = $(word) $(try)' queue >node.sub
cat >nodes.dag <<'END'
JOB second node.sub
VARS second word="second" try="$(RETRY)"
RETRY second 2
JOB judged node.sub
VARS judged word="judged"
SCRIPT POST judged /bin/false
JOB nothing node.sub NOOP
END
condor_submit_dag nodes.dag >/dev/null

submit evicted; started; sleep 1; condor_vacate_job -fast "$id" >/dev/null
submit removed; started; sleep 1; condor_rm "$id" >/dev/null
submit ok
submit exits
submit killed
submit retried 'max_retries = 1'
submit held 'transfer_output_files = missing<b>.txt'
submit local 'universe = local'
submit late 'max_materialize = 1'
submit unmatched 'requirements = false'; condor_rm "$id" >/dev/null
await '[ -z "$(condor_q -constraint "JobStatus != 5 && Iwd == \"$PWD\"" -af ProcId)" ]'
