"""Runs and `doctor` where jobs flock, and with a guest. Both pools call their machines alike."""

import csv
import json
import shutil
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.live.lab import RELEASES, Lab, wait_until
from tests.live.pool import EXECUTE, SUBMIT, Job, command, up
from tests.live.runs.folders import job, results, said
from tests.live.sharing.pools import behind_nat, entries_of

GUEST = "guest.yml"
WIDE = "request_cpus = 4"  # only south's worker has as many


@pytest.fixture(scope="module", params=RELEASES)
def pools(request, tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        lab.install(request.param)
        north, _ = behind_nat(lab, "north")
        south, south_worker = behind_nat(lab, "south")
        labels = {node: [f"{node.site.name}-{node.hostname}"] for node in lab.nodes}
        lab.site("home", subnet="10.71.3.0/24")
        [desk] = lab.add("worker", site="home")
        entries = entries_of("two-pools/experiment.yml")
        entries[-1]["config"]["NUM_CPUS"] = 4
        lab.write_experiment(labels, entries)
        up(lab)
        yield SimpleNamespace(**locals())


@pytest.fixture(autouse=True)
def _empty_queues(pools):
    yield
    for head in (pools.north, pools.south):
        head.run("condor_rm -all", check=False)


def places(rows):
    return [(row["pool"], row["node"], row["site"]) for row in rows]


def table(report, name):
    return list(csv.DictReader(Path(report["output"], name).read_text().splitlines()))


def job_findings(lab, *arguments, status):
    findings = command(lab, "doctor", *arguments, status=status)["findings"]
    return {finding["job"]: finding for finding in findings if finding["job"]}


def test_a_run_and_a_report_say_where_each_job_ran(pools):
    lab = pools.lab
    only = 'requirements = KisoSite == ($(Process) == 0 ? "north" : "south")'
    report = command(lab, "run", job(lab, "hostname", 2, only))

    expected = [("north", "north-worker-1", "north"), ("south", "south-worker-1", "south")]
    assert (report["pool"], places(report["jobs"])) == ("north", expected)
    assert places(table(report, "jobs.csv")) == expected
    assert sorted(places(table(report, "attempts.csv"))) == expected
    record = json.loads(Path(report["output"], "run.json").read_text())
    assert record["summary"]["pools"] == {"north": 1, "south": 1}
    assert {(node["name"], node["pool"]) for node in record["nodes"] if node["slot_cpus"]} == {
        (node, pool) for pool, node, _ in expected
    }
    assert "1 in south" in Path(report["output"], "report.html").read_text()
    assert places(command(lab, "report", "--pool", "north")["jobs"]) == expected
    fetched = command(lab, "fetch", "--pool", "north", "--output", lab.home / "again")
    assert places(fetched["jobs"]) == expected

    other = command(lab, "run", job(lab, ""), "--pool", "south", "--detach")["run"]
    listed = {row["run"]: row["pool"] for row in command(lab, "runs")["runs"]}
    assert listed == {report["run"]: "north", other: "south"}
    assert "the pool north has no run" in lab.cli("fetch", "--pool=north", "--run", other).stderr
    assert command(lab, "cancel")["pool"] == "south"


@pytest.mark.long
def test_a_sweeps_tasks_flock(pools):
    done = command(pools.lab, "sweep", "--grid", "n=0..9", "--cpus", "4", "--", "echo", "{n}")

    assert set(places(done["jobs"])) == {("south", "south-worker-1", "south")}
    assert results(done)["9/stdout"] == "9\n"


@pytest.mark.long
def test_a_run_waits_for_a_busy_pool_and_doctor_gives_each_cause(pools):
    lab, north = pools.lab, pools.north
    wait_until(lambda: "Claimed" not in pools.south.run("condor_status -af State").stdout)
    hosts_own = Job.running(pools.south, pools.south_worker, WIDE)
    waiting = lab.start_cli("run", job(lab, "echo ran", more=WIDE), "--json")
    reasons = {
        "request_cpus = 5": "it asks for more CPUs than any slot has: 5, against at most 4",
        "requirements = HasTeapot": "no slot meets its requirement\n  HasTeapot",
        "should_transfer_files = no": "the job does not transfer its files",
    }
    jobs = {Job(north, line).id: reason for line, reason in reasons.items()}
    query = "condor_q -allusers -constraint RequestCpus==4 -af:j JobStatus"
    wide, _ = wait_until(lambda: north.run(query).stdout).split()

    findings = job_findings(lab, "--pool", "north", status=1)

    assert {id for id, finding in findings.items() if finding["broken"]} == jobs.keys()
    jobs[wide] = "it is busy, and its own users come first"
    for id, reason in jobs.items():
        assert f"pool south: {reason}" in findings[id]["evidence"], findings[id]
    # This one has begun later and gives up, so the other has had the time to.
    hopeless = command(lab, "run", job(lab, "", more="request_cpus = 5"), status=1)
    assert f"pool south: {reasons['request_cpus = 5']}" in said(hopeless)
    assert waiting.poll() is None
    hosts_own.let_finish()
    output, errors = waiting.communicate(timeout=120)
    assert waiting.returncode == 0, errors
    assert [row["pool"] for row in json.loads(output)["jobs"]] == ["south"]


def test_a_guests_slot_counts_and_its_own_runs_keep_its_token_at_home(pools):
    lab, desk = pools.lab, pools.desk
    desk.attach_floating(open_ports=[9618])
    purposes = ("--for", "execute", "--for", "submit")
    invited = command(lab, "invite", "desk", *purposes, "--pool=north", "--output=desk.token")
    join = {"manager": invited["manager"], "token_file": "desk.token"}
    entries = [{"kind": kind, "labels": ["desk"], "join": join} for kind in (EXECUTE, SUBMIT)]
    lab.write_experiment({desk: ["desk"]}, entries, name=GUEST)
    up(lab, GUEST)

    blocker = Job.running(pools.north, SimpleNamespace(hostname="worker.desk.guest", run=desk.run))
    blocked = Job.shell(
        pools.north, "true", on="worker.desk.guest", more="request_cpus = TARGET.TotalSlotCpus"
    )
    assert "the pool is busy" in job_findings(lab, "--pool=north", status=0)[blocked.id]["cause"]
    blocker.let_finish()
    on_guest = command(lab, "run", job(lab, "", more='requirements = KisoSite == "home"'))
    assert places(on_guest["jobs"]) == [("north", "worker.desk.guest", "home")]

    file = job(lab, "echo ran", more='requirements = KisoSite == "north"')
    shutil.copy(lab.folder / "desk.token", file.with_name("copy"))
    report = command(lab, "run", file, GUEST)
    assert results(report)["out.0"] == "ran\n"
    assert places(report["jobs"]) == [(report["pool"], "worker", "north")]
    assert places(command(lab, "report", GUEST)["jobs"]) == places(report["jobs"])
    assert "left out (credentials): copy" in report["stderr"]
    record = Path(report["output"], "run.json").read_text()
    assert json.loads(record)["inputs"].keys() == {"job.sub", "job.sh"}
    with tarfile.open(lab.folder / command(lab, "doctor", GUEST, "--bundle")["bundle"]) as tar:
        bundle = "".join(tar.extractfile(entry).read().decode() for entry in tar)
    assert "left out (credentials): desk.token" in bundle
    signature = (lab.folder / "desk.token").read_text().strip().rpartition(".")[2]
    assert signature not in record + bundle


@pytest.mark.long
def test_a_pool_that_does_not_answer_is_not_taken_for_an_empty_one(pools):
    pools.south.run("systemctl stop condor")
    wide = Job(pools.north, "request_cpus = 64")
    finding = job_findings(pools.lab, "--pool", "north", status=1)[wide.id]
    assert "south cannot be asked" in finding["cause"]
    assert "pool south: its collector cannot be read" in finding["evidence"]
