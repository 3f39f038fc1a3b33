"""Each fault ends in a healthy pool, with the queue intact."""

import json
import os
import signal

import pytest

from tests.live.lab import wait_until
from tests.live.living.test_changes import read_until
from tests.live.pool import (
    EXECUTE,
    SUBMIT,
    Job,
    causes,
    changed,
    command,
    listed,
    snapshot,
    up,
    value,
)

KEY = "sha256sum /etc/condor/passwords.d/*"


@pytest.fixture
def queued(pool):
    """A held job, which must still be there and able to run when the test has ended."""
    job = Job.shell(pool.manager, "echo kept", more="hold = true")
    yield
    pool.manager.run(f"condor_release {job.id}")
    assert job.output() == "kept"


def kill_at(pool, moment):
    process = pool.lab.start_cli("up")
    read_until(process, moment)
    os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.long
@pytest.mark.parametrize(
    "moment",
    [
        pytest.param("letting running jobs finish", marks=pytest.mark.long),
        pytest.param("configuring", marks=pytest.mark.long),
        "starting HTCondor",
        pytest.param("test job", marks=pytest.mark.long),
    ],
)
def test_up_killed_during_a_change(pool, queued, moment):
    pool.write(first={"NUM_CPUS": 3})
    kill_at(pool, moment)
    up(pool.lab)
    assert (
        pool.manager.run("condor_status slot1@first -af TotalSlotCpus Start").stdout == "3 true\n"
    )
    wait_until(lambda: "condor-probe" not in pool.manager.run("condor_q -all -af Owner").stdout)


@pytest.mark.long
def test_up_killed_while_it_installs_a_replaced_node(pool, queued):
    pool.second.replace(same_host_key=True)
    revoked = value(pool.manager, "SEC_TOKEN_REVOCATION_EXPR")
    kill_at(pool, "installing HTCondor")
    up(pool.lab)
    assert Job.shell(pool.manager, "hostname", on="second").output() == "second"
    assert len(value(pool.manager, "SEC_TOKEN_REVOCATION_EXPR")) > len(revoked)


@pytest.mark.long
def test_two_laptops_at_once_take_turns_and_rotate_nothing(pool, queued, tmp_path):
    key = pool.manager.run(KEY).stdout
    pool.write(first={"COLOUR": "red"})
    wiped = {"HOME": tmp_path, "XDG_STATE_HOME": tmp_path / "state"}
    processes = [pool.lab.start_cli("up", "--json", env=env) for env in ({}, wiped)]
    reports = [json.loads(process.communicate(timeout=200)[0]) for process in processes]
    assert sorted((r["ready"], r["changed"]) for r in reports) == [(True, False), (True, True)]
    assert pool.manager.run(KEY).stdout == key


@pytest.mark.long
def test_nodes_return_by_themselves_after_the_manager_reboots(pool, queued):
    pool.manager.reboot()
    wait_until(lambda: listed(pool.manager) == {"first", "second"}, seconds=60)
    assert up(pool.lab)["nodes"][0]["proof"] == "matched and submitted a job"


@pytest.mark.long
def test_a_rebuilt_manager_gets_a_new_key_and_the_other_queue_survives(pool):
    pool.write(labels={pool.second: [SUBMIT, EXECUTE]})
    up(pool.lab)
    job = Job.shell(pool.second, "echo kept", more="hold = true")
    key = pool.manager.run(KEY).stdout
    pool.manager.replace(same_host_key=True)
    assert "replace the node's token" in changed(up(pool.lab))[pool.first.address]
    assert pool.manager.run(KEY).stdout != key
    pool.second.run(f"condor_release {job.id}")
    assert job.output() == "kept"


@pytest.mark.long
def test_a_partition_heals_and_loses_no_job(pool, queued):
    job = Job.running(pool.manager, pool.first)
    pool.first.partition()
    try:
        assert "does not answer" in causes(up(pool.lab, status=1))[pool.first.address]
    finally:
        pool.first.heal()
    assert not up(pool.lab)["changed"]
    assert job.finishes_undisturbed()


@pytest.mark.long
def test_a_slow_node_is_shown_and_waited_for(pool, queued):
    drop_in = "/etc/systemd/system/condor.service.d/slow.conf"
    pool.first.write(drop_in, "[Service]\nExecStartPre=/bin/sleep 40\n")
    pool.first.run("systemctl daemon-reload; systemctl stop condor")
    try:
        assert "execute-1: starting HTCondor" in up(pool.lab)["stderr"]
    finally:
        pool.first.run(f"rm {drop_in}; systemctl daemon-reload")


@pytest.mark.long
def test_a_full_disk_is_named_and_then_freed(pool, queued):
    log = "/var/log/condor"
    pool.first.run(
        f"systemctl stop condor; mount -t tmpfs -o size=4m,mode=755 small {log};"
        f" chown condor {log}; head -c 5M /dev/zero >{log}/ballast || :"
    )
    try:
        assert causes(up(pool.lab, status=1))[pool.first.address] == "the disk is full"
        assert (
            causes(command(pool.lab, "doctor", status=1))[pool.first.address] == "the disk is full"
        )
        pool.first.run(f"rm {log}/ballast")
        up(pool.lab)
    finally:
        pool.first.run(f"systemctl stop condor; umount -l {log}")


@pytest.mark.long
def test_hand_edits_and_harmful_unmanaged_files_are_set_aside_under_a_running_job(pool, queued):
    job = Job.running(pool.manager, pool.first)
    pool.first.run("rm -rf /var/lib/kiso-htcondor/set-aside")  # of earlier tests
    strays = {
        "config.d/99-zz.bak": "CONDOR_HOST = 127.0.0.1\nFAVOURITE = kept\n",
        "config.d/50-deny": "DENY_DAEMON = *\n",
        "config.d/60-broken": "this is no setting\n",
    }
    for name, text in strays.items():
        pool.first.write(f"/etc/condor/{name}", text)
    pool.first.run("echo 'START = false' >>/etc/condor/kiso-htcondor/10-pool")
    finding = command(pool.lab, "doctor", status=1)["findings"][0]
    assert finding["cause"] == "HTCondor cannot read its configuration"
    assert "60-broken" in finding["evidence"]

    up(pool.lab)

    knobs = ("CONDOR_HOST", "FAVOURITE", "START")
    assert [value(pool.first, k, "startd").lower() for k in knobs] == [
        pool.manager.address,
        "kept",
        "true",
    ]
    aside = pool.first.run("find /var/lib/kiso-htcondor/set-aside -type f -printf '%f\\n'").stdout
    assert sorted(aside.split()) == ["10-pool", "50-deny", "60-broken"]
    assert job.finishes_undisturbed()
    before = snapshot(pool.first)
    assert not up(pool.lab)["changed"]
    assert snapshot(pool.first) == before


@pytest.mark.long
def test_a_spool_of_another_user_id_is_repaired(pool, queued):
    pool.manager.run("systemctl stop condor; chown -R 4242:4242 /var/spool/condor")
    up(pool.lab)
    assert pool.manager.run("find /var/spool/condor -uid 4242").stdout == ""
