"""`run` as the controller."""

import json

import pytest
import yaml

from tests.live.autoscale.scaled import Scaled
from tests.live.lab import wait_until
from tests.live.pool import command, up
from tests.live.rehearsals import MANAGER, machine, site
from tests.live.runs.folders import SUBMIT, example, results


def test_a_rehearsal_goes_from_no_execute_node_to_several_and_back(rehearse):
    workers = [machine(f"10.71.0.{number}", "execute") for number in (12, 13)]
    pool = rehearse(site("lab", MANAGER, *workers) | {"start": "false", "stop": "false"})
    document, folder = yaml.safe_load(pool.path.read_text()), pool.path.parent
    document["deployment"]["htcondor"][2] |= {"autoscale": {}, "config": {"NUM_CPUS": 2}}
    pool.path.write_text(yaml.safe_dump(document))
    (folder / "job.sub").write_text(SUBMIT.format(more="", count=4))
    (folder / "job.sh").write_text('#!/bin/sh\nsleep 3; echo "$1" >"result.$1"\n')
    (folder / "job.sh").chmod(0o755)

    def running():
        return sum(container.running for container in pool.containers().values())

    pool.cli("run", "job.sub", "--up")
    assert running() == 1
    assert "2 node(s) are asleep" in pool.cli("up").stdout
    assert "it is asleep" in pool.cli("ssh", "execute", "--", "true", status=1).stderr
    assert running() == 1

    done = pool.cli("run", "job.sub", "--json")
    print(done.stderr)
    report = json.loads(done.stdout)
    assert {row["node"] for row in report["jobs"]} == {"execute-1", "execute-2"}
    assert [results(report)[f"result.{n}"] for n in range(4)] == ["0\n", "1\n", "2\n", "3\n"]
    assert "warning" not in done.stderr
    assert running() == 1
    assert "1 of 3 nodes are ready, and 2 asleep." in pool.cli("status").stdout

    pool.cli("report")
    record = json.loads((folder / "results/report/run.json").read_text())
    assert 0 < record["node_hours"]["used"] < record["node_hours"]["fixed"]
    assert [node["slot_cpus"] for node in record["nodes"]] == [None, 2, 2]
    assert "Nodes awake" in (folder / "results" / report["run"] / "report.html").read_text()
    assert len(json.loads(pool.cli("down", "--json").stdout)["destroyed"]) == 3
    pool.assert_gone()


@pytest.mark.long
def test_a_sweep_wakes_the_nodes_that_it_needs_and_lets_them_sleep(lab):
    lab.install()
    head, *workers = lab.add("head", "one", "two")
    pool = Scaled(lab, head, workers)
    up(lab)
    pool.settle()

    done = command(lab, "sweep", "--grid", "n=1..60", "--", "sh", "-c", "sleep 0.5; hostname #{n}")

    assert {results(done)[f"{n}/stdout"] for n in range(60)} == {"one\n", "two\n"}
    assert not pool.running()


@pytest.mark.long
def test_the_example_goes_on_from_its_checkpoint_when_its_node_is_lost_behind_nat(lab):
    lab.install()
    [head], workers = lab.add("head"), lab.add("one", "two", site="far")
    head.attach_floating()
    pool = Scaled(lab, head, workers)
    up(lab)
    pool.settle()
    run = lab.start_cli("run", example(lab, "checkpoint", "count.sub"), "--json")

    saved = "cat $(condor_config_val SPOOL)/*/*/cluster*/steps.txt"
    steps = wait_until(
        lambda: "step 2" in (text := head.run(saved, check=False).stdout) and text, 90
    )
    lost, other = workers if steps.split()[3] == "one" else reversed(workers)
    assert "CCBID" in head.run("condor_status -af MyAddress").stdout
    lost.kill()

    output, progress = run.communicate(timeout=400)
    print(progress)
    assert run.returncode == 0, progress + output
    lines = results(json.loads(output))["steps.txt"].splitlines()
    assert [line.split()[1] for line in lines] == [str(n) for n in range(1, 13)]
    assert [line.split()[3] for line in (lines[1], lines[-1])] == [lost.hostname, other.hostname]
    assert not pool.running()
