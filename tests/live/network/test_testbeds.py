"""One pool on stand-ins for FABRIC, Chameleon and Chameleon Edge. The tests run in order."""

import os
from dataclasses import replace
from types import SimpleNamespace

import pytest

from kiso_htcondor.base.progress import Progress
from kiso_htcondor.commands import up as engine
from kiso_htcondor.commands.down import down
from kiso_htcondor.commands.run import RunOptions, run
from kiso_htcondor.load import load
from kiso_htcondor.model.login import EdgeLogin
from kiso_htcondor.plan.wanted import Policy
from kiso_htcondor.remote.connect import open_channel
from kiso_htcondor.runs.request import Wanted
from kiso_htcondor.sites import fabric_api
from kiso_htcondor.sites.kiso_record import remember
from kiso_htcondor.sites.sites import Sites
from tests.live.lab import LAPTOP, USER, wait_until
from tests.stand_ins.edge_container import CPUS, MEMORY_MB, edge_container
from tests.stand_ins.fence import fenced
from tests.stand_ins.lab_router import CARD_SUBNET, LabRouter
from tests.stand_ins.openstack import OpenStack

pytestmark = pytest.mark.kiso

EXPERIMENT = """
name: three-testbeds
sites:
  - kind: fabric
    rc_file: fabric_rc
    site: STAR
    resources:
      machines:
        - {labels: [manager], flavour: big, number: 1}
        - {labels: [worker], flavour: big, number: 1}
      networks:
        - {labels: [v4], kind: FABNetv4, site: STAR}
  - kind: chameleon
    rc_file: chameleon.sh
    lease_name: cloud
    key_name: key
    resources:
      machines:
        - {labels: [cloud], flavour: compute_zen3, number: 1}
      networks: [sharednet1]
  - kind: chameleon-edge
    rc_file: edge.sh
    lease_name: edge
    walltime: "01:00:00"
    resources:
      machines:
        - labels: [edge]
          machine_name: raspberrypi4-64
          count: 1
          container: {name: edge, image: debian}
deployment:
  htcondor:
    - {kind: central-manager, labels: [manager]}
    - {kind: submit, labels: [manager, cloud]}
    - {kind: execute, labels: [worker, cloud, edge]}
"""
BYSTANDER, FLOATING, EDGE_FLOATING = "203.0.113.50", "203.0.113.51", "203.0.113.60"
FIRST_CARD, SECOND_CARD = "203.0.113.130", "203.0.113.131"


@pytest.fixture(scope="module")
def world(module_lab):
    lab, router = module_lab, LabRouter(module_lab)
    lab.install()
    manager, worker = lab.add("manager", "worker", site="fabric")
    [cloud] = lab.add("cloud", site="chameleon")
    with (
        fenced("10.71.0.0/16"),
        pytest.MonkeyPatch.context() as patch,
        OpenStack(router, [BYSTANDER, FLOATING]) as chameleon,
        OpenStack(router, [EDGE_FLOATING], "CHI@Edge") as chi_edge,
        edge_container(lab, "edge", lab.site("edge", direct=False)) as edge,
    ):
        from tests.stand_ins.fabric import Orchestrator

        patch.setattr(fabric_api, "POLL_SECONDS", 0)
        fabric = Orchestrator(patch, router, CARD_SUBNET)
        fabric.write_rc_file(lab.folder / "fabric_rc")
        fabric.add_node("manager", manager)
        fabric.add_node("worker", worker)

        chameleon.write_rc_file(lab.folder / "chameleon.sh")
        chameleon.neutron.allocate()
        chameleon.neutron.reads_until_routed = 2
        only_ssh = chameleon.neutron.add_group("enos-secgroup", (22, 22, {}))
        chameleon.add_server("enos-0", cloud.address, cloud, groups=[only_ssh])

        enter = ("podman", "exec", "--interactive", edge.container_id)
        uuid = chi_edge.zun.add_container(edge.address, edge, enter=enter)
        edge_login = EdgeLogin(uuid, str(chi_edge.write_rc_file(lab.folder / "edge.sh")))

        (lab.folder / "experiment.yml").write_text(EXPERIMENT)
        experiment = load(lab.folder / "experiment.yml")
        from_kiso = [
            (manager, manager.login(), {"slice": "fabric", "name": "manager"}),
            (worker, worker.login(), {"slice": "fabric", "name": "worker"}),
            (cloud, cloud.login(), {"alias": "enos-0"}),
            (edge, edge_login, {"uuid": uuid}),
        ]
        nodes = [
            replace(node, address=host.address, login=login, settings=extra)
            for node, (host, login, extra) in zip(experiment.nodes, from_kiso, strict=True)
        ]
        yield SimpleNamespace(
            path=experiment.path,
            nodes=nodes,
            router=router,
            fabric=fabric,
            chameleon=chameleon,
            chi_edge=chi_edge,
            manager=manager,
            worker=worker,
            cloud=cloud,
            edge=edge,
        )


def after_kiso_up(world):
    experiment = load(world.path)
    remember(experiment, {node.id: node for node in world.nodes}, None)
    return experiment, Sites(experiment)


