"""Runs that are killed, cut off, cancelled or out of disk lose nothing."""

import contextlib
import filecmp
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.live.lab import CLI, UNSTABLE, USER, wait_until
from tests.live.pool import command
from tests.live.runs.folders import job, listed, results, said, states

MEGABYTES = 400
CUT = f"kill -9 $(pgrep -u {USER} -x 'sshd(-session)?')"


def gated(lab, gate):
    """The second of its two jobs waits for a file on the worker."""
    return job(lab, f'[ $1 = 0 ] || until [ -e {gate} ]; do sleep 0.2; done; echo "done $1"', 2)


def first_result_arrives(file):
    return wait_until(lambda: [p for p in file.parent.glob("results/*/files/out.0") if p.stat()[6]])


def traffic(node, direction):
    return int(node.run(f"cat /sys/class/net/eth0/statistics/{direction}_bytes").stdout)


@contextlib.contextmanager
def small_disk(node, folder):
    inspect = ["podman", "inspect", "--format={{.State.Pid}}", node.container_id]
    pid = subprocess.run(inspect, capture_output=True, text=True, check=True).stdout.strip()

    def inside(*words):
        subprocess.run(["nsenter", "--target", pid, "--mount", "--pid", *words, folder], check=True)

    inside("mount", "-t", "tmpfs", "-o", "size=1m,mode=777", "tmpfs")
    try:
        yield lambda: inside("mount", "-o", "remount,size=20m")
    finally:
        inside("umount", "--lazy")


def test_a_killed_run_goes_on_and_holds_the_pool_until_it_is_fetched(pool):
    file = gated(pool.lab, "/run/killed")
    process = pool.lab.start_cli("run", file)
    [first] = first_result_arrives(file)
    os.killpg(process.pid, signal.SIGKILL)
    run = first.parents[1].name
    row = listed(pool.lab, run)
    assert (row["state"], row["queued"], row["fetched"]) == ("running", 1, False)
    assert states(command(pool.lab, "fetch")) == {"succeeded": 1, "running": 1}

    pool.worker.run("touch /run/killed")
    wait_until(lambda: listed(pool.lab, run)["state"] == "finished")
    assert f"fetch --run {run}" in said(command(pool.lab, "down", status=1))
    report = command(pool.lab, "fetch", "--wait")
    assert (results(report)["out.1"], report["fetched"]) == ("done 1\n", True)
    assert listed(pool.lab, run)["fetched"]


@pytest.mark.long
def test_ctrl_c_says_how_to_come_back_and_cancel_keeps_the_results(pool):
    file = gated(pool.lab, "/run/never")
    # A shell's background job, which the tests may be, ignores the signal.
    process = pool.lab.start("env", "--default-signal=INT", *CLI, "run", file)
    [first] = first_result_arrives(file)
    os.killpg(process.pid, signal.SIGINT)
    complaint = process.communicate(timeout=30)[1]
    assert f"fetch --wait --run {first.parents[1].name}" in complaint
    assert "Traceback" not in complaint

    assert command(pool.lab, "cancel")["removed"] == 1
    report = command(pool.lab, "fetch", "--wait", status=1)
    assert states(report) == {"succeeded": 1, "removed": 1}
    assert results(report)["out.0"] == "done 0\n"


@pytest.mark.long
def test_a_cut_in_either_direction_sends_nothing_twice(pool):
    lab, head, size = pool.lab, pool.head, MEGABYTES << 20
    file = job(lab, "cp big.in big.out", more="universe = local\nshould_transfer_files = no")
    with file.with_name("big.in").open("wb") as big:
        big.writelines(os.urandom(1 << 20) for _ in range(MEGABYTES))

    received, process = traffic(head, "rx"), lab.start_cli("run", file, "--detach")
    begun = f"find /home/{USER}/kiso-runs -name big.in -size +100M | grep -q ."
    head.run(f"until {begun}; do sleep 0.01; done; {CUT}")
    assert "connection was lost" in process.communicate(timeout=60)[1]
    again = command(lab, "run", file, "--detach")
    assert size < traffic(head, "rx") - received < 1.15 * size

    wait_until(lambda: listed(lab, again["run"])["state"] == "finished")
    sent, process = traffic(head, "tx"), lab.start_cli("fetch")
    partial = Path(again["output"], ".kiso-run/partial")
    wait_until(lambda: any(p.stat().st_size > 100 << 20 for p in partial.glob("*")))
    os.kill(process.pid, signal.SIGSTOP)
    head.run(CUT)
    os.kill(process.pid, signal.SIGCONT)
    assert f"--run {again['run']}" in process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert not Path(again["output"], "files/big.out").exists()
    assert command(lab, "fetch")["succeeded"]
    assert command(lab, "fetch")["succeeded"]
    assert size < traffic(head, "tx") - sent < 1.15 * size
    assert filecmp.cmp(file.with_name("big.in"), Path(again["output"], "files/big.out"), False)


