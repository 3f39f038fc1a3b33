"""The example `two-pools`: behind NAT on both sides, with no loop-back, and with the same names."""

from types import SimpleNamespace

import pytest

from tests.live.lab import RELEASES, Lab, wait_until
from tests.live.pool import Job, causes, command, negotiate, turn_on_nftables, up, value
from tests.live.sharing.pools import (
    LEVELS,
    TOKEN,
    advertises,
    allowed,
    behind_nat,
    entries_of,
)

pytestmark = pytest.mark.long

SLEEP = "executable = /bin/sleep\narguments = {seconds}\nlog = sleep.log\nqueue {count}\n"
AWAY = "requirements = TARGET.UidDomain =!= splitUserName(MY.User)[1]"
AT_HOME = AWAY.replace("=!=", "=?=")


@pytest.fixture(scope="module", params=RELEASES)
def pools(request, tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        lab.install(request.param)
        north, north_worker = behind_nat(lab, "north")
        south, south_worker = behind_nat(lab, "south")
        for node in (north, south, south_worker):
            node.run("useradd -m -s /bin/bash alice; chmod 700 /home/alice")
        turn_on_nftables(north)
        labels = {node: [f"{node.site.name}-{node.hostname}"] for node in lab.nodes}
        entries = entries_of("two-pools/experiment.yml")
        lab.write_experiment(labels, entries)
        report = up(lab)
        assert request.param in north.run("condor_version").stdout
        yield SimpleNamespace(**locals())


def where(head):
    """The pool of each running job."""
    query = "condor_q -allusers -constraint 'JobStatus == 2' -af 'RemotePool ?: \"home\"'"
    return sorted(head.run(query).stdout.split())


def submit(head, count, seconds=600):
    head.run("condor_submit -", user="alice", stdin=SLEEP.format(count=count, seconds=seconds))


@pytest.fixture(autouse=True)
def _empty_queues(pools):
    yield
    for head in (pools.north, pools.south):
        head.run("condor_rm -all", check=False)
    for head in (pools.north, pools.south):
        wait_until(lambda head=head: "Claimed" not in head.run("condor_status -af State").stdout)


def test_up_proves_each_link_with_a_job_and_then_changes_nothing(pools):
    links = {(link["pool"], link["to"]): link["proof"] for link in pools.report["links"]}
    assert links == dict.fromkeys([("north", "south"), ("south", "north")], "ran a job on worker")
    again = up(pools.lab)
    assert not again["changed"]
    assert all("unchanged" in link["proof"] for link in again["links"])
    assert command(pools.lab, "doctor")["findings"] == []
    chosen = command(pools.lab, "status", "--pool", "south")
    assert (chosen["healthy"], {node["pool"] for node in chosen["nodes"]}) == (True, {"south"})
    assert not up(pools.lab, "--pool", "north")["changed"]


def test_a_token_of_one_pool_is_nothing_in_the_other_and_a_visitor_has_two_rights(pools):
    for knob in ("TRUST_DOMAIN", "UID_DOMAIN"):
        assert value(pools.north, knob) != value(pools.south, knob)
    assert allowed(pools.north_worker, pools.south.public_address, *LEVELS) == set()
    assert allowed(pools.north, pools.south.public_address, *LEVELS) == {"READ", "ADVERTISE_SCHEDD"}


def test_jobs_stay_at_home_until_it_is_full_and_then_overflow(pools):
    submit(pools.north, 2)
    wait_until(lambda: len(where(pools.north)) == 2)
    assert where(pools.north) == ["home"] * 2
    submit(pools.north, 2)
    wait_until(lambda: len(where(pools.north)) == 4)
    assert where(pools.north) == [f"{pools.south.public_address}:9618"] * 2 + ["home"] * 2
    waits = pools.north.run("condor_q -allusers -af 'JobStartDate - QDate'").stdout.split()
    print("seconds until each job started:", waits)

    refusal = command(pools.lab, "down", "--pool", "south", status=1)
    assert "2 job(s) of visitors run here" in causes(refusal)[pools.south_worker.address]
    assert command(pools.lab, "status")["healthy"]


def test_a_visiting_alice_is_not_the_hosts_and_transfers_her_files(pools):
    pools.south_worker.write("/home/alice/diary", "private", user="alice")
    pools.north.write("/home/alice/letter", "hello\n", user="alice")
    script = "#!/bin/sh\nid -un; cat letter; cat /home/alice/diary 2>&1; echo made >made\n"
    pools.north.write("/home/alice/look.sh", script, user="alice")
    pools.north.run("chmod +x look.sh", user="alice")
    text = (
        "executable = look.sh\ntransfer_input_files = letter\noutput = look.out\nlog = look.log\n"
        f"run_as_owner = true\n{AWAY}\nqueue\n"
    )
    pools.north.run("condor_submit - && condor_wait -wait 90 look.log", user="alice", stdin=text)
    account, letter, diary, made = pools.north.run(
        "cat look.out made", user="alice"
    ).stdout.splitlines()
    assert (account[:11], letter, made) == ("condor-slot", "hello", "made")
    assert "Permission denied" in diary


def test_a_pools_own_users_come_first(pools):
    pools.south.run("useradd -m -s /bin/bash bob")
    submit(pools.south, 2)
    wait_until(lambda: where(pools.south) == ["home"] * 2)
    # But for being a visitor, north's user would rank far ahead of bob.
    pools.south.run(f"condor_userprio -setprio bob@{value(pools.south, 'UID_DOMAIN')} 100")
    for _ in range(2):
        Job.shell(pools.north, "sleep 600", more=AWAY)
    waiting = "condor_status -submitters -af Name IdleJobs"
    wait_until(lambda: f"@{value(pools.north, 'UID_DOMAIN')} 2" in pools.south.run(waiting).stdout)
    own = Job.shell(pools.south, "sleep 600", user="bob", more=AT_HOME)
    wait_until(
        lambda: f"bob@{value(pools.south, 'UID_DOMAIN')} 1" in pools.south.run(waiting).stdout
    )
    pools.south.run("condor_rm $(condor_q alice -af ClusterId | head -n 1).0")
    wait_until(lambda: own.get("JobStatus") == "2")
    assert where(pools.north) == []


def test_the_collector_refuses_an_ad_in_anothers_name(pools):
    worker, visitor, host = pools.south_worker, pools.north, pools.south
    assert advertises(worker, host, "STARTD", Name="slot7@worker", Machine="worker")
    assert not advertises(worker, host, "STARTD", Name="slot8@head", Machine="head")
    assert not advertises(worker, host, "STARTD", Name="slot9@head", Machine="worker")
    assert not advertises(worker, host, "MASTER", Name="other", Machine="other")
    user = {"Machine": "far", "ScheddName": "far"}
    domain = value(host, "UID_DOMAIN")
    assert advertises(visitor, host, "SUBMITTOR", Name="bob@far.example", **user)
    assert not advertises(visitor, host, "SUBMITTOR", Name=f"bob@{domain}", **user)
    assert not advertises(visitor, host, "SCHEDD", Name="worker", Machine="worker")


def test_a_visitor_that_calls_itself_the_health_check_gets_no_probe_slot(pools):
    def ask(where):
        text = (
            "executable = /bin/true\nrequest_memory = 1\nrequest_disk = 1\nlog = forged.log\n"
            f"+SubmitterUserPrio = 0\nrequirements = KisoProbeSlot && {where}\nqueue\n"
        )
        return pools.north.run(
            "cd /var/lib/kiso-htcondor/probe; rm -f forged.log; runuser -u condor-probe -- "
            "sh -c 'condor_submit - && condor_wait -wait 15 forged.log'",
            stdin=text,
            check=False,
        ).returncode

    assert ask(f'UidDomain == "{value(pools.north, "UID_DOMAIN")}"') == 0
    assert ask(f'UidDomain == "{value(pools.south, "UID_DOMAIN")}"') == 1


def test_a_removed_link_is_revoked_once_its_jobs_have_finished(pools):
    lab, north, south = pools.lab, pools.north, pools.south
    job = Job.running(north, pools.south_worker, more=AWAY)
    old_tokens = north.run(f"cat {TOKEN}").stdout
    one_way = [{**entry} for entry in pools.entries]
    del one_way[0]["flock_to"]
    lab.write_experiment(pools.labels, one_way)
    assert "stop flocking to south" in str(command(lab, "plan", "--live")["nodes"][0]["changes"])

    stays = up(lab, "--drain-timeout", "3", status=1)
    assert "1 of its job(s) still run in south" in causes(stays)[north.address]
    assert allowed(north, south.public_address, "READ") == {"READ"}
    late = Job.shell(north, "true", more=AWAY)
    process = lab.start_cli("up")
    while "waiting for 1 job(s) that run in south" not in (line := process.stderr.readline()):
        assert line
    negotiate(south)
    assert job.finishes_undisturbed()
    assert process.wait(300) == 0, process.stderr.read()

    assert late.get("JobStatus") == "1"
    north.write("/etc/condor/tokens.d/old", old_tokens)
    north.run("chmod 600 /etc/condor/tokens.d/old")
    assert allowed(north, south.public_address, "READ") == set()
    assert Job.shell(south, "echo ran", more=AWAY).output() == "ran"
