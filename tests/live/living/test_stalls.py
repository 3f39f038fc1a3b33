"""Jobs that would wait, fail or run in the wrong place for ever."""

import re
import subprocess

import pytest
import yaml

from tests.live import conda
from tests.live.lab import USER, wait_until
from tests.live.living.test_changes import read_until
from tests.live.living.test_doctor import fault, job_findings
from tests.live.pool import Job, causes, command, up
from tests.live.runs.folders import job, results, said

# An image with a shell and nothing else.
MAKE_IMAGE = """
echo 'binary path = /opt/apptainer/bin:/usr/bin:/usr/sbin' \
    >>/opt/apptainer/etc/apptainer/apptainer.conf
ln -s /opt/apptainer/bin/apptainer /usr/bin/
mkdir -p /opt/apptainer/tree; cd /opt/apptainer/tree
mkdir -p dev etc proc sys tmp var/tmp
touch etc/passwd etc/group in-image
cp --parents --dereference /bin/sh $(ldd /bin/sh | grep -o '/[^ ]*') .
apptainer -q build --sandbox /opt/image .
"""


@pytest.mark.long
def test_a_job_runs_again_by_itself_once_its_killed_startd_is_back(pool):
    # The second job's shadow was the first's, so its command line names the wrong job.
    before = Job.running(pool.manager, pool.first, "request_cpus = TARGET.TotalSlotCpus")
    script = "[ -e /run/again ] || sleep 1000; echo again"
    lost = Job.shell(pool.manager, script, on="first")
    bystander = Job.running(pool.manager, pool.second)
    before.let_finish()
    wait_until(lambda: pool.first.run("pgrep -fx 'sleep 1000'", check=False).stdout)
    pool.first.run("touch /run/again; kill -KILL $(pgrep -x condor_startd)")
    wait_until(lambda: lost.log().count("Job executing") == 2, seconds=60)
    assert lost.output() == "again"
    assert bystander.finishes_undisturbed()


@pytest.mark.long
def test_a_job_that_keeps_failing_shows_in_run_and_in_doctor(pool):
    looping = job(pool.lab, "exit 7", more="on_exit_remove = ExitCode == 0")
    run = pool.lab.start_cli("run", looping, "--detach")
    run.communicate(timeout=60)
    exits = "condor_q -all -af NumJobCompletions"
    wait_until(lambda: int(pool.manager.run(exits).stdout) >= 3)
    watching = pool.lab.start_cli("fetch", "--wait")
    [finding] = job_findings(pool, 0).values()
    read_until(watching, "it keeps failing, and `on_exit_remove`")
    watching.kill()
    assert re.search(r"has run \d+ times, and last ended with exit code 7", finding["evidence"])


@pytest.mark.long
@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ('+SingularityImage = "/opt/image"', "Add `apptainer` under `software`"),
        pytest.param("container_image = docker://busybox", "`docker`", marks=pytest.mark.long),
        pytest.param("request_fpga = 1", "Change `request_fpga`", marks=pytest.mark.long),
    ],
)
def test_a_run_that_no_slot_takes_ends_with_the_line_that_caused_it(pool, line, fix):
    report = command(pool.lab, "run", job(pool.lab, "echo bare", more=line), status=1)
    [finding] = report["findings"]
    assert f"job.sub:8: {line}" in finding["evidence"]
    assert fix in finding["fix"]
    assert not results(report).get("out.0")


@pytest.mark.long
@pytest.mark.parametrize(
    "lines", ['+DockerImage = "busybox"', '+SingularityImage = "/opt/image"\nuniverse = local']
)
def test_the_queue_refuses_an_image_that_would_be_ignored(pool, lines):
    text = f"executable = /bin/true\n{lines}\nqueue\n"
    answer = pool.manager.run("condor_submit -", user=USER, stdin=text, check=False)
    assert answer.returncode
    assert lines.split()[0] in answer.stderr


@pytest.mark.long
def test_a_singularity_image_is_used_where_there_is_apptainer(pool):
    pack = ["tar", "--create", "--directory", conda.apptainer(), "."]
    with subprocess.Popen(pack, stdout=subprocess.PIPE) as archive:
        unpack = "mkdir /opt/apptainer; tar -xC /opt/apptainer"
        podman = ["podman", "exec", "--interactive", pool.first.container_id, "sh", "-ec", unpack]
        subprocess.run(podman, stdin=archive.stdout, check=True)
    try:
        pool.first.run(MAKE_IMAGE)
        up(pool.lab)
        wait_until(lambda: "true" in pool.manager.run("condor_status -af HasSingularity").stdout)
        named = job(pool.lab, "echo /in-*", more='+SingularityImage = "/opt/image"')
        assert results(command(pool.lab, "run", named, timeout=90))["out.0"] == "/in-image\n"
        missing = job(pool.lab, "echo bare", more='+SingularityImage = "/opt/absent"')
        report = command(pool.lab, "run", missing, status=1, timeout=180)
        assert "failed at each of its starts" in said(report)
        assert "could not open image /opt/absent" in said(report)
        assert "bare" not in results(report).get("out.0", "")
    finally:
        pool.first.run("rm -rf /usr/bin/apptainer /opt/apptainer /opt/image")


@pytest.mark.long
def test_a_parallel_job_runs_with_the_settings_that_run_prints(pool):
    def parallel(machines):
        more = f"universe = parallel\nmachine_count = {machines}"
        return job(pool.lab, "echo $_CONDOR_NPROCS >size", more=more)

    [finding] = command(pool.lab, "run", parallel(2), status=1, timeout=90)["findings"]
    assert "job.sub:8: universe = parallel" in finding["evidence"]
    pool.manager.run("condor_rm -all")
    settings = yaml.safe_load("\n".join(re.findall(r"`(\w+: .*?)`", finding["fix"])))
    pool.write(execute={"config": settings | {"NUM_CPUS": 1}})  # so it spans both nodes
    up(pool.lab)
    assert results(command(pool.lab, "run", parallel(2), timeout=90))["size"] == "2\n"
    report = command(pool.lab, "run", parallel(999), status=1, timeout=90)
    assert "`machine_count` is more than the dedicated slots have room for: 999" in said(report)
    pool.manager.run("condor_rm -all; systemctl restart condor")  # it would keep its claims


@pytest.mark.long
def test_up_tells_a_test_job_that_was_evicted_from_one_that_was_never_claimed(pool):
    wrapper = "/usr/local/bin/slowly"
    pool.first.run(f"printf '#!/bin/sh\\nexec sleep 100\\n' >{wrapper}; chmod 755 {wrapper}")
    pool.write(first={"PREEMPT": "true", "POLLING_INTERVAL": 1, "USER_JOB_WRAPPER": wrapper})
    assert "started here and was evicted" in causes(up(pool.lab, status=1))[pool.first.address]
    pool.write()
    # The connection check dials as root, so it gets through.
    chain = "add chain inet outside c { type filter hook output priority 0; }"
    calls = f"meta skuid condor ip daddr {pool.first.address} tcp dport 9618"
    rule = f"add rule inet outside c {calls} reject with tcp reset"
    block = f"nft 'add table inet outside; {chain}; {rule}'"
    with fault(pool.manager, block, "nft delete table inet outside"):
        [finding] = [each for each in up(pool.lab, status=1)["findings"] if each["broken"]]
    assert "was matched and never started" in finding["cause"]
    assert "Failed to send REQUEST_CLAIM" in finding["evidence"]
