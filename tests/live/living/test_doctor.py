"""`doctor` tells the faults apart, and changes nothing."""

import contextlib
import tarfile

import pytest

from tests.live.lab import USER, wait_until
from tests.live.pool import Job, causes, command, listed, snapshot, up


def doctor(pool, status=1):
    return command(pool.lab, "doctor", status=status)


@contextlib.contextmanager
def fault(node, cause, cure):
    node.run(cause)
    try:
        yield
    finally:
        node.run(cure)


def blocked(node, hook):
    """In a chain that `up` takes for no firewall, like one outside the node."""
    chain = f"add chain inet outside c {{ type filter hook {hook} priority 0; }}"
    rule = "add rule inet outside c meta iifname != lo tcp dport 9618 drop"
    return fault(
        node, f"nft 'add table inet outside; {chain}; {rule}'", "nft delete table inet outside"
    )


@pytest.mark.long
def test_a_healthy_pool_has_no_findings_and_its_bundle_no_secret(pool):
    pool.write(first={"API_KEY": "hunter2"})
    up(pool.lab)
    job = Job.running(pool.manager, pool.first)
    claim = pool.manager.run("grep -a ' ClaimId ' /var/spool/condor/job_queue.log | tail -1").stdout
    pool.manager.run("cat >>/var/log/condor/ShadowLog", stdin=claim)
    secrets = [
        "hunter2",
        claim.strip('"\n')[-32:],
        pool.first.run("cut -d. -f3 /etc/condor/tokens.d/*").stdout.strip(),
    ]
    before = [snapshot(node) for node in pool.nodes]

    report = command(pool.lab, "doctor", "--bundle")

    assert report["findings"] == []
    assert [snapshot(node) for node in pool.nodes] == before
    with tarfile.open(pool.lab.folder / report["bundle"]) as tar:
        texts = {
            entry.name.partition("/")[2]: tar.extractfile(entry).read().decode() for entry in tar
        }
    assert "DAEMON_LIST" in texts["execute-1/etc/condor/kiso-htcondor/10-pool"]
    assert "STARTING UP" in texts["execute-1/var/log/condor/StartLog"]
    assert not [
        (name, secret) for name, text in texts.items() for secret in secrets if secret in text
    ]
    assert job.finishes_undisturbed()


@pytest.mark.long
def test_stopped_daemons_are_told_apart_and_up_starts_them(pool):
    pool.first.run("condor_reconfig; condor_off -daemon startd")
    pool.second.run("systemctl stop condor")
    wait_until(lambda: not listed(pool.manager))
    wait_until(lambda: pool.first.run("pgrep condor_startd", check=False).returncode)
    assert causes(doctor(pool)) == {
        pool.first.address: "condor_startd is stopped or frozen",
        pool.second.address: "HTCondor is stopped",
    }
    assert [n["state"] for n in command(pool.lab, "status", status=1)["nodes"][1:]] == [
        "stopped"
    ] * 2
    up(pool.lab)


@pytest.mark.long
def test_an_active_unit_with_a_crashing_daemon_fails_up(pool):
    program = "/usr/sbin/condor_startd"
    cause = f"systemctl stop condor; mv {program} /root/startd; cp /bin/false {program}"
    with fault(pool.first, cause, f"mv /root/startd {program}"):
        expected = {pool.first.address: "condor_startd keeps crashing"}
        assert causes(up(pool.lab, status=1)) == causes(doctor(pool)) == expected
        pool.first.run("systemctl is-active condor")


@pytest.mark.long
def test_a_blocked_port_is_named_from_where_to_where(pool):
    with blocked(pool.first, "output"), blocked(pool.second, "prerouting"):
        assert causes(doctor(pool)) == {
            pool.first.address: "TCP port 9618 is blocked from execute-1 to central-manager-1",
            pool.second.address: "it is listed but cannot be claimed: "
            "TCP port 9618 is blocked from central-manager-1 to execute-2",
        }


@pytest.mark.long
def test_a_wrong_advertised_address(pool):
    other = pool.first.add_interface("storage")
    edit = f"sed -i '/NETWORK_INTERFACE/s/=.*/= {other}/' /etc/condor/kiso-htcondor/10-pool"
    pool.first.run(f"{edit}; systemctl restart condor")
    wait_until(lambda: other in pool.manager.run("condor_status -af MyAddress").stdout)
    assert causes(doctor(pool))[pool.first.address].startswith(
        f"it advertises the wrong address: {other}"
    )


@pytest.mark.long
def test_a_rejected_token_and_an_unusable_execute_folder(pool):
    token, folder = "/etc/condor/tokens.d/kiso-htcondor", "/var/lib/condor/execute"
    with (
        fault(
            pool.first,
            f"cp -p {token} token; sed -i 's/.....$/AAAAA/' {token}",
            f"mv token {token}",
        ),
        fault(pool.second, f"chmod 0 {folder}", f"chmod 755 {folder}"),
    ):
        assert causes(doctor(pool)) == {
            pool.first.address: "the central manager rejects its token",
            pool.second.address: f"the execute folder {folder} cannot be used",
        }


@pytest.mark.long
def test_clock_skew(pool):
    pool.first.install("libfaketime")
    skew = "echo +1h >/etc/faketimerc; ls /usr/lib/*/faketime/libfaketime.so.1 >/etc/ld.so.preload"
    with fault(pool.first, skew, "rm /etc/ld.so.preload"):
        [cause] = causes(doctor(pool)).values()
    assert cause.startswith("its clock is 360")
    assert "ahead of the manager's" in cause


