"""A personal pool, deployed by the built wheel from outside the checkout."""

import itertools
import signal
import subprocess
import sys
import zipfile

from tests.live.pool import Job, command, listed, up
from tests.live.runs.folders import job, results
from tests.manual import CHECKOUT


def test_the_wheel_deploys_a_personal_pool_with_no_ansible_on_path(lab, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=CHECKOUT, check=True)
    site = tmp_path / "site"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    env = {"PYTHONPATH": site, "PATH": "/usr/bin:/bin"}
    where = "from kiso_htcondor import bundled; print(bundled.ROLES)"
    assert lab.run(sys.executable, "-c", where, env=env).stdout.startswith(str(site))
    [node] = lab.add("solo")
    lab.write_experiment({node: ["personal"]})

    assert up(lab, env=env)["nodes"][0]["proof"] == "submitted and ran a job"

    assert listed(node, "master") == {"solo"}
    assert Job.shell(node, "echo hello").output() == "hello"
    assert command(lab, "status", env=env)["nodes"][0]["state"] == "ready"
    assert node.run("ss -Hltn sport = 9618").stdout.split()[3] == "127.0.0.1:9618"

    in_place = job(lab, "mkdir -p a/b; echo made >a/b/c", more="should_transfer_files = if_needed")
    assert results(command(lab, "run", in_place, env=env))["a/b/c"] == "made\n"

    more = "should_transfer_files = if_needed\ntransfer_output_files = r\noutput = all"
    alike = command(lab, "run", job(lab, "echo $1 | tee r", 2, more), env=env)
    copies = [
        results(alike)[f"jobs/{row['id']}/{n}"] for row in alike["jobs"] for n in ("r", "all")
    ]
    assert copies == ["0\n", "0\n", "1\n", "1\n"]

    watch = lab.start_cli("status", "--watch")
    verdicts = (line for line in watch.stdout if "nodes are ready" in line)
    assert next(verdicts).startswith("1 of 1")
    node.run("systemctl stop condor")
    assert any(line.startswith("0 of 1") for line in itertools.islice(verdicts, 20))
    watch.send_signal(signal.SIGTERM)
    assert watch.wait(30) in (1, 130)
