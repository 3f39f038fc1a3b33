"""`--local`, through the real command."""

import json
import os
import shutil
import signal
import subprocess

import pytest
import yaml

from kiso_htcondor.base.progress import Progress
from kiso_htcondor.load import load
from kiso_htcondor.sites.local import Rehearsal
from tests.live import mirrors
from tests.live.lab import CLI, wait_until
from tests.live.turns import turn_for_hosts
from tests.manual import CHECKOUT, commands
from tests.unit.sites import files

KINDS = ("central-manager", "submit", "execute")


def site(name, *machines):
    return {"kind": "ssh", "name": name, "resources": {"machines": list(machines)}}


def machine(address, *labels, **more):
    return {"labels": list(labels), "address": address, **more}


MANAGER = machine("10.71.0.11", "central-manager", "submit", public_address="203.0.113.200")
WORKER = machine("10.71.0.12", "execute")
FAR_WORKER = machine("10.72.0.12", "execute")


class Rehearsed:
    def __init__(self, path, *sites):
        self.path = path
        self.write(*sites)
        self.rehearsal = Rehearsal(load(path))
        self.sandbox = self.rehearsal.sandbox

    def write(self, *sites):
        entries = [{"kind": kind, "labels": [kind]} for kind in KINDS]
        self.path.write_text(
            yaml.safe_dump({"sites": list(sites), "deployment": {"htcondor": entries}})
        )

    def command(self, name, *arguments):
        return [*CLI, name, "--local", *arguments]

    def cli(self, *arguments, **options):
        return self.run(self.command(*arguments), **options)

    def run(self, command, status=0, env=None):
        result = subprocess.run(
            command,
            cwd=self.path.parent,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def containers(self):
        return self.sandbox.containers.find()

    def assert_gone(self):
        listing = ["podman", "ps", "--all", "--external", "--format={{.Names}}"]
        assert self.sandbox.folder.name not in subprocess.check_output(listing, text=True)
        assert self.sandbox.network.namespaces() == []
        assert not self.sandbox.folder.exists()


@pytest.fixture
def rehearse(tmp_path_factory):
    made = []

    def rehearse(*sites):
        made.append(Rehearsed(tmp_path_factory.mktemp("rehearsal") / "experiment.yml", *sites))
        return made[-1]

    with turn_for_hosts():
        yield rehearse
        for rehearsed in made:
            rehearsed.rehearsal.destroy(Progress())


def test_nodes_are_kept_added_replaced_and_pruned(rehearse):
    pool, bystander = rehearse(site("lab", MANAGER, WORKER)), rehearse(site("lab", MANAGER, WORKER))
    bystander.rehearsal.create(Progress())
    # Stopped, since two sets of nodes must not run at once.
    ids = [container.id for container in bystander.containers().values()]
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
def test_the_readmes_first_command_leaves_results_and_no_pool(rehearse):
    pool = rehearse(site("lab", MANAGER, WORKER))
    folder = shutil.copytree(
        CHECKOUT / "examples/sampler",
        pool.path.parent,
        ignore=shutil.ignore_patterns("results"),
        dirs_exist_ok=True,
    )
    [command] = commands("README.md", "--up --down")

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
@pytest.mark.parametrize("moment", ["hub", "node1", "container"])
def test_down_leaves_nothing_after_an_interrupted_up(rehearse, ending, moment):
    pool = rehearse(site("home", MANAGER, WORKER), site("away", FAR_WORKER))
    with subprocess.Popen(
        pool.command("up", pool.path), stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as up:
        try:
            if moment == "container":
                wait_until(pool.containers, 300)
            else:
                namespaces = pool.sandbox.network.namespaces
                wait_until(lambda: any(n.name.endswith(moment) for n in namespaces()), 300)
        finally:
            os.killpg(up.pid, ending)
        assert "Traceback" not in up.communicate(timeout=60)[1]
    assert up.returncode != 0
    pool.cli("down")
    pool.assert_gone()


def test_missing_programs_are_named_with_the_command_that_installs_them(rehearse, tmp_path):
    pool = rehearse(site("lab", MANAGER, WORKER))
    result = pool.cli("up", status=2, env={**os.environ, "PATH": str(tmp_path)})
    assert "sudo apt-get install" in result.stderr
    assert "podman" in result.stderr
    pool.assert_gone()
