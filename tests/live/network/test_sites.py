"""One pool over three sites behind NAT, two of them with the same range and host names."""

import itertools
from types import SimpleNamespace

import pytest

from tests.live.lab import USER, wait_until
from tests.live.pool import (
    EXECUTE,
    MANAGER,
    SUBMIT,
    Job,
    causes,
    command,
    listed,
    turn_on_nftables,
    up,
)
from tests.live.runs.folders import job, results
from tests.manual import commands

TOKEN = "/etc/condor/tokens.d/kiso-htcondor"


@pytest.fixture(scope="module")
def pool(module_lab):
    lab = module_lab
    lab.site("a", subnet="10.71.1.0/24", direct=False)
    lab.site("b", subnet="10.71.1.0/24", direct=False)
    lab.install()
    manager, near = lab.add("head", "worker", site="a")
    submit, far = lab.add("head", "worker", site="b")
    [lone] = lab.add("lone", site="c")
    for node in (manager, submit):
        node.attach_floating(open_ports=[22, 9618])
        turn_on_nftables(node)
    labels = {manager: [MANAGER, SUBMIT], submit: [SUBMIT]}
    lab.write_experiment(labels | {node: [EXECUTE] for node in (near, far, lone)})
    report = up(lab)
    names = {n: n.run("condor_config_val FULL_HOSTNAME").stdout.strip() for n in lab.nodes}
    return SimpleNamespace(**locals())


def jobs_run_everywhere(pool):
    jobs = [
        Job.shell(submit, "echo ran", on=pool.names[worker])
        for submit in (pool.manager, pool.submit)
        for worker in (pool.near, pool.far, pool.lone)
    ]
    return {job.output() for job in jobs} == {"ran"}


def test_jobs_run_from_each_submit_node_at_each_site_without_loop_back(pool):
    assert len(set(pool.names.values())) == 5
    assert all(node["proof"].endswith(" a job") for node in pool.report["nodes"])
    assert jobs_run_everywhere(pool)
    assert command(pool.lab, "doctor")["findings"] == []
    assert not up(pool.lab)["changed"]


def test_root_on_the_manager_calls_a_node_behind_nat(pool):
    slots = pool.manager.run("condor_status -direct lone -af Name").stdout.split()
    assert "slot1@lone" in slots


def test_each_submit_node_reads_the_others_queue_and_cannot_change_it(pool):
    nodes = pool.manager, pool.submit
    jobs = [Job.shell(node, "true", more="hold = true") for node in nodes]
    # `-global` asks only the schedds whose last ad had jobs.
    ads = "condor_status -schedd -af TotalHeldJobs"
    wait_until(lambda: pool.manager.run(ads).stdout.split() == ["1", "1"])
    for node, user in itertools.product(nodes, (USER, "root")):
        listing = node.run("condor_q -global -allusers -af GlobalJobId", user=user).stdout
        assert {line.partition("#")[0] for line in listing.split()} == {
            pool.names[n] for n in nodes
        }
    address = pool.submit.run("head -n 1 $(condor_config_val SCHEDD_ADDRESS_FILE)").stdout.strip()
    assert pool.manager.run(f"condor_rm -addr '{address}' -all", user=USER, check=False).returncode
    assert jobs[1].get("JobStatus") == "5"
    for held in jobs:
        held.node.run(f"condor_rm {held.id}")


def test_a_run_goes_to_the_submit_node_that_on_names(pool):
    file = job(pool.lab, "echo ran", more=f'requirements = Machine == "{pool.names[pool.near]}"')
    name = next(node["name"] for node in pool.report["nodes"] if node["kinds"] == [SUBMIT])
    report = command(pool.lab, "run", file, "--on", name)
    assert results(report)["out.0"] == "ran\n"
    assert pool.submit.run(f"ls /home/{USER}/kiso-runs").stdout.split() == [report["run"]]


@pytest.mark.long
def test_with_loop_back_and_the_manager_started_last(pool):
    for site in pool.lab.sites.values():
        site.set(hairpin=True)
    for node in pool.lab.nodes:
        node.run("systemctl stop condor")
    for node in pool.lab.nodes[1:]:
        node.run("systemctl start condor")
    # Between two tries to find the manager, no daemon has started without CCB.
    wait_until(lambda: pool.lone.run("pgrep -x sleep", check=False).stdout)
    assert pool.lone.run("pgrep condor_master", check=False).stdout == ""
    pool.manager.run("systemctl start condor")
    wait_until(lambda: len(listed(pool.manager, "schedd")) == 2)
    assert jobs_run_everywhere(pool)


