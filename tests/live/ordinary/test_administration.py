"""Root on the manager uses HTCondor's tools with the names that `condor_status` prints."""

import pytest

from tests.live.lab import USER, wait_until
from tests.live.pool import Job

NAMES = ["worker", "slot1@worker", "head"]


@pytest.mark.parametrize("name", NAMES)
def test_direct_status(pools, name):
    answer = pools.head.run(f"condor_status -direct {name} -af Machine").stdout
    assert set(answer.split()) == {name.rpartition("@")[2]}


def test_only_root_on_the_manager_gets_a_direct_answer(pools):
    address = pools.head.run("condor_status slot1@worker -af MyAddress").stdout.strip()
    assert pools.head.run(f"condor_status -direct '{address}'", user=USER, check=False).returncode
    address = pools.head.run("condor_status slot1@head -af MyAddress").stdout.strip()
    assert "Drained" not in pools.head.run("condor_status -af State").stdout
    assert pools.worker.run(f"condor_drain '{address}'", check=False).returncode


@pytest.mark.parametrize("name", ["worker", "-name worker", "slot1@worker"])
def test_reconfig(pools, name):
    def reconfigs():
        return int(
            pools.worker.run("grep -c 'Reconfiguring all' /var/log/condor/MasterLog || :").stdout
        )

    before = reconfigs()
    pools.head.run(f"condor_reconfig {name}")
    wait_until(lambda: reconfigs() == before + 1, 20)


@pytest.mark.parametrize("name", ["worker", "slot1@worker"])
def test_drain(pools, name):
    def state():
        return pools.head.run("condor_status -direct worker -limit 1 -af State").stdout.strip()

    pools.head.run(f"condor_drain {name}")
    wait_until(lambda: state() == "Drained", 20)
    pools.head.run(f"condor_drain -cancel {name}")
    wait_until(lambda: state() == "Unclaimed", 20)


@pytest.mark.long
def test_vacate_one_slot_and_then_the_machine(pools):
    first, second = (Job.running(pools.head, pools.worker) for _ in range(2))
    try:
        pools.head.run(f"condor_vacate {wait_until(lambda: first.get('RemoteHost'))}")
        wait_until(lambda: "evicted" in first.log(), 20)
        assert "evicted" not in second.log()
        pools.head.run("condor_vacate worker")
        wait_until(lambda: "evicted" in second.log(), 20)
    finally:
        pools.head.run("condor_rm -all")
