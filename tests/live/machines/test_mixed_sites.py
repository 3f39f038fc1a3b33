"""A server that exists already, in one pool with real Vagrant's machines."""

import json

import pytest

from kiso_htcondor.model import node_files
from tests.live.lab import USER
from tests.live.vagrant_lab import docker_lab, example, machines, vagrant  # noqa: F401
from tests.manual import commands

# ruff: noqa: F811 - the fixtures are imported

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def _booted(docker_lab):
    lab = docker_lab.lab
    lab.site("lab", subnet="10.0.0.0/24")  # which gives it the example's address
    (lab.home / ".ssh/config").write_text(f"Host 10.0.0.*\n User {USER}\n IdentityFile {lab.key}\n")
    return lab.add("server")


@pytest.fixture
def server(_booted):
    return _booted[0]


def own_machines_example():
    document = example("kiso-and-own-machines")
    machines(document)[0]["number"] = 1
    return document


def hosts_that_run_a_job(server, *names):
    job = "executable=/bin/hostname transfer_executable=false should_transfer_files=yes log=log"
    script = ["cd $(mktemp -d)"]
    for name in names:
        pinned = f"output={name}.out 'requirements=Machine==\"{name}\"'"
        script.append(f"condor_submit {job} {pinned} -queue 1 </dev/null >&2")
    script += ["condor_wait -wait 90 log >&2", *(f"cat {name}.out" for name in names)]
    return server.run("\n".join(script), user=USER).stdout.split()


def is_clean(node):
    traces = f"pgrep condor_master || command -v condor_q || ls -d {node_files.SIGNING_KEY}"
    return node.run(traces, check=False).stdout == ""


@pytest.mark.kiso
def test_the_example_under_kiso(vagrant, server):
    vagrant.write(own_machines_example())
    up_and_run, status, kiso_down, down = commands("docs/guides/kiso.md", "kiso-and-own-machines")

    vagrant.run(*up_and_run)

    listed = (vagrant.folder / "output/pool.txt").read_text()
    assert "slot1@server" in listed
    assert "slot1@enos-0" in listed
    assert hosts_that_run_a_job(server, "server", "enos-0") == ["server", "enos-0"]
    assert "2 of 2 nodes are ready" in vagrant.run(*status).stdout

    assert "`kiso-htcondor down` removes HTCondor from them" in vagrant.run(*kiso_down).stderr
    assert vagrant.containers() == {}
    assert not is_clean(server)
    cleaning = vagrant.run(*down)
    assert "Removed HTCondor from server-1." in cleaning.stdout
    assert "enos-0" not in cleaning.stdout + cleaning.stderr
    assert is_clean(server)


def test_vagrant_machines_join_a_public_server_without_kiso(vagrant, server):
    document = own_machines_example()
    site = document["deployment"]["htcondor"][0].pop("ssh_site")
    site["resources"]["machines"][0]["public_address"] = server.attach_floating(open_ports=[9618])
    document["sites"].append({"kind": "ssh", **site})
    vagrant.write(document)

    vagrant.cli("up")

    assert hosts_that_run_a_job(server, "server", "worker-1") == ["server", "worker-1"]
    dial = "timeout 3 bash -c '</dev/tcp/192.168.56.245/22'"
    assert vagrant.run("sh", "-c", dial, check=False).returncode == 0
    assert server.run(dial, check=False).returncode != 0, "the job came without a call from there"
    assert json.loads(vagrant.cli("doctor", "--json").stdout)["findings"] == []

    down = json.loads(vagrant.cli("down", "--json").stdout)
    assert (down["cleaned"], down["destroyed"]) == (["server-1"], ["worker-1"])
    assert vagrant.containers() == {}
    assert is_clean(server)
