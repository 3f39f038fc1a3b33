"""The example `guest`: borrowed machines join a pool of ours, from behind their own NAT."""

import json
import stat
from types import SimpleNamespace

import pytest
import yaml

from tests.live.lab import RELEASES, USER, Lab, wait_until
from tests.live.pool import EXECUTE, SUBMIT, Job, causes, command, listed, snapshot, up, value
from tests.live.sharing.pools import (
    LEVELS,
    advertises,
    allowed,
    behind_nat,
    entries_of,
)

pytestmark = pytest.mark.long

GUEST, MACHINE = "guest.yml", "worker.borrowed.guest"


@pytest.fixture(scope="module", params=RELEASES)
def pool(request, tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        lab.install(request.param)
        head, worker = behind_nat(lab, "campus")
        lab.site("home", subnet="10.71.2.0/24")
        guest, desk = lab.add("worker", "head", site="home")
        lab.write_experiment(
            {head: ["head"], worker: ["worker"]}, entries_of("guest/experiment.yml")
        )
        up(lab)
        job = Job.running(head, worker)
        invited = command(lab, "invite", "borrowed", "--output", "borrowed.token")
        assert job.finishes_undisturbed()
        entries = entries_of("guest/guest.yml")
        assert entries[0]["join"]["manager"] == head.public_address
        lab.write_experiment({guest: [EXECUTE]}, entries, name=GUEST)
        report = up(lab, GUEST)
        yield SimpleNamespace(**locals())


def guests(lab):
    return {g["name"]: (g["state"], g["machines"]) for g in command(lab, "status")["guests"]}


def test_a_guest_joins_and_runs_the_hosts_job(pool):
    lab = pool.lab
    assert stat.S_IMODE((lab.folder / "borrowed.token").stat().st_mode) == 0o600
    assert "eyJ" not in json.dumps([pool.invited, pool.report])
    [node] = pool.report["nodes"]
    assert "no job ran" in node["proof"]
    assert Job.shell(pool.head, "id -un", on=MACHINE).output().startswith("condor-slot")
    assert guests(lab) == {"borrowed": ("present", [MACHINE])}
    assert command(lab, "status", GUEST)["healthy"]
    assert command(lab, "doctor", GUEST)["findings"] == []
    assert MACHINE in pool.guest.run("condor_status", user=USER).stdout
    assert not up(lab, GUEST)["changed"]
    assert not up(lab)["changed"]


def test_a_guest_has_the_fewest_rights_and_only_its_own_names(pool):
    assert allowed(pool.guest, pool.head.public_address, *LEVELS) == {"READ", "ADVERTISE_STARTD"}
    for machine, is_listed in {MACHINE: True, "worker": False, "worker.other.guest": False}.items():
        ad = {"Name": f"slot7@{machine}", "Machine": machine}
        assert advertises(pool.guest, pool.head, "STARTD", **ad) is is_listed


def test_a_guests_submit_node_runs_a_job_by_the_printed_lines(pool):
    lab, desk = pool.lab, pool.desk
    desk.attach_floating(open_ports=[9618])
    invited = command(lab, "invite", "desk", "--for", "submit", "--output", "desk.token")
    entries = yaml.safe_load(invited["lines"])["deployment"]["htcondor"]
    lab.write_experiment({desk: [SUBMIT]}, entries, name="desk.yml")
    [node] = up(lab, "desk.yml")["nodes"]
    assert node["proof"].startswith("submitted a job, which ran on worker")
    assert Job.shell(desk, "id -un", on="worker").output().startswith("condor-slot")
    assert value(desk, "UID_DOMAIN") != value(pool.head, "UID_DOMAIN")
    assert guests(lab)["desk"] == ("present", ["head.desk.guest"])
    command(lab, "down", "desk.yml")
    assert listed(pool.head, "schedd") == {"head"}


def test_a_revoked_guest_is_cut_off_and_told_why_before_any_change(pool):
    lab = pool.lab
    assert command(lab, "revoke", "borrowed")["revoked"] == "borrowed"
    assert allowed(pool.guest, pool.head.public_address, "READ") == set()
    assert MACHINE not in pool.head.run("condor_status -any -af Machine").stdout
    assert guests(lab)["borrowed"] == ("revoked", [])
    assert not command(lab, "status", GUEST, status=1)["healthy"]
    before = snapshot(pool.guest)
    for report in (up(lab, GUEST, status=1), command(lab, "doctor", GUEST, status=1)):
        assert "has been revoked" in causes(report)[pool.guest.address]
        assert "Ask the administrator" in report["findings"][0]["fix"]
    assert snapshot(pool.guest) == before
    assert not up(lab)["changed"]


def test_a_guest_that_is_in_the_pool_drops_out_when_its_token_expires(pool):
    lab = pool.lab
    command(lab, "invite", "borrowed", "--output", "borrowed.token", "--days", str(70 / 86400))
    up(lab, GUEST)
    wait_until(lambda: guests(lab)["borrowed"] == ("expired", []), 180)
    assert "expired on" in command(lab, "check", GUEST, status=2)["error"]
    assert "expired on" in causes(command(lab, "doctor", GUEST, status=1))[pool.guest.address]


def test_a_guest_comes_back_with_a_new_token_and_drains_when_it_leaves(pool):
    lab = pool.lab
    command(lab, "invite", "borrowed", "--output", "borrowed.token", "--days", "1")
    up(lab, GUEST)
    job = Job.running(pool.head, SimpleNamespace(hostname=MACHINE, run=pool.guest.run))
    process = lab.start_cli("down", GUEST)
    while "waiting for 1 running job" not in (line := process.stderr.readline()):
        assert line
    assert job.finishes_undisturbed()
    assert process.wait(300) == 0, process.stderr.read()
    assert MACHINE not in pool.head.run("condor_status -any -af Machine").stdout
    assert pool.guest.run("ls /etc/condor/tokens.d/kiso-htcondor", check=False).returncode