@pytest.mark.long
def test_a_full_disk_here_is_named_and_a_later_fetch_completes(pool, tmp_path):
    file = job(pool.lab, "head -c 3000000 /dev/urandom >big")
    script = 'mount -t tmpfs -o size=1m tmpfs "$0"; "$@"; mount -o remount,size=20m "$0"'
    script += '; "$PYTHON" -m kiso_htcondor fetch --wait && wc -c "$0/out/files/big"'
    result = pool.lab.run(
        *("unshare", "--mount", "sh", "-c", script, tmp_path),
        *(*CLI, "run", file, "--output", tmp_path / "out"),
        env={"PYTHON": CLI[0]},
    )
    assert "disk is too full" in result.stderr
    assert re.search(r"^3000000 ", result.stdout, re.MULTILINE), result.stderr


@pytest.mark.long
def test_a_full_disk_on_the_node_is_named_and_the_same_command_goes_on(pool):
    file = job(pool.lab, "wc -c <big", more="input = big\ntransfer_input_files = big")
    file.with_name("big").write_bytes(bytes(3_000_000))
    pool.head.run("mkdir -p kiso-runs", user=USER)
    with small_disk(pool.head, f"/home/{USER}/kiso-runs") as enlarge:
        assert "disk is too full" in said(command(pool.lab, "run", file, status=1))
        enlarge()
        assert results(command(pool.lab, "run", file))["out.0"] == "3000000\n"


@pytest.mark.long
def test_two_users_at_once_share_no_folder(pool):
    pool.head.run("useradd -m kiso; chmod 700 /home/kiso")
    as_root = pool.write(user="root", name="root.yml")
    file = job(pool.lab, "pwd", more="universe = local\nshould_transfer_files = no")
    processes = [pool.lab.start_cli("run", file, *more) for more in ([], [], [as_root])]
    assert [process.wait(120) for process in processes] == [0, 0, 0]
    folders = {path.read_text() for path in file.parent.glob("results/*/files/out.0")}
    assert sorted(folder.split("/")[2] for folder in folders) == [USER, USER, "kiso"]
    pool.head.run("userdel -r kiso; find /var/lib/kiso-htcondor/runs -nouser -delete")


@pytest.mark.long
def test_a_full_disk_under_the_event_log_is_named(pool):
    file, records = (
        job(pool.lab, "until [ -e /run/full ]; do sleep 0.2; done", 12),
        "/var/lib/kiso-htcondor/runs",
    )
    with small_disk(pool.head, records) as enlarge:
        command(pool.lab, "run", file, "--detach")
        pool.head.run(f"cat /dev/zero >{records}/filler", check=False)
        pool.worker.run("touch /run/full")
        assert "event log is full" in said(command(pool.lab, "fetch", "--wait", status=1))
        enlarge()
        assert states(command(pool.lab, "resume")) == {"succeeded": 12}


@pytest.mark.long
def test_what_jobs_write_in_a_volume_arrives(pool):
    """A plain job stands in for a container, as both write to the node's own folder."""
    pool.worker.run("mkdir -m 777 /srv/out; echo before >/srv/out/older; sleep 1.1")
    document = yaml.safe_load(pool.write(name="volume.yml").read_text())
    document["deployment"]["htcondor"][-1]["docker_volumes"] = {"out": "/srv/out:/out"}
    (pool.lab.folder / "volume.yml").write_text(yaml.safe_dump(document))
    file = job(pool.lab, "umask 077; echo made >/srv/out/new")
    report = command(pool.lab, "run", file, "volume.yml")
    outside = {name: text for name, text in results(report).items() if "outside" in name}
    assert outside == {f"outside/{report['jobs'][0]['node']}/srv/out/new": "made\n"}


@pytest.mark.long
def test_slots_that_crashed_shadows_left_stuck_are_freed(pool):
    if UNSTABLE in pool.head.run("condor_version").stdout:
        pytest.skip("this release frees such a slot by itself")
    script = "until [ -e /run/freed ]; do sleep 0.2; done"
    process = pool.lab.start_cli("run", job(pool.lab, script, more="request_cpus = 4"))
    pool.worker.run("until pgrep -f '[j]ob.sh 0'; do sleep 0.1; done")
    pool.head.run("pkill -9 -x condor_shadow")
    wait_until(lambda: "Preempting" in pool.head.run("condor_status -af State").stdout)
    pool.worker.run("touch /run/freed")
    assert process.wait(150) == 0