def up(world):
    return engine.up(*after_kiso_up(world), Progress(), Policy())


def test_the_edge_container_is_bare_and_its_commands_outlast_the_limit(world):
    command = "command -v python3 sshd systemctl; sleep 6; cat; echo slow >&2; exit 42"

    result = open_channel(world.nodes[-1].login).run(command, stdin=b"\0\xff")

    assert (result.status, result.stdout, result.stderr) == (42, b"\0\xff", b"slow\n")


def test_up_gives_addresses_only_to_the_nodes_that_are_dialled(world):
    report = str(up(world))

    assert world.router.floating == {FLOATING: (world.cloud, [22, 9618])}
    assert list(world.router.cards.values()) == [world.manager]
    assert "kiso-htcondor down" in report
    assert world.edge.run("find /run -name 'kiso-htcondor.*'").stdout == ""


def run_a_job_at_each_site(*submit_nodes):
    machines = ("worker", "cloud", "edge")
    jobs = "".join(f'requirements = Machine == "{m}"\noutput = {m}.out\nqueue\n' for m in machines)
    header = (
        "executable = /bin/cat\narguments = /proc/sys/kernel/hostname\nlog = log\n"
        "transfer_executable = false\nshould_transfer_files = yes\nrequest_memory = 64\n"
    )
    for submit in submit_nodes:
        submit.run("condor_submit", user=USER, stdin=header + jobs)
    for submit in submit_nodes:
        ran = submit.run(
            "condor_wait -wait 90 log >&2; cat worker.out cloud.out edge.out", user=USER
        )
        assert tuple(ran.stdout.split()) == machines
        # The log tells of a job's end just before the queue does.
        wait_until(lambda node=submit: not node.run("condor_q -allusers -af ProcId").stdout)


def test_each_submit_node_runs_a_job_at_each_site(world):
    run_a_job_at_each_site(world.manager, world.cloud)


def test_the_edge_slots_follow_the_containers_limits(world):
    query = """condor_status -const 'Machine == "edge" && SlotID == 1 && PartitionableSlot'"""
    slot = world.manager.run(f"{query} -af TotalSlotCpus TotalSlotMemory", user=USER)
    cpus, memory = map(float, slot.stdout.split())

    assert cpus == CPUS
    assert MEMORY_MB / 2 < memory <= MEMORY_MB


def test_a_second_up_allocates_nothing_and_restarts_nothing(world):
    def state():
        query = "condor_status -master -af Machine DaemonStartTime"
        started = sorted(world.manager.run(query, user=USER).stdout.splitlines())
        return world.chameleon.changes(), world.fabric.modifications, started

    before = state()
    up(world)

    assert state() == before
    assert world.chi_edge.changes() == []


@pytest.mark.long
def test_more_submit_nodes_get_addresses_and_the_first_keep_theirs(world):
    up(world)
    # As with IPv6 management: SSH aside, only the public card leads out of the zone.
    router = world.worker.site.zone.router_address
    world.worker.run(f"ip route add {LAPTOP} via {router}; ip route del default")
    world.path.write_text(EXPERIMENT.replace("[manager, cloud]", "[manager, worker, cloud, edge]"))

    up(world)

    assert world.router.routed == {FIRST_CARD, SECOND_CARD}
    assert FIRST_CARD in world.manager.run("ip address").stdout
    assert world.router.floating.keys() == {FLOATING, EDGE_FLOATING}
    world.edge.run(f"useradd --create-home {USER}")
    run_a_job_at_each_site(world.worker, world.edge)


@pytest.mark.long
def test_a_run_on_the_edge_submit_node_moves_more_than_one_call_holds(world, tmp_path):
    data = os.urandom(5 << 20)
    (tmp_path / "in").write_bytes(data)
    (tmp_path / "copy.sub").write_text(
        "executable = /bin/cat\ntransfer_executable = false\nshould_transfer_files = yes\n"
        "input = in\noutput = out\nrequest_memory = 64\nqueue\n"
    )

    result = run(
        *after_kiso_up(world), Progress(), RunOptions(Wanted(tmp_path / "copy.sub"), on="edge")
    )

    assert result.succeeded, result
    assert (result.output / "files/out").read_bytes() == data
    assert world.edge.run("condor_history -limit 1 -af Owner").stdout == "condor-runs\n"


@pytest.mark.long
def test_down_releases_only_ours(world):
    report = down(*after_kiso_up(world), Progress(), force=False)

    assert sorted(report.released) == [FIRST_CARD, SECOND_CARD, FLOATING, EDGE_FLOATING]
    neutron = world.chameleon.neutron
    assert [floating["floating_ip_address"] for floating in neutron.floatingips] == [BYSTANDER]
    assert [group["name"] for group in neutron.security_groups] == ["enos-secgroup"]
    assert (world.router.floating, world.router.cards, world.router.routed) == ({}, {}, set())
    assert world.manager.run("find /etc /usr/local -name '*htcondor-public*'").stdout == ""
