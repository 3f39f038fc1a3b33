"""A pool with three queues, one of which is revoked and let back in."""

import pytest

from tests.live.lab import USER, wait_until
from tests.live.pool import EXECUTE, MANAGER, SUBMIT, Job, changed, command, listed, snapshot, up
from tests.live.runs.folders import job, results

pytestmark = pytest.mark.long

# A dashboard of the user's, which keeps its sessions open and finds the schedds only once.
WATCH = """
import htcondor2 as htcondor, pathlib, time
ads = htcondor.Collector().locateAll(htcondor.DaemonType.Schedd)
schedds = {ad["Name"]: htcondor.Schedd(ad) for ad in ads}
pathlib.Path("found").touch()
asked, told = pathlib.Path("asked"), pathlib.Path("told")
while True:
    while not asked.exists():
        time.sleep(0.1)
    asked.unlink()
    read = []
    for name, schedd in sorted(schedds.items()):
        try:
            read += [name] * len(schedd.query(projection=["ClusterId"]))
        except Exception:
            pass
    told.write_text(" ".join(read))
"""


def watch(node, folder):
    node.write(f"{folder}/watch.py", WATCH, user=USER)
    node.run(f"cd {folder}; setsid python3 watch.py >watch.log 2>&1 &", user=USER)
    wait_until(lambda: node.run(f"test -e {folder}/found", user=USER, check=False).returncode == 0)


def watched(node, folder):
    node.run(f"cd {folder}; rm -f told; touch asked", user=USER)
    return wait_until(lambda: node.run(f"cat {folder}/told", user=USER, check=False).stdout).split()


def our_files(node):
    """HTCondor itself adds to `known_hosts`, when a refused token makes it try SSL."""
    return {line for line in snapshot(node)[0].splitlines() if "/known_hosts " not in line}


def queues_read_by(node):
    ids = node.run("condor_q -global -allusers -af GlobalJobId", user=USER).stdout.split()
    return {each.partition("#")[0] for each in ids}


def test_a_revoked_submit_node_reads_no_queue_and_stays_out_until_undo(lab):
    lab.install()
    lost, other, head = lab.add("lost", "other", "head")
    lab.write_experiment({lost: [SUBMIT], other: [SUBMIT], head: [MANAGER, SUBMIT, EXECUTE]})
    up(lab)
    for node in (lost, head):
        Job(node, "requirements = false")
    running = Job.running(other, head)
    watch(lost, "early")
    watch(lost, "late")  # which opens no session until it is revoked
    assert watched(lost, "early") == ["head", "lost", "other"]
    untouched = our_files(lost)

    assert command(lab, "revoke", "submit-1")["undone"] is False

    assert watched(lost, "early") == watched(lost, "late") == ["lost"]
    assert queues_read_by(other) == queues_read_by(head) == {"head", "other"}
    report = up(lab)
    assert changed(report) == {}
    assert {n["name"]: n["proof"] for n in report["nodes"]}["submit-1"] == "revoked"
    command(lab, "invite", "friend", "--output", "friend.token")
    assert results(command(lab, "run", job(lab, "echo ran"), "--up"))["out.0"] == "ran\n"
    refusal = command(lab, "run", job(lab, ""), "--on", "submit-1", status=1)
    assert "revoke --undo submit-1" in refusal["findings"][0]["fix"]
    assert command(lab, "status")["nodes"][0]["state"] == "revoked"
    assert "it is revoked" in lab.cli("doctor").stdout
    assert listed(head, "schedd") == {"other", "head"}
    assert our_files(lost) == untouched

    assert command(lab, "revoke", "--undo", "submit-1")["undone"] is True

    assert Job.shell(lost, "echo back").output() == "back"
    assert queues_read_by(lost) == {"head", "lost", "other"}
    assert running.finishes_undisturbed()
