"""What earlier releases made is taken over while it runs jobs, and removed whole."""

import subprocess

import pytest

from kiso_htcondor.model import node_files
from tests.live.lab import USER, wait_until
from tests.live.pool import EXECUTE, MANAGER, SUBMIT, Job, changed, command, daemon_ids, up
from tests.live.runs.folders import job as job_file
from tests.live.runs.folders import listed, results, said, states
from tests.live.vagrant_lab import docker_lab, example, machines, vagrant  # noqa: F401
from tests.manual import CHECKOUT

# ruff: noqa: F811 - the fixtures are imported

# HTCondor asks for the version, and then expects the status of its own test program.
APPTAINER = '#!/bin/sh\n[ "$1" = --version ] || exit 37\necho apptainer version 1.4.5\n'
TRACES = """
dpkg-query -Wf '${db:Status-Status} ${Package}\n' | grep ^installed
find /etc /home /root /usr/local /var/lib -name '*kiso*'
grep kiso /etc/passwd /etc/hosts
pgrep -l condor_
"""


def release(commit, folder):
    """The environment in which our command is that release's."""
    archive = subprocess.run(["git", "-C", CHECKOUT, "archive", commit], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks commit {commit}")
    subprocess.run(["tar", "-xC", folder], input=archive.stdout, check=True)
    return {"PYTHONPATH": folder}


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    return release("884041c", tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def last_release(tmp_path_factory):
    return release("07508a7", tmp_path_factory.mktemp("release"))


def traces(node):
    return node.run(f"set +e; {TRACES}", check=False).stdout


def secrets(node):
    own = node_files.SIGNING_KEY if node.hostname == "manager" else node_files.TOKEN
    return node.run(f"sha256sum {own} /home/{USER}/{node_files.USER_TOKEN}").stdout


def test_the_pool_and_the_runs_of_the_last_release_are_taken_over(last_release, lab):
    lab.install()
    manager, worker = lab.add("manager", "worker")
    lab.write_experiment({manager: [MANAGER, SUBMIT], worker: [EXECUTE]})
    up(lab, env=last_release)
    file = job_file(lab, "echo old $1; [ $1 = 0 ]", 2)
    failed = command(lab, "run", file, status=1, env=last_release)
    gated = job_file(lab, "until [ -e /run/go ]; do sleep 0.2; done; echo through")
    running = command(lab, "run", gated, "--detach", env=last_release)
    wait_until(lambda: manager.run("condor_q -all -constraint JobStatus==2 -af ProcId").stdout)
    before = [secrets(node) for node in (manager, worker)]

    row = listed(lab, failed["run"])
    assert (row["fetched"], row["states"]) == (True, states(failed))
    assert "kiso-htcondor up" in said(command(lab, "run", file, status=1))
    up(lab)
    assert [secrets(node) for node in (manager, worker)] == before
    worker.run("touch /run/go")
    done = command(lab, "fetch", "--wait", "--run", running["run"])
    assert (results(done)["out.0"], done["jobs"][0]["attempts"]) == ("through\n", 1)

    file.with_name("job.sh").write_text("#!/bin/sh\nmkdir sub; echo new $1 | tee sub/x\n")
    resumed = command(lab, "resume", "--run", failed["run"])
    made = [results(resumed)[name] for name in ("out.0", "out.1", "sub/x")]
    assert (made, resumed["notes"]) == (["old 0\n", "new 1\n", "new 1\n"], [])
    assert changed(up(lab)) == {}
    command(lab, "down")


@pytest.mark.long
def test_a_busy_pool_of_the_first_release_is_taken_over(first_release, lab):
    nodes = manager, worker = lab.add("manager", "worker")
    bare = list(map(traces, nodes))
    lab.write_experiment({manager: [MANAGER, SUBMIT], worker: [EXECUTE]})
    up(lab, env=first_release)
    assert worker.run("command -v curl", check=False).returncode, "the old release installs no curl"
    # On Enterprise Linux, that release installed Apptainer and left it out of the configuration.
    worker.write("/usr/local/bin/apptainer", APPTAINER)
    worker.run("chmod +x /usr/local/bin/apptainer")
    job = Job.running(manager, worker)
    before = [(daemon_ids(node), secrets(node)) for node in nodes]

    assert "ready" in {node["state"] for node in command(lab, "status")["nodes"]}
    assert "install curl" in changed(up(lab))[worker.address]
    assert [(daemon_ids(node), secrets(node)) for node in nodes] == before
    wait_until(lambda: manager.run("condor_status -constraint HasSingularity -af Name").stdout)
    assert job.finishes_undisturbed()
    assert Job.shell(manager, "curl --version").output().startswith("curl ")
    assert changed(up(lab)) == {}

    command(lab, "down")
    assert list(map(traces, nodes)) == bare


@pytest.mark.long
@pytest.mark.kiso  # that release needs python-vagrant
def test_the_machines_that_the_first_release_made_are_kept(first_release, vagrant):
    document = example("distributed", workers=1)
    vagrant.write(document)
    vagrant.cli("up", env=first_release)
    made = vagrant.containers()
    job = "executable=/bin/sleep arguments=900 transfer_executable=false should_transfer_files=yes"
    vagrant.on("manager-1", f"condor_submit {job} -queue 1 </dev/null", user="vagrant")

    def running_since():
        question = "condor_q -all -constraint JobStatus==2 -af JobCurrentStartDate"
        return vagrant.on("manager-1", question).stdout

    started = wait_until(running_since)
    assert "execute-1" in vagrant.cli("status").stdout
    vagrant.cli("up")
    machines(document).reverse()
    vagrant.write(document)
    vagrant.cli("up")
    assert (vagrant.containers(), running_since()) == (made, started)

    vagrant.cli("down", "--force")
    assert vagrant.containers() == {}
