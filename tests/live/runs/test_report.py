"""`report`, on jobs that were submitted by hand."""

import csv
import json
from pathlib import Path

import pytest

from kiso_htcondor.accounting import JobLog
from tests.live.lab import USER
from tests.live.pool import command

# State, exit code, signal, and each attempt's outcome.
ENDINGS = {
    "evicted": ("succeeded", 0, None, ["evicted", "succeeded"]),
    "removed": ("removed", None, None, ["removed"]),
    "ok": ("succeeded", 0, None, ["succeeded"]),
    "exits": ("failed", 3, None, ["failed"]),
    "killed": ("failed", None, 9, ["failed"]),
    "retried": ("failed", 3, None, ["failed", "failed"]),
    "held": ("held", None, None, ["held"]),
    "local": ("succeeded", 0, None, ["succeeded"]),
    "late": ("succeeded", 0, None, ["succeeded"]),
    "unmatched": ("removed", None, None, []),
}


@pytest.mark.long
def test_the_history_and_the_event_log_tell_how_every_job_ended(pool):
    lab, head = pool.lab, pool.head
    script = Path(__file__).with_name("odd_jobs.sh").read_text()
    try:
        ids = dict(map(str.split, head.run(script, user=USER).stdout.splitlines()))
        report = command(lab, "report", "--output", lab.home / "paper")
        log = head.run("cat odd/jobs.log", user=USER).stdout
    finally:
        head.run("condor_rm -all", user=USER, check=False)

    book = JobLog()
    book.feed(log.encode())
    jobs, output = {job["id"]: job for job in report["jobs"]}, Path(report["output"])
    attempts = list(csv.DictReader((output / "attempts.csv").read_text().splitlines()))
    for name, ending in ENDINGS.items():
        job, logged = jobs[ids[name]], book.jobs[ids[name]]
        outcomes = [attempt["outcome"] for attempt in attempts if attempt["job"] == job["id"]]
        assert (job["state"], job["exit_code"], job["signal"], outcomes) == ending, name
        outcomes = [attempt.outcome for attempt in logged.attempts]
        assert (logged.state, logged.exit_code, logged.signal, outcomes) == ending, name
    assert [job["attempts"] for job in jobs.values() if job["dag_node"] == "second"] == [2]

    assert head.run(f"condor_history {ids['ok']} -af MachineAttrKisoSite0").stdout == "lab\n"
    assert set(head.run("condor_status -af KisoSite").stdout.split()) == {"lab"}
    text = (output / "run.json").read_text()
    nodes = {node["name"]: node for node in json.loads(text)["nodes"]}
    worker = nodes[jobs[ids["ok"]]["node"]]
    assert worker["configuration"]["NETWORK_HOSTNAME"] == pool.worker.hostname
    assert worker["versions"]["htcondor"] == head.run("condor_version").stdout.split()[1]
    assert worker["slot_cpus"] == int(worker["configuration"]["NUM_CPUS"])
    assert "eyJ" not in text
    assert "missing&lt;b&gt;.txt" in (output / "report.html").read_text()
