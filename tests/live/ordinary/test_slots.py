"""Slots come back, and "ready" speaks of the slots that users' jobs get."""

import pytest

from tests.live.lab import USER, wait_until
from tests.live.pool import Job, causes, command, up

ON_WORKER = 'requirements = Machine == "worker"'
PREEMPTING = """condor_status -constraint 'State == "Preempting"' -af Name"""


def jobs_in_slots(pools):
    return set(
        pools.head.run("condor_status -constraint 'JobId =!= undefined' -af JobId").stdout.split()
    )


def proofs(report):
    return {node["name"]: node["proof"] for node in report["nodes"]}


def states(pools, status):
    nodes = command(pools.lab, "status", status=status)["nodes"]
    return {node["name"]: node["state"] for node in nodes}


@pytest.fixture(autouse=True)
def _empty_queue(pools):
    yield
    pools.head.run("condor_rm -all || :; condor_drain -cancel head", check=False)
    pools.write()


def test_the_proof_ran_in_job_slots_with_no_transfer_lines(pools):
    assert proofs(pools.first_report) == {
        "solo-1": "submitted and ran a job",
        "head-1": "submitted and ran a job",
        "worker-1": "ran a job",
    }
    asked = "condor_history condor-probe -af ShouldTransferFiles LastRemoteHost"
    assert set(pools.head.run(asked).stdout.splitlines()) == {
        "IF_NEEDED slot1_1@head",
        "IF_NEEDED slot1_1@worker",
    }


@pytest.mark.long
def test_a_job_that_leaves_no_output_frees_its_slot_and_harms_no_other(pools):
    bystander = Job.running(pools.head, pools.worker)
    crashed = [
        Job(
            pools.head,
            f"executable = /bin/false\ntransfer_output_files = r.txt\n{ON_WORKER}\n{more}",
        )
        for more in ("", "when_to_transfer_output = ON_EXIT_OR_EVICT", "job_max_vacate_time = 500")
    ]
    wait_until(lambda: {job.get("JobStatus") for job in crashed} == {"5"})
    wait_until(lambda: jobs_in_slots(pools) == {bystander.id}, 30)
    assert bystander.get("JobLeaseDuration") == "2400"
    assert bystander.finishes_undisturbed()


@pytest.mark.long
def test_a_job_that_ends_during_a_partition_keeps_its_output(pools):
    job = Job.running(pools.head, pools.worker)
    pools.worker.partition()
    try:
        job.let_finish()
        pools.worker.run("sleep 25; pgrep condor_starter")  # longer than a stuck slot is given
    finally:
        pools.worker.heal()
    assert job.finishes_undisturbed()


@pytest.mark.long
def test_a_removed_job_keeps_its_time_to_clean_up(pools):
    script = 'trap ""sleep 6; exit"" TERM; touch begun; sleep 99 & wait'
    job = Job.shell(pools.head, script, on="worker")
    wait_until(
        lambda: pools.worker.run("find /var/lib/condor/execute -name begun", check=False).stdout
    )
    pid = pools.worker.run("pgrep -f 'touch begun; sleep 9[9]'").stdout.split()[0]
    pools.head.run(f"condor_rm {job.id}", user=USER)
    pools.worker.run(f"sleep 5; kill -0 {pid}")


@pytest.mark.long
def test_a_stuck_slot_is_shown_explained_and_freed(pools):
    bystander, job = (Job.running(pools.head, pools.worker) for _ in range(2))
    slot = wait_until(lambda: job.get("RemoteHost")).partition("@")[0]
    starter = pools.worker.run(f"pgrep -f '^condor_starter .* -a {slot} '").stdout.split()[0]
    pools.worker.run(f"kill -STOP {starter}")
    pools.head.run(f"condor_rm {job.id}")
    asked = f"grep -c '({job.id}).*Requesting graceful removal' /var/log/condor/ShadowLog"
    wait_until(lambda: not pools.head.run(asked, check=False).returncode)
    pools.head.run(f"condor_rm -forcex {job.id}", check=False)
    wait_until(lambda: f"{slot}@worker" in pools.head.run(PREEMPTING).stdout)
    wait_until(lambda: pools.lab.cli("status").returncode, 90)

    assert states(pools, 1) == {"solo-1": "ready", "head-1": "ready", "worker-1": "stuck"}
    [finding] = command(pools.lab, "doctor", status=1)["findings"]
    assert finding["cause"].startswith("1 slot(s) are stuck")
    assert f"{slot}@worker" in finding["evidence"]
    assert "freeing a stuck slot" in up(pools.lab)["stderr"]
    assert jobs_in_slots(pools) == {bystander.id}
    assert bystander.finishes_undisturbed()


@pytest.mark.long
def test_the_proof_neither_waits_for_a_full_node_nor_evicts_its_job(pools):
    job = Job.running(pools.head, pools.worker, "request_cpus = 4")
    pools.write(worker={"RANK": 'TARGET.Owner == "condor-probe"'})
    report = up(pools.lab)
    assert proofs(report)["worker-1"] == "ran a job in its probe slot"
    warnings = [line for line in report["stderr"].splitlines() if "warning" in line]
    assert [line for line in warnings if "allow_vulnerable" not in line] == []
    assert job.finishes_undisturbed()


@pytest.mark.long
def test_a_closed_node_is_named_and_a_closed_pool_is_not_ready(pools):
    pools.write(worker={"START": "false"}, head={"START": 'TARGET.Owner == "alice"'})
    report = up(pools.lab)
    assert proofs(report)["worker-1"] == "connection checked; takes no jobs"
    assert proofs(report)["head-1"] == "submitted and ran a job in its probe slot"
    assert f"worker-1 ({pools.worker.address}): it takes no jobs: START is" in report["stderr"]
    assert "its job slots refuse a job that asks for nothing special" in report["stderr"]
    assert states(pools, 0)["worker-1"] == "closed"

    pools.head.run("condor_drain head")
    wait_until(lambda: "Drained" in pools.head.run("condor_status head -af State").stdout)
    expected = {
        pools.head.address: "it takes no jobs: it is drained",
        pools.worker.address: "it takes no jobs: START is false",
    }
    report = up(pools.lab, status=1)
    assert causes(report) == expected
    doctor = command(pools.lab, "doctor", status=1)["findings"]
    assert {f["address"]: f["cause"] for f in doctor if f["broken"]} == expected

    pools.head.run(report["findings"][0]["fix"].split("`")[1])
    pools.write()
    assert proofs(up(pools.lab))["worker-1"] == "ran a job"


@pytest.mark.long
@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"NUM_SLOTS": 0}, "it has no slot for them"),
        ({"SLOT_TYPE_1": "cpus=1, memory=0", "NUM_SLOTS_TYPE_1": 1}, "its slots have no memory"),
        ({"START": "KeyboardIdle > 1e12"}, "START is false at present"),
    ],
)
def test_other_closed_nodes(pools, config, cause):
    pools.write(worker=config)
    report = up(pools.lab)
    assert proofs(report)["worker-1"] == "connection checked; takes no jobs"
    assert f"it takes no jobs: {cause}" in report["stderr"]
    pools.write()
    up(pools.lab)
