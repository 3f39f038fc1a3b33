"""`--local`, through the real command."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from kiso_htcondor.base.progress import Progress
from kiso_htcondor.load import load
from kiso_htcondor.sites.local import Rehearsal
from tests.live import mirrors
from tests.live.lab import CLI, wait_until
from tests.live.rehearsals import FAR_WORKER, KINDS, MANAGER, WORKER, machine, site
from tests.live.releases.test_upgrade import release
from tests.manual import CHECKOUT, commands
from tests.unit.sites import files


def test_nodes_are_kept_added_replaced_and_pruned(rehearse):
    pool, bystander = rehearse(site("lab", MANAGER, WORKER)), rehearse(site("lab", MANAGER, WORKER))
    bystander.rehearsal.create(Progress())
    # Stopped, since two sets of nodes must not run at once.
    ids = [container.id for container in bystander.sandbox.containers.with_hub().values()]
    subprocess.run(["podman", "stop", "--time=0", *ids], check=True)
    untouched = bystander.containers()
    assert [node.login for node in pool.rehearsal.find()] == [None, None]

    manager, worker = pool.rehearsal.create(Progress())
    first = pool.containers()
    assert pool.rehearsal.find() == pool.rehearsal.create(Progress()) == [manager, worker]
    assert pool.containers() == first

    subprocess.run(["podman", "stop", "--time=0", first[2].id], check=True)
    assert [node.login for node in pool.rehearsal.find()] == [manager.login, None]
    pool.write(site("lab", machine("10.71.0.13", "execute"), MANAGER, WORKER))
    nodes = Rehearsal(load(pool.path)).create(Progress())
    assert [node.address for node in nodes] == ["10.213.1.13", manager.address, worker.address]
    assert pool.containers()[1] == first[1]
    assert pool.containers()[2].running

    pool.rehearsal.remove(pool.rehearsal.unwanted(), Progress())
    assert pool.containers().keys() == {1, 2}
    pool.rehearsal.destroy(Progress())
    pool.assert_gone()
    assert bystander.containers() == untouched


@pytest.mark.long
def test_new_nodes_have_htcondor_unless_bare_ones_are_asked_for(rehearse):
    def installed_on(*flags):
        nodes = json.loads(pool.cli("up", "--json", *flags).stdout)["nodes"]
        assert all(node["proof"] for node in nodes)
        return [n["address"] for n in nodes if any("install" in text for text in n["changes"])]

    pool = rehearse(site("lab", MANAGER, WORKER))
    assert installed_on() == []
    pool.write(site("lab", MANAGER, WORKER, machine("10.71.0.13", "execute")))
    assert installed_on("--bare") == ["10.213.1.13"]


@pytest.mark.long
def test_two_sites_behind_nat_form_one_pool(rehearse):
    pool = rehearse(site("home", MANAGER, WORKER), site("away", FAR_WORKER))
    pool.cli("up")
    containers = pool.containers()
    status = json.loads(pool.cli("status", "--json").stdout)
    assert status["healthy"]
    assert len(status["nodes"]) == len(containers) == 3

    address = pool.cli("ssh", "submit", "--", "condor_status", "-schedd", "-af", "MyAddress").stdout
    assert address.startswith("<203.0.113.11:9618")

    daemons = ("ssh", "submit", "--", "pgrep", "^condor_(master|schedd|collector)")
    before = pool.cli(*daemons).stdout
    *look, down = commands("docs/guides/local.md", "up --local")
    for command in look:
        pool.run(command)
    assert pool.containers() == containers
    assert pool.cli(*daemons).stdout == before

    pool.run(down)
    pool.assert_gone()
    assert [path.name for path in pool.path.parent.iterdir()] == ["experiment.yml"]


@pytest.mark.long
def test_a_project_with_packages_leaves_results_and_no_pool(rehearse):
    pool = rehearse(site("lab", MANAGER, WORKER))
    folder = shutil.copytree(
        CHECKOUT / "examples/sampler",
        pool.path.parent,
        ignore=shutil.ignore_patterns("results"),
        dirs_exist_ok=True,
    )
    command = [*CLI, "run", "sampler.sub", "--up", "--down"]

    index = {name: str(value) for name, value in mirrors.settings(mirrors.wheels("numpy")).items()}
    printed = pool.run(command, env=os.environ | index | {"KISO_HTCONDOR_LOCAL": "1"}).stdout

    [output] = (folder / "results").iterdir()
    assert 8 < json.loads((output / "files/outdir/chain-7/result.json").read_text())["mean"] < 12
    assert printed.endswith(f"{output}/report.html\n")
    pool.assert_gone()


@pytest.mark.long
def test_running_nodes_keep_their_names_while_another_site_shrinks_and_grows(rehearse):
    def sites(workers):
        listed = files.mixed_sites()
        files.machines(listed[0])[0]["labels"] = ["central-manager", "submit"]
        files.machines(listed[0])[1]["number"] = workers
        return listed

    def states(**options):
        report = json.loads(pool.cli("status", "--json", **options).stdout)
        return {node["name"]: (node["site"], node["state"]) for node in report["nodes"]}

    pool = rehearse(*sites(1))
    [named] = json.loads(pool.cli("up", "--json").stdout)["pools"]
    assert named["name"] == pool.path.parent.name
    containers, before = pool.containers(), states()
    assert before["execute-2"] == ("chameleon", "ready")

    pool.write(*sites(2))
    assert states(status=1) == before | {"execute-3": ("fabric", "absent")}

    pool.write(*reversed(sites(0)))
    preview = json.loads(pool.cli("plan", "--live", "--json").stdout)
    assert preview["leaving"] == preview["destroyed"] == ["execute-1"]
    pool.cli("up")
    del before["execute-1"], containers[2]
    assert (states(), pool.containers()) == (before, containers)
    assert pool.cli("ssh", "execute-2", "--", "hostname").stdout.strip() == "execute-2"


@pytest.mark.parametrize(
    "ending",
    [pytest.param(signal.SIGINT, marks=pytest.mark.long), signal.SIGKILL],
    ids=lambda s: s.name,
)
@pytest.mark.parametrize("moment", ["key", "hub", "node"])
def test_down_leaves_nothing_after_an_interrupted_up(rehearse, ending, moment):
    pool = rehearse(site("home", MANAGER, WORKER), site("away", FAR_WORKER))
    with subprocess.Popen(
        pool.command("up", pool.path), stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as up:
        try:
            made = {"key": pool.sandbox.key.exists, "hub": pool.sandbox.containers.with_hub}
            wait_until(made.get(moment, pool.containers), 300)
        finally:
            os.killpg(up.pid, ending)
        assert "Traceback" not in up.communicate(timeout=60)[1]
    assert up.returncode != 0
    pool.cli("down")
    pool.assert_gone()


# Says that the engine has 1,200 MB.
SMALL_PODMAN = """#!/bin/sh
[ "$1" = info ] || exec {0} "$@"
{0} "$@" | sed -E 's/"memTotal": *[0-9]+/"memTotal": 1258291200/'
"""
JOBS = """
executable = /bin/sh
arguments = "-c '$(script)'"
transfer_executable = false
should_transfer_files = yes
queue script from (
    head -c 200M /dev/zero | tail | sleep 5
    exec tail /dev/zero
)
"""


@pytest.mark.long
def test_a_node_has_the_files_size_and_a_job_past_the_engines_memory_is_told(rehearse, tmp_path):
    size = {"labels": list(KINDS), "flavour_desc": {"core": 3, "mem": 4096}}
    pool = rehearse({"kind": "vagrant", "resources": {"machines": [size]}})
    (tmp_path / "podman").write_text(SMALL_PODMAN.format(shutil.which("podman")))
    (tmp_path / "podman").chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    (pool.path.parent / "job.sub").write_text(JOBS)
    pool.cli("up", env=env)

    [node] = json.loads(pool.cli("status", "--json").stdout)["nodes"]
    too_large = pool.cli("run", "job.sub", "--dry-run", "--", "request_memory=5GB", status=1)
    done = json.loads(pool.cli("run", "job.sub", "--json", "--", "request_cpus=3", status=1).stdout)

    assert (node["cpus"], node["memory_mb"]) == (3, 4096)
    assert "more memory than any slot has" in too_large.stdout
    modest, greedy = done["jobs"]
    assert (modest["state"], greedy["state"]) == ("succeeded", "failed")
    assert 200 <= modest["used_memory_mb"] < 300
    assert "engine ran out of memory" in greedy["cause"]
    assert [finding["code"] for finding in done["findings"]] == ["memory_exceeded"]


@pytest.mark.long
def test_a_rehearsal_that_the_last_release_left_is_fetched_from_and_taken_down(rehearse, tmp_path):
    pool, old = rehearse(site("lab", MANAGER, WORKER)), os.environ | release("07508a7", tmp_path)
    (pool.path.parent / "job.sub").write_text("executable = /bin/hostname\noutput = out\nqueue\n")
    try:
        pool.cli("run", "job.sub", "--up", "--detach", env=old)
        assert "--force" in pool.cli("down", status=1).stderr
        pool.write(site("lab", MANAGER, WORKER, machine("10.71.0.13", "execute")))
        assert "an earlier release made this rehearsal" in pool.cli("up", status=1).stderr
        pool.write(site("lab", MANAGER, WORKER))

        done = json.loads(pool.cli("fetch", "--wait", "--json").stdout)
        pool.cli("down")

        assert Path(done["output"], "files/out").read_text() == "execute-1\n"
        pool.assert_gone()
        identity = pool.sandbox.name.removeprefix("kiso-htcondor-")
        assert not [*Path("/run").glob(f"netns/*{identity}*"), *Path("/run").glob(f"*/{identity}")]
    finally:
        pool.cli("down", "--force")
