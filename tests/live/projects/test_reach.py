"""An environment gets to every node that may run its jobs, and `logs` gets back from there."""

import os
import sys

import pytest

from kiso_htcondor.on_node.installed import ENVIRONMENTS
from tests.live import mirrors
from tests.live.autoscale.scaled import Scaled
from tests.live.lab import LAPTOP, wait_until
from tests.live.pool import EXECUTE, MANAGER, SUBMIT, command, entries, up
from tests.live.runs.folders import job, results
from tests.live.runs.test_environments import installed
from tests.manual import CHECKOUT
from tests.stand_ins.python_packages import wheel

pytestmark = pytest.mark.long

DECLARED = {"requirements.txt": "tool\n"}
SERVE = """
import pathlib, sys
from tests.stand_ins.python_packages import index
with index(pathlib.Path(sys.argv[1]), sys.argv[2]) as server:
    print(server.url, flush=True)
    sys.stdin.readline()
    print(*(address for address, _ in server.asked))
"""


def test_a_node_that_comes_later_behind_nat_and_one_that_is_not_ours(lab, tmp_path):
    lab.install()
    lab.site("far", subnet="10.71.9.0/24", direct=False)
    [head], [far] = lab.add("head", site="near"), lab.add("far", site="far")
    for node in (head, far):
        node.attach_floating(open_ports=[22, 9618] if node is head else [22])
    own = entries(execute={"config": {"START": "TARGET.KisoRun =?= undefined"}})
    lab.write_experiment({head: [MANAGER, SUBMIT, EXECUTE]}, own)
    up(lab)
    wheel(tmp_path, "tool", files={"tool/data": os.urandom(2 << 20)})
    server = lab.start(sys.executable, "-c", SERVE, tmp_path, LAPTOP, cwd=CHECKOUT)
    env = mirrors.settings() | {
        "PIP_NO_INDEX": "0",
        "PIP_INDEX_URL": server.stdout.readline().strip(),
    }
    script = 'tool $VIRTUAL_ENV; until [ -e /run/go ]; do sleep 0.2; done; tool "$1"'
    file = job(lab, script, more="should_transfer_files = if_needed", files=DECLARED)

    queued = command(lab, "run", file, "--detach", env=env)
    assert "has fetched 1 file(s) itself" in queued["stderr"]
    assert "sending" not in queued["stderr"]
    own.append({"kind": EXECUTE, "labels": ["far"]})
    lab.write_experiment({head: [MANAGER, SUBMIT, EXECUTE], far: ["far"]}, own)
    up(lab)

    following = lab.start_cli("logs", "--follow")
    assert following.stdout.readline().startswith(f"tool 1.0 {ENVIRONMENTS}/")
    far.run("touch /run/go")
    assert following.stdout.read() == "tool 1.0 0\n"
    assert command(lab, "fetch", "--wait")["jobs"][0]["attempts"] == 1

    # As a stranger's node is: with no launcher and no installer.
    far.run(f"rm -r {ENVIRONMENTS} /etc/condor/kiso-htcondor/kiso-launcher.py")
    first, second = results(command(lab, "run", file, env=env))["out.0"].splitlines()
    assert ("/execute/" in first, second) == (True, "tool 1.0 0")


def test_a_node_that_wakes_bare_gets_it_again(lab, tmp_path):
    lab.install()
    head, worker = lab.add("head", "worker")
    Scaled(lab, head, [worker])
    up(lab)
    file, env = job(lab, "tool", files=DECLARED), mirrors.settings(wheel(tmp_path, "tool").parent)
    (lab.folder / "stop.execute-1").write_text(
        f"podman exec {worker.container_id} sh -c 'rm -r {ENVIRONMENTS}'\n"
    )

    for _ in range(2):
        assert results(command(lab, "run", file, env=env))["out.0"] == "tool 1.0\n"
        assert command(lab, "status")["nodes"][1]["state"] == "asleep"


def test_a_personal_pool_and_an_install_that_is_killed(lab, tmp_path):
    lab.install()
    [node] = lab.add("node")
    lab.write_experiment({node: ["personal"]})
    up(lab)
    many = {f"tool/{number}": "" for number in range(30_000)}
    env = mirrors.settings(wheel(tmp_path, "tool", files=many).parent)
    file = job(
        lab,
        "tool $(cat unnamed)",
        files=DECLARED | {"unnamed": "read"},
        more="should_transfer_files = if_needed",
    )

    running = lab.start_cli("run", file, env=env)
    wait_until(lambda: not node.run(f"ls -d {ENVIRONMENTS}/.draft-*", check=False).returncode)
    node.run("pkill -KILL -u daemon")

    assert running.wait(120) == 0
    [output] = file.parent.glob("results/*/files/out.0")
    assert (output.read_text(), len(installed(node))) == ("tool 1.0 read\n", 1)
    assert command(lab, "logs")["stdout"] == output.read_text()
    assert ".draft" not in node.run(f"ls -A {ENVIRONMENTS}").stdout
    command(lab, "down")
    assert node.run("ls /var/lib/kiso-htcondor", check=False).returncode