def job_findings(pool, status=1):
    return {finding["job"]: finding for finding in doctor(pool, status)["findings"]}


def test_idle_jobs(pool):
    memory = pool.manager.run("condor_status slot1@first -af TotalSlotMemory").stdout.strip()
    at_most = f"against at most {memory} MB"
    reasons = {
        "request_memory = 99999999": f"memory than any slot has: 99999999 MB, {at_most}",
        "request_cpus = 999": "more CPUs than any slot has: 999, against at most",
        "request_disk = 99999G": "more disk than any slot has",
        "request_gpus = 1": "more GPUs than any slot has: 1, against at most 0",
        'requirements = Arch == "s390"': "no slot meets its architecture; the pool has",
        "requirements = HasTeapot": "no slot meets its requirement",
    }
    jobs = {Job(pool.manager, line).id: reason for line, reason in reasons.items()}
    findings = job_findings(pool)
    assert findings.keys() == jobs.keys()
    for job, reason in jobs.items():
        assert reason in findings[job]["cause"]


@pytest.mark.long
def test_a_job_that_never_gets_to_its_end_is_told_from_one_that_retries(pool):
    # `up` refuses a policy that evicts its own test job too.
    pool.write(first={"PREEMPT": f'TARGET.Owner =?= "{USER}"', "POLLING_INTERVAL": 1})
    up(pool.lab)
    retrying = Job.shell(pool.manager, "false", on="second", more="max_retries = 1000")
    job = Job.shell(pool.manager, "sleep 100", on="first")
    for each in (retrying, job):
        wait_until(lambda each=each: int(each.get("'NumShadowStarts ?: 0'")) > 3)
    findings = {id: finding for id, finding in job_findings(pool).items() if finding["broken"]}
    assert list(findings) == [job.id]
    assert findings[job.id]["cause"] == "it keeps starting and being sent back to the queue"


@pytest.mark.long
def test_a_busy_pool_is_no_fault(pool):
    for node in pool.nodes[1:]:
        Job.running(pool.manager, node, "request_cpus = TARGET.TotalSlotCpus")
    waiting = Job.shell(pool.manager, "true")
    assert job_findings(pool, 0)[waiting.id]["cause"] == "it is idle, because the pool is busy"


@pytest.mark.long
def test_held_jobs_run_after_the_fix_that_doctor_gives(pool):
    submit = pool.manager
    submit.run("printf '#!/bin/sh\\necho ran' >/opt/tool; chmod 644 /opt/tool")
    pool.first.run("printf '#!/bin/sh\\necho ran' >/opt/tool; chmod 644 /opt/tool")
    submit.run("mkdir logs; touch input", user=USER)
    tool = Job(submit, 'executable = /opt/tool\nrequirements = Machine == "first"')
    no_input = Job.shell(submit, "echo ran", more="transfer_input_files = input\nhold = true")
    no_folder = Job.shell(
        submit, "true", more="output = logs/out\nstream_output = true\nhold = true"
    )
    submit.run(f"rm -r logs input; condor_release {no_input.id} {no_folder.id}", user=USER)
    wait_until(lambda: {job.get("JobStatus") for job in (tool, no_input, no_folder)} == {"5"})

    findings = job_findings(pool)

    assert "lacks the execute bit" in findings[tool.id]["cause"], findings
    assert f"input file /home/{USER}/input is missing" in findings[no_input.id]["cause"], findings
    assert f"the folder /home/{USER}/logs for its log" in findings[no_folder.id]["cause"], findings
    chmod, release = findings[tool.id]["fix"].split("`")[1::2]
    pool.first.run(chmod)
    submit.run(release, user=USER)
    assert tool.output() == "ran"


@pytest.mark.long
def test_jobs_that_used_too_much_or_too_little_memory(pool):
    # A lab node has no memory controller, so the startd measures and does the holding.
    (pool.lab.folder / "hold.conf").write_text(
        "BASE_CGROUP =\n"
        "use policy : Hold_If_Memory_Exceeded\nSTARTER_UPDATE_INTERVAL = 1\n"
        "STARTER_INITIAL_UPDATE_INTERVAL = 1\nPID_SNAPSHOT_INTERVAL = 1\nPOLLING_INTERVAL = 1\n"
    )
    pool.write(execute={"config_file": "hold.conf"})
    up(pool.lab)
    eat = 'perl -e ""$x = q(a) x {}e6; sleep {}""'.replace("$", "\\$")
    greedy = Job.shell(pool.manager, eat.format(200, 100))
    wasteful = Job.shell(pool.manager, eat.format(20, 8), more="request_memory = 4000")
    wasteful.output()
    wait_until(lambda: greedy.get("JobStatus") == "5")
    history = f"condor_history {wasteful.id} -af MemoryUsage"
    peak = int(wait_until(lambda: pool.manager.run(history).stdout))

    findings = job_findings(pool)

    assert "used more memory than its 32 MB" in findings[greedy.id]["cause"], findings
    assert f"`condor_release {greedy.id}`" in findings[greedy.id]["fix"]
    assert f"request_memory = {-(-peak * 13 // 10)}`" in findings[wasteful.id]["fix"]
    pool.manager.run("rm /var/spool/condor/history; condor_reconfig")
