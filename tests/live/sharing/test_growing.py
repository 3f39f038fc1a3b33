"""A lone pool gets a name, company and links, while its job runs."""

from types import SimpleNamespace

import pytest
import yaml

from tests.live.lab import wait_until
from tests.live.pool import EXECUTE, MANAGER, SUBMIT, Job, causes, command, daemon_ids, up, value
from tests.live.sharing.pools import allowed

pytestmark = pytest.mark.long

KEY = "sha256sum /etc/condor/passwords.d/kiso-htcondor"
ONE_CORE = {"config": {"NUM_CPUS": 1}}


def pool_of(name, head, worker, **keys):
    named = {"pool": name} if name else {}
    return [
        {**named, "kind": MANAGER, "labels": [head], **keys},
        {**named, "kind": SUBMIT, "labels": [head]},
        {**named, "kind": EXECUTE, "labels": [worker], **ONE_CORE},
    ]


@pytest.fixture(scope="module")
def pools(module_lab):
    lab = module_lab
    lab.install()
    head, worker, second, third = lab.add("head", "worker", "second", "third")

    def write(nodes, *entries, **more):
        labels = {node: [node.hostname] for node in nodes}
        lab.write_experiment(labels, [entry for each in entries for entry in each], **more)

    write([head, worker], pool_of(None, "head", "worker"))
    up(lab)
    key, running = head.run(KEY).stdout, Job.running(head, worker)
    waiting = Job.shell(head, "echo waited", more="hold = true")
    others = pool_of("b", "second", "second"), pool_of("c", "third", "third")
    return SimpleNamespace(**locals())


def test_naming_the_pool_keeps_its_key_and_daemons(pools):
    before = [daemon_ids(node) for node in (pools.head, pools.worker)]
    pools.write([pools.head, pools.worker], pool_of("a", "head", "worker"))
    assert [pool["name"] for pool in up(pools.lab)["pools"]] == ["a"]
    assert [daemon_ids(node) for node in (pools.head, pools.worker)] == before
    assert (pools.head.run(KEY).stdout, value(pools.head, "UID_DOMAIN")) == (
        pools.key,
        "kiso-htcondor",
    )


def test_a_pool_that_fails_does_not_stop_the_others(pools):
    pools.write(pools.lab.nodes, pool_of("a", "head", "worker"), *pools.others)
    pools.third.partition()
    report = up(pools.lab, status=1)
    pools.third.heal()
    assert list(causes(report)) == [pools.third.address]
    assert "the pool b is ready" in report["stderr"]
    assert Job.shell(pools.second, "hostname").output() == "second"
    assert allowed(pools.worker, pools.second.address, "READ") == set()


def test_jobs_overflow_in_order_and_one_way_and_the_old_jobs_stay_their_owners(pools):
    head = pools.head
    pools.write(pools.lab.nodes, pool_of("a", "head", "worker", flock_to=["c", "b"]), *pools.others)
    report = up(pools.lab)
    assert [link["proof"] for link in report["links"]] == [
        "ran a job on third",
        "ran a job on second",
    ]
    assert head.run(KEY).stdout == pools.key
    for node in (pools.second, pools.third):
        wait_until(lambda node=node: "Claimed" not in node.run("condor_status -af State").stdout)
    first = Job.shell(head, "sleep 600")
    assert wait_until(lambda: first.get("RemoteHost").partition("@")[2]) == "third"
    assert Job.shell(head, "hostname").output() == "second"
    assert allowed(pools.second, head.address, "READ") == set()

    head.run(f"condor_rm {first.id}; condor_release {pools.waiting.id}", user=pools.waiting.user)
    assert pools.running.finishes_undisturbed()
    assert pools.waiting.output() == "waited"


def test_a_pool_of_another_file_flocks_here_by_invitation(pools):
    lab = pools.lab
    wait_until(lambda: not pools.head.run("condor_q -allusers -af ClusterId").stdout)
    command(lab, "down", "--pool", "c")
    pools.write(lab.nodes[:3], pool_of("a", "head", "worker", flock_to=["b"]), pools.others[0])
    up(lab)
    invited = command(
        lab, "invite", "friend", "--pool", "a", "--for", "flock", "--output", "a.token"
    )
    [printed] = yaml.safe_load(invited["lines"])["deployment"]["htcondor"]
    entries = pool_of(None, "third", "third", flock_to=printed["flock_to"])
    pools.write([pools.third], entries, name="friend.yml")
    assert [link["proof"] for link in up(lab, "friend.yml")["links"]] == ["ran a job on worker"]
    [guest] = command(lab, "status")["guests"]
    assert (guest["pool"], guest["state"], guest["machines"]) == ("a", "present", ["third"])

    command(lab, "revoke", "friend")
    report = command(lab, "doctor", "friend.yml", status=1)
    assert "has been revoked" in causes(report)[pools.third.address]
