"""The real `kiso` command, on real Vagrant."""

import base64
import json
import sys

import pytest

from kiso_htcondor.model import node_files
from tests.live.built_in import EMPTY_PEGASUS, offline_playbook
from tests.live.vagrant_lab import docker_lab, example, vagrant  # noqa: F401
from tests.manual import commands

# ruff: noqa: F811 - the fixtures are imported

pytestmark = pytest.mark.kiso

MANAGER, WORKER = "enos-0", "enos-1"
# The built-in looks for its playbook beside its own file.
BUILT_IN_UP = """
import sys
from kiso import __main__
from kiso.deployment.htcondor import installer
installer.__file__ = sys.argv[1]
__main__.kiso(["up"])
"""


def experiments_output(vagrant):
    """Kiso reports success whatever a script does, so look at what the script wrote."""
    return (vagrant.folder / "output/pool.txt").read_text()


def secrets(vagrant):
    def read(machine, path):
        return base64.b64decode(vagrant.on(machine, f"base64 {path}").stdout).strip()

    key = read(MANAGER, node_files.SIGNING_KEY)
    tokens = [read(WORKER, node_files.TOKEN), read(MANAGER, f"~kiso/{node_files.USER_TOKEN}")]
    signatures = [token.rpartition(b".")[2] for token in tokens]
    return [key, key.hex().encode(), base64.b64encode(key), *signatures]


def test_a_distributed_pool_from_check_to_down(vagrant):
    vagrant.write(example("distributed", workers=1))
    vagrant.kiso("check")

    up = vagrant.kiso("--debug", "up")

    assert up.stdout.count("is deploying the HTCondor pool") == 1
    vagrant.kiso("run")
    seen = experiments_output(vagrant)
    assert f"slot1@{WORKER}" in seen
    assert "0 jobs" in seen
    assert vagrant.run_job(MANAGER, "kiso") == WORKER

    status = json.loads(vagrant.cli("status", "--json").stdout)
    assert status["healthy"]
    assert {node["name"]: node["address"] for node in status["nodes"]} == {
        MANAGER: "192.168.56.245",
        WORKER: "192.168.56.244",
    }
    assert vagrant.cli("ssh", "execute", "--", "hostname").stdout.strip() == WORKER
    assert json.loads(vagrant.cli("doctor", "--json").stdout)["findings"] == []

    files = [path for folder in (vagrant.folder, vagrant.state) for path in folder.rglob("*")]
    assert vagrant.folder / "output/env" in files
    kept = b"".join(path.read_bytes() for path in files if path.is_file())
    kept += (up.stdout + up.stderr).encode()
    assert not [secret for secret in secrets(vagrant) if secret in kept]

    vagrant.kiso("down")
    assert vagrant.containers() == {}
    gone = json.loads(vagrant.cli("status", "--json", check=False).stdout)
    assert not gone["healthy"]
    assert MANAGER not in [node["name"] for node in gone["nodes"]]


@pytest.mark.long
def test_a_personal_pool_that_first_fails(vagrant):
    document = example("personal")
    document["experiments"] = example("distributed")["experiments"]
    document["sites"][0]["resources"]["machines"][0]["labels"].append("submit")
    document["deployment"]["htcondor"][0]["config"] = {"STARTD": "/no/such/startd"}
    vagrant.write(document)

    failed = vagrant.kiso("up", check=False)

    assert failed.returncode == 1
    assert "Success" not in failed.stdout
    assert "Traceback" not in failed.stderr
    diagnosis = failed.stderr.partition("kiso-htcondor: ")[2]
    assert diagnosis.startswith(MANAGER)
    assert "fix: " in diagnosis

    # Kiso's older Ansible would evaluate this, were it not marked as text.
    document["deployment"]["htcondor"][0]["config"] = {"TEXT": "{{ 6 * 7 }} {% x %}"}
    vagrant.write(document)
    check_up_run, status, down = commands("docs/guides/kiso.md", "kiso check")
    vagrant.run(*check_up_run)
    assert f"slot1@{MANAGER}" in experiments_output(vagrant)
    assert "1 of 1 nodes are ready" in vagrant.run(*status).stdout
    assert vagrant.on(MANAGER, "condor_config_val TEXT").stdout == "{{ 6 * 7 }} {% x %}\n"

    vagrant.cli("down")
    assert vagrant.on(MANAGER, "pgrep condor_master", check=False).returncode == 1
    vagrant.run(*down)
    assert vagrant.containers() == {}


def deploy_with_the_built_in(vagrant):
    """Run Kiso's own installer, less the tasks that would reach the vendors' repositories."""
    playbook = offline_playbook(vagrant.lab, [{"shell": EMPTY_PEGASUS}])
    vagrant.run(sys.executable, "-c", BUILT_IN_UP, playbook, env={"KISO_HTCONDOR_TAKEOVER": 0})


def shared_key_opens_the_pool(vagrant):
    """Sign a daemon's token with the key that the built-in shares out, and offer it alone."""
    script = """
    export _CONDOR_SEC_TOKEN_DIRECTORY=$(mktemp -d)
    export _CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS=IDTOKENS
    domain=$(condor_config_val TRUST_DOMAIN)
    _CONDOR_SEC_TOKEN_POOL_SIGNING_KEY_FILE=$HOME/shared_key \\
        condor_token_create -key POOL -identity condor@$domain -token old
    condor_ping -type collector -address "<192.168.56.245:9618?sock=collector>" WRITE || true
    """
    return "succeeded" in vagrant.on(WORKER, script, user="kiso").stdout


@pytest.mark.long
def test_taking_over_from_the_built_in_keeps_the_queue_and_nothing_else(vagrant):
    document = example("distributed", workers=1)
    manager, _, execute = document["deployment"]["htcondor"]
    source = manager.pop("source")
    execute["config_file"] = "old.conf"
    (vagrant.folder / "old.conf").write_text("NUM_CPUS = 5\nALLOW_READ = *\n")
    vagrant.write(document)
    deploy_with_the_built_in(vagrant)
    assert vagrant.on(WORKER, "condor_config_val NUM_CPUS").stdout == "5\n"
    vagrant.on(WORKER, "install -o kiso -m 600 /etc/condor/passwords.d/POOL ~kiso/shared_key")
    assert shared_key_opens_the_pool(vagrant)
    job = "executable=/bin/true should_transfer_files=yes hold=true log=held.log"
    vagrant.on(MANAGER, f"condor_submit {job} -queue 1 </dev/null", user="kiso")

    manager["source"] = source
    del execute["config_file"]
    execute["config"] = {"NUM_CPUS": 3}
    vagrant.write(document)
    vagrant.kiso("up")

    assert (
        vagrant.on(MANAGER, "condor_status -af TotalCpus", user="kiso").stdout.split()[0] == "3.0"
    )
    for machine in (MANAGER, WORKER):
        read = vagrant.on(machine, "condor_config_val -config").stdout
        assert "01-kiso" not in read
        assert "config-file" not in read
    assert vagrant.on(WORKER, f"ls {node_files.KEY_FOLDER}").stdout == ""
    assert not shared_key_opens_the_pool(vagrant)
    vagrant.on(MANAGER, "condor_release 1; condor_wait -wait 90 held.log", user="kiso")
    assert "return value 0" in vagrant.on(MANAGER, "cat held.log", user="kiso").stdout
