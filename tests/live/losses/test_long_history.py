"""`report` on a pool that has shrunk, and on one that has forgotten jobs."""

import json
from pathlib import Path

import pytest

from tests.live.lab import USER, wait_until
from tests.live.pool import EXECUTE, MANAGER, SUBMIT, command, entries, up, value

pytestmark = pytest.mark.long


def run_jobs(head, count, machine):
    lines = ["executable = /bin/sleep", "arguments = 1", "request_memory = 32", f"queue {count}"]
    text = "\n".join([f'requirements = Machine == "{machine}"', *lines, ""])
    head.run("condor_submit", user=USER, stdin=text)
    wait_until(lambda: not head.run("condor_q -allusers -af ProcId").stdout)


def record(lab):
    report = command(lab, "report")
    return report, json.loads(Path(report["output"], "run.json").read_text())


def test_the_report_has_the_machines_that_left_and_says_what_is_lost(lab):
    lab.install()
    head, worker = lab.add("head", "worker")
    labels, execute = {head: [MANAGER, SUBMIT, EXECUTE]}, {"config": {"NUM_CPUS": 3}}
    lab.write_experiment(labels | {worker: [EXECUTE]}, entries(execute=execute))
    up(lab)
    run_jobs(head, 6, "worker")
    sizes = head.run("stat -c %s $(condor_config_val HISTORY); condor_history -af ProcId | wc -l")
    size, jobs = map(int, sizes.stdout.split())
    kept = int(value(head, "MAX_HISTORY_LOG", "schedd")) * int(value(head, "MAX_HISTORY_ROTATIONS"))
    disk_gb = int(head.run("df -BG --output=size /var/lib/condor").stdout.split()[1][:-1])
    assert kept / (size / jobs) >= 500_000 * min(disk_gb / 48, 1)

    small = {"config": {"MAX_HISTORY_LOG": 3 * size // jobs, "MAX_HISTORY_ROTATIONS": 3}}
    lab.write_experiment(labels, entries(execute=execute, submit=small))
    up(lab)
    run_jobs(head, 1, "head")
    _, document = record(lab)
    assert document["notes"] == []
    assert [offer["cores"] for offer in document["cores"]] == [3, 3]
    [former] = [node for node in document["nodes"] if node["left"]]
    assert (former["name"], former["system"][:6]) == ("worker", "Debian")

    run_jobs(head, 15, "head")
    report, document = record(lab)
    [note] = [note for note in document["notes"] if "has a gap" in note]
    assert f"at least {15 - len(report['jobs'])} job(s)" in note
    assert note in report["stderr"]
