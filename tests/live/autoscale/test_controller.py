"""`autoscale` on an `ssh` site. Each test begins and ends with both workers asleep."""

import signal

import pytest

from tests.live.autoscale.scaled import Scaled
from tests.live.lab import RELEASES, STABLE, USER, Lab, wait_until
from tests.live.pool import Job, command, up
from tests.live.runs.folders import job, said

pytestmark = pytest.mark.long


@pytest.fixture(scope="module", params=RELEASES)
def deployed(request, tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        lab.install(request.param)
        head, *workers = lab.add("head", "one", "two")
        pool = Scaled(lab, head, workers)
        workers[1].power_off()
        assert [node["proof"] for node in up(lab)["nodes"][1:]] == ["ran a job"] * 2
        pool.settle()
        yield pool


@pytest.fixture
def pool(deployed):
    yield deployed
    deployed.settle()


def test_only_jobs_that_match_wake_a_node_and_the_last_instant_kills_none(pool):
    assert pool.states() == {"execute-1": "asleep", "execute-2": "asleep"}
    for more in ("hold = true", "request_memory = 9TB", "request_gpus = 1", "requirements = Nope"):
        Job.shell(pool.head, "true", more=more)
    small = [Job.shell(pool.head, "sleep 2; hostname") for _ in range(2)]
    findings = command(pool.lab, "doctor", status=1)["findings"]
    waiting = [f["job"] for f in findings if "sleeping node, and no controller is" in f["cause"]]
    assert waiting == [small[0].id], "\n".join(map(str, findings))

    controller = pool.controller()
    woken = controller.says("wake")
    assert woken["reason"] == "2 waiting job(s) fit it"
    name, worker = woken["node"], pool.workers[woken["node"]]
    controller.says("awake")
    # The pool's lock keeps the controller between its decision and its deed.
    lock = "flock /run/kiso-htcondor.lock sh -c 'until rm /run/go; do sleep 0.1; done'"
    pool.head.run(f"{lock} >/dev/null 2>&1 &")
    assert [each.output() for each in small] == [worker.hostname] * 2
    controller.says("sleep", name)
    late = Job.running(pool.head, worker)
    pool.head.run("touch /run/go")
    assert "1 job(s) run on it" in controller.says("keep", name)["reason"]
    assert Job.shell(pool.head, "echo open again", on=worker.hostname).output() == "open again"
    assert late.finishes_undisturbed()
    assert controller.nodes("wake") == [name]
    assert controller.end() == 0
    up(pool.lab)  # which ends the wait before the next try


def test_the_ad_that_a_sleeping_node_left_behind_is_no_free_slot(pool):
    kept = "/var/lib/kiso-htcondor/autoscale/slots"
    pool.head.run(f"for ads in {kept}/*; do condor_advertise -multiple UPDATE_STARTD_AD $ads; done")
    wait_until(lambda: "Unclaimed" in pool.head.run("condor_status -af State").stdout)
    waiting = Job.shell(pool.head, "true")
    findings = command(pool.lab, "doctor", status=1)["findings"]
    assert [(f["job"], f["code"]) for f in findings] == [(waiting.id, "controller_stopped")]


def test_a_node_gets_a_change_and_a_key_that_it_slept_through_before_any_job(pool):
    pool.write({"STARTER_JOB_ENVIRONMENT": '"WORD=new"'})
    controller = pool.controller()
    assert "Run `" in controller.says("hold")["reason"]
    report = command(pool.lab, "rotate-key")
    assert {n["proof"] for n in report["nodes"][1:]} == {"asleep; gets the change when it wakes"}
    assert not pool.running()
    assert Job.shell(pool.head, "echo $WORD").output() == "new"
    assert not controller.nodes("failure")


def test_another_takes_the_place_of_a_failing_start_and_a_killed_controller(pool):
    (pool.lab.folder / "start.execute-1").write_text("echo 'No valid host' >&2; exit 3")
    first, _ = pool.controller(), wait_until(lambda: pool.controllers[0].decisions)
    second = pool.controller()
    second.says("stand-by")
    waiting = Job.shell(pool.head, "hostname")
    assert (
        "exit status 3 (No valid host); try 1 of 5" in first.says("failure", "execute-1")["reason"]
    )
    first.says("wake", "execute-2")
    wait_until(lambda: pool.running() == {"execute-2"})
    assert not second.nodes("wake")
    first.end(signal.SIGKILL)

    assert second.says("wake", "execute-2")["reason"] == "it was left half woken"
    assert waiting.output() == "two"
    second.says("asleep", "execute-2")


def test_a_run_ends_with_the_cause_once_every_node_has_failed_too_often(pool):
    if STABLE not in pool.head.run("condor_version").stdout:
        pytest.skip("the back-off is ours, and takes four minutes")
    for name in pool.workers:
        (pool.lab.folder / f"start.{name}").write_text("sleep 600")
    pool.write(timeout_seconds=2)
    up(pool.lab)
    report = command(pool.lab, "run", job(pool.lab, "true"), status=1)
    assert said(report).count("failed to wake 5 times") == 2
    assert "its `start` command did not finish within 2 s" in said(report)
    assert set(pool.states(status=1).values()) == {"failed"}
    assert said(command(pool.lab, "doctor", status=1)).count("so it is left alone") == 2

    command(pool.lab, "cancel")
    command(pool.lab, "fetch")
    for hook in pool.lab.folder.glob("start.*"):
        hook.unlink()
    pool.write()
    assert [node["proof"] for node in up(pool.lab)["nodes"][1:]] == ["ran a job"] * 2


def test_memory_gpus_and_start_decide_which_node_wakes(pool):
    pool.write(
        {
            "IS_TWO": '"$(HOSTNAME)" == "two"',
            "MEMORY": "ifThenElse($(IS_TWO), 4000, 1000)",
            "GPU_DISCOVERY_EXTRA": "-extra -simulate:1,1",
            "START": '$(IS_TWO) || TARGET.Project =!= "secret"',
        }
    )
    up(pool.lab, "--wake")
    for more, count, expected in [
        ("request_memory = 2000", 1, ["execute-2"]),
        ('+Project = "secret"', 1, ["execute-2"]),
        ("request_gpus = 1", 2, ["execute-1", "execute-2"]),
        ("", 2, ["execute-1"]),
    ]:
        pool.settle()
        jobs = [Job.shell(pool.head, "echo done", more=more) for _ in range(count)]
        controller = pool.controller()
        assert [each.output() for each in jobs] == ["done"] * count
        assert sorted(controller.nodes("wake")) == expected, more
    pool.write()
    up(pool.lab, "--wake")


def test_a_queue_that_cannot_be_read_stops_no_node(pool):
    up(pool.lab, "--wake")
    pool.head.run("condor_off -fast -daemon schedd")
    wait_until(lambda: pool.head.run("condor_q", check=False).returncode)
    controller = pool.controller()
    assert "queue of central-manager-1 cannot be read" in controller.says("hold")["reason"]
    pool.await_looks(4)  # which outlast idle_seconds
    assert not controller.nodes("sleep")
    pool.head.run("condor_on -daemon schedd")
    controller.says("asleep")


def test_a_setting_that_no_sleeper_could_parse_is_refused(pool):
    (pool.lab.folder / "bad.conf").write_text("A = 1\nuse feature : NoSuchThing\n")
    file = pool.lab.folder / "experiment.yml"
    file.write_text(
        file.read_text().replace("    autoscale:", "    config_file: bad.conf\n    autoscale:")
    )
    [problem] = command(pool.lab, "up", status=2)["problems"]
    assert (problem["file"], problem["line"]) == ("bad.conf", 2)
    pool.write()


def test_a_node_that_comes_back_bare_joins_and_down_cleans_and_stops_all(deployed):
    pool, worker = deployed, deployed.workers["execute-1"]
    if "23." not in pool.head.run("condor_version").stdout[:20]:
        pytest.skip("a bare node has only Debian 13's release")
    worker.replace(same_host_key=True)
    worker.power_off()
    pool.write()
    controller = pool.controller()
    waiting = Job.shell(pool.head, "hostname", on="one")
    controller.says("awake", "execute-1", 180)
    assert waiting.output() == "one"
    pool.settle()

    assert len(command(pool.lab, "down")["cleaned"]) == 3
    assert not pool.running()
    assert not pool.head.run("ls /var/lib/kiso-htcondor", user=USER, check=False).stdout
    assert command(pool.lab, "down")["cleaned"] == []