@pytest.mark.long
def test_a_node_that_missed_the_manager_at_its_start_is_started_again(pool):
    # One start without CCB is what a manager that stops in that moment leaves behind.
    once = "/run/systemd/system/condor.service.d/once.conf"
    pool.lone.write("/run/once", "_CONDOR_CCB_ADDRESS=\n")
    pool.lone.write(once, "[Service]\nEnvironmentFile=-/run/once\nExecStartPost=rm -f /run/once\n")
    pool.lone.run("systemctl daemon-reload; systemctl stop condor")
    assert "missed the manager at its start" in up(pool.lab)["stderr"]
    assert Job.shell(pool.submit, "echo ran", on="lone").output() == "ran"
    assert not up(pool.lab)["changed"]


def test_a_stranger_cannot_read_submit_or_join(pool):
    stranger = "_CONDOR_SEC_TOKEN_SYSTEM_DIRECTORY=/nonexistent _CONDOR_SEC_CLIENT_AUTHENTICATION"
    in_the_clear = "_CONDOR_SEC_CLIENT_ENCRYPTION=NEVER _CONDOR_SEC_CLIENT_INTEGRITY=NEVER"
    assert pool.lone.run("condor_status -af Name").stdout
    for attempt in (
        f"{stranger}=REQUIRED condor_status",
        f"{stranger}=NEVER {in_the_clear} condor_status",
        f"{stranger}_METHODS=ANONYMOUS,CLAIMTOBE condor_status",
        f"{stranger}=REQUIRED condor_ping -type collector ADVERTISE_STARTD",
        f"{stranger}=REQUIRED condor_ping -address '{schedd_address(pool)}' WRITE",
    ):
        result = pool.lone.run(attempt, check=False)
        assert result.returncode != 0, result.stdout
        assert "slot1@" not in result.stdout


def schedd_address(pool):
    return pool.manager.run("head -1 /var/spool/condor/.schedd_address").stdout.strip()


def test_an_execute_token_cannot_submit_pose_as_a_schedd_or_administer(pool):
    def may(target, level):
        return pool.lone.run(f"condor_ping {target} {level}", check=False).returncode == 0

    collector, schedd = "-type collector", f"-address '{schedd_address(pool)}'"
    assert may(collector, "ADVERTISE_STARTD")
    assert may(schedd, "READ")
    assert not may(schedd, "WRITE")
    levels = ("ADVERTISE_SCHEDD", "WRITE", "DAEMON", "NEGOTIATOR", "ADMINISTRATOR")
    assert not [level for level in levels if may(collector, level)]
    reconfig = pool.near.run(f"condor_reconfig -name {pool.names[pool.manager]}", check=False)
    assert reconfig.returncode != 0


def test_a_job_cannot_read_a_token(pool):
    script = f"cat {TOKEN} /home/*/.condor/tokens.d/* /etc/skel/.condor/tokens.d/*; echo end"
    assert Job.shell(pool.manager, script, on="lone").output() == "end"


@pytest.mark.long
def test_a_blocked_port_is_named_with_both_nodes(pool):
    pool.submit.attach_floating(open_ports=[22])
    try:
        found = causes(up(pool.lab, status=1))
    finally:
        pool.submit.attach_floating(open_ports=[22, 9618])
    assert found[pool.lone.address] == "TCP port 9618 is blocked from execute-3 to submit-1"


@pytest.mark.long
def test_revoking_cuts_one_node_off_and_rotating_voids_every_token(pool):
    [revoke, undo], [rotate] = (
        commands("docs/reference/security.md", w) for w in ("revoke", "rotate")
    )
    pool.lab.run(*revoke, check=True)
    assert pool.lone.run("condor_status", check=False).returncode != 0
    assert pool.lone.run("condor_status", user="debian", check=False).returncode != 0
    wait_until(lambda: listed(pool.manager) == {pool.names[pool.near], pool.names[pool.far]})
    assert causes(command(pool.lab, "doctor"))[pool.lone.address] == (
        "it is revoked, and stays out of the pool"
    )

    pool.far.run(f"mkdir -m 700 /root/old; cp -p {TOKEN} /root/old")
    with_old_token = "_CONDOR_SEC_TOKEN_SYSTEM_DIRECTORY=/root/old condor_status"
    pool.far.run(with_old_token)
    assert "The pool is ready." in pool.lab.run(*rotate, check=True).stdout
    assert pool.far.run(with_old_token, check=False).returncode != 0
    assert pool.lone.run("condor_status", check=False).returncode != 0
    pool.lab.run(*undo, check=True)
    assert jobs_run_everywhere(pool)


@pytest.mark.long
def test_a_submit_node_with_its_execute_nodes_needs_no_public_address(pool):
    for site in pool.lab.sites.values():
        site.set(hairpin=False)
    pool.submit.attach_floating(open_ports=[22])
    pool.lab.write_experiment({pool.manager: [MANAGER], pool.submit: [SUBMIT], pool.far: [EXECUTE]})
    up(pool.lab)
    assert "CCBID" in pool.manager.run("condor_status -schedd -af MyAddress").stdout
    assert Job.shell(pool.submit, "echo ran").output() == "ran"
