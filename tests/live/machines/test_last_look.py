"""What `down` and removals refuse to destroy, on a rehearsal, whose machines we do destroy."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import tarfile
import time
from pathlib import Path

import pytest
import yaml

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.condor.closed_queue import CLOSED_FILE, close_queue, reopen_queue
from kiso_htcondor.model.node_files import CONFIG_FOLDER, RUNS_FOLDER
from kiso_htcondor.remote.connect import host_at
from kiso_htcondor.sites.local.containers import HUB
from tests.live import images
from tests.live.lab import wait_until
from tests.live.rehearsals import MANAGER, WORKER, Rehearsed, machine, rehearsing, site

SECOND = machine("10.71.0.13", "submit")
HEAD, EXECUTE, OTHER = 1, 2, 3  # their containers' numbers
HELD = "condor_submit executable=/bin/true hold=true -queue 1 </dev/null"


class Pool(Rehearsed):
    def write(self, *sites):
        super().write(*sites)
        document = yaml.safe_load(self.path.read_text())
        document["deployment"]["htcondor"][2]["docker_volumes"] = {"data": "/data:/data"}
        self.path.write_text(yaml.safe_dump(document))

    def podman(self, verb, *numbers):
        ids = [self.containers()[number].id for number in numbers]
        subprocess.run(["podman", *verb.split(), *ids], check=True, capture_output=True)

    def on(self, number, script, *, user="debian", status=0):
        options = [f"--user={user}", "--workdir=/tmp", self.containers()[number].id]
        return self.run(["podman", "exec", *options, "sh", "-ec", script], status)

    def refusal(self, command):
        [finding] = json.loads(self.cli(command, "--json", status=1).stdout)["findings"]
        return finding

    def follow(self, finding):
        """Run the first command of its fix, as a user who pastes it does."""
        return self.run(["sh", "-ec", re.search(r"`(.*?)`", finding["fix"])[1]])

    def submit(self, line, more=""):
        (self.path.parent / "job.sh").write_text(f"#!/bin/sh\n{line}\n")
        (self.path.parent / "job.sh").chmod(0o755)
        (self.path.parent / "job.sub").write_text(f"executable = job.sh\n{more}\nqueue\n")
        return json.loads(self.cli("run", "job.sub", "--detach", "--json").stdout)["run"]


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    """Each test leaves it up and empty, but for the last."""
    with rehearsing(), pytest.MonkeyPatch.context() as patch:
        path = tmp_path_factory.mktemp("last-look") / "experiment.yml"
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        pool = Pool(path, site("lab", MANAGER, WORKER, SECOND))
        try:
            pool.state = os.environ["XDG_STATE_HOME"]
            pool.cli("up")
            yield pool
        finally:
            pool.rehearsal.destroy(Progress())


@pytest.fixture(autouse=True)
def _one_state_folder(pool, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", pool.state)


@pytest.mark.long
def test_a_paused_submit_node_keeps_its_queue(pool):
    pool.on(OTHER, HELD)
    ids = {number: container.id for number, container in pool.containers().items()}
    pool.podman("pause", HEAD, EXECUTE, OTHER)
    refused = pool.cli("down", status=1).stderr
    assert refused.count("its queue cannot be checked: its container is paused") == 2

    pool.cli("up")
    assert {number: container.id for number, container in pool.containers().items()} == ids
    refusal = pool.refusal("down")
    assert "still holds 1 job" in refusal["cause"]
    pool.follow(refusal)
    assert pool.on(OTHER, "condor_q -allusers -constraint 'JobStatus != 3' -af Owner").stdout == ""


@contextlib.contextmanager
def down_stopped_after_closing(pool):
    pid = images.podman("inspect", "--format={{.State.Pid}}", pool.containers()[HEAD].id)
    marker = Path(f"/proc/{pid}/root{CONFIG_FOLDER}/{CLOSED_FILE}")
    options = {"cwd": pool.path.parent, "start_new_session": True}
    with subprocess.Popen(pool.command("down"), **options) as down:
        try:
            while not marker.exists():
                assert down.poll() is None
                time.sleep(0.002)
            down.send_signal(signal.SIGSTOP)
            asked = "condor_config_val -schedd SUBMIT_REQUIREMENT_NAMES || true"
            wait_until(lambda: "KisoClosed" in pool.on(HEAD, asked).stdout)
            yield
        finally:
            os.killpg(down.pid, signal.SIGKILL)


@pytest.mark.long
def test_a_queue_takes_no_job_while_down_is_at_work_and_reopens_after_its_death(pool):
    with host_at(pool.rehearsal.find()[0].login) as host, down_stopped_after_closing(pool):
        for more in ("", "max_materialize=1"):
            refused = pool.on(HEAD, HELD.replace("-queue", f"{more} -queue"), status=1)
            assert "This queue is closed" in refused.stderr
        with pytest.raises(StepError, match="another command is removing it"):
            reopen_queue(host)

    assert not json.loads(pool.cli("up", "--json").stdout)["changed"]
    for number in (HEAD, OTHER):
        pool.on(number, f"{HELD}; condor_rm debian")


@pytest.mark.long
def test_a_queue_closes_and_reopens_without_its_manager(pool):
    # Not paused: a schedd that calls a frozen collector may answer nobody for minutes.
    pool.on(HEAD, "systemctl stop condor", user="root")
    try:
        with host_at(pool.rehearsal.find()[2].login) as host:
            close_queue(host)
            assert "This queue is closed" in pool.on(OTHER, HELD, status=1).stderr
            reopen_queue(host)
        pool.on(OTHER, HELD)
    finally:
        pool.cli("up")
    pool.on(OTHER, "condor_rm debian")  # which asks the collector


@pytest.mark.long
def test_a_paused_submit_node_that_leaves_the_file_is_kept(pool):
    pool.podman("pause", OTHER)
    pool.write(site("lab", MANAGER, WORKER))
    assert "its queue cannot be checked" in pool.refusal("up")["cause"]
    assert "its queue cannot be checked" in pool.refusal("down")["cause"]
    pool.write(site("lab", MANAGER, WORKER, SECOND))
    pool.cli("up")


@pytest.mark.long
def test_queues_and_runs_outlive_a_restart_of_this_machine(pool):
    older, _ = pool.submit("true", "hold = true"), pool.submit("true")
    pool.cli("fetch", "--wait")
    pool.podman("stop --time=0", HEAD, EXECUTE, OTHER)
    subprocess.run(["podman", "stop", pool.sandbox.containers.name_of(HUB)], check=True)
    shutil.rmtree(pool.sandbox.folder)
    assert "its container is stopped" in pool.cli("down", status=1).stderr

    pool.cli("up")
    refusal = pool.refusal("down")
    assert f"cancel --run {older}" in refusal["fix"]
    pool.follow(refusal)
    refusal = pool.refusal("down")
    assert f"fetched the results of run {older}" in refusal["cause"]
    # A killed schedd may log the newer run's end again, and then that is to be fetched too.
    for fetch in re.findall(r"`(kiso-htcondor fetch .*?)`", refusal["fix"]):
        pool.run(["sh", "-ec", fetch])


@pytest.mark.long
def test_files_that_jobs_made_in_a_volume_keep_its_machine(pool):
    pool.submit("echo fetched >/data/of-a-run.txt")
    pool.cli("fetch", "--wait")
    # The times of files tell whose they are, so this one must lie between the jobs.
    pool.on(EXECUTE, "sleep 3; echo given >/data/input.txt; sleep 2")
    job = "executable=/bin/sh transfer_executable=false should_transfer_files=yes log=made.log"
    script = "mkdir '/data/a b'; echo 42 >'/data/a b/answer'"
    pool.on(HEAD, f'echo "{script}" >made.sh; condor_submit {job} input=made.sh -queue 1')
    pool.on(HEAD, "condor_wait -wait 90 made.log")
    wait_until(lambda: not pool.on(HEAD, "condor_q -af ProcId").stdout)

    refusal = pool.refusal("down")
    assert refusal["evidence"] == "/data/a b/answer", refusal
    pool.follow(refusal)
    with tarfile.open(pool.path.parent / f"{refusal['node']}.tar") as archive:
        assert archive.extractfile("data/a b/answer").read() == b"42\n"

    # The job of a user who runs as themselves is known only by its time.
    pool.on(EXECUTE, "chown debian '/data/a b/answer'", user="root")
    assert pool.refusal("down")["evidence"] == "/data/a b/answer"

    size, modified = pool.on(EXECUTE, "stat -c '%s %.9Y' '/data/a b/answer'").stdout.split()
    fetched = {"elsewhere": {"/data/a b/answer": [int(size), int(modified.replace(".", ""))]}}
    record = f"mkdir -p {RUNS_FOLDER}/x; echo '{json.dumps(fetched)}' >{RUNS_FOLDER}/x/fetched.json"
    pool.on(OTHER, record, user="root")
    pool.podman("pause", EXECUTE)
    assert "/data cannot be checked" in pool.refusal("down")["cause"]
    pool.podman("unpause", EXECUTE)
    pool.cli("down")
    pool.assert_gone()
