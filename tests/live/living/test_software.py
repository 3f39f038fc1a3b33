"""Software that reaches a node while it runs a job."""

from tests.live.lab import wait_until
from tests.live.pool import Job, changed, daemon_ids, up

# HTCondor asks for the version, and then expects its test program's status.
APPTAINER = '#!/bin/sh\n[ "$1" = --version ] || exit 37\necho apptainer version 1.4.5\n'


def test_a_busy_node_gains_curl_and_apptainer_with_no_restart(pool):
    worker = pool.first
    job, daemons = Job.running(pool.manager, worker), daemon_ids(worker)
    worker.run("dpkg --remove curl")
    worker.write("/usr/local/bin/apptainer", APPTAINER)
    worker.run("chmod +x /usr/local/bin/apptainer")
    try:
        assert "install curl" in changed(up(pool.lab))[worker.address]
        offered = "condor_status -constraint HasSingularity -af Machine"
        wait_until(lambda: worker.hostname in pool.manager.run(offered).stdout)
    finally:
        worker.run("rm /usr/local/bin/apptainer")
    assert daemon_ids(worker) == daemons
    assert job.finishes_undisturbed()
    assert Job.shell(pool.manager, "curl --version", on=worker.hostname).output().startswith("curl")
