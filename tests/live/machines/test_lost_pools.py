"""A pool and a personal node are taken out of the file, and one pool of several is taken down."""

import json

import pytest
import yaml

from tests.live.lab import USER
from tests.live.machines.test_mixed_sites import is_clean, own_machines_example
from tests.live.rehearsals import MANAGER, WORKER, site
from tests.live.vagrant_lab import machines

pytestmark = pytest.mark.long

KINDS = ("central-manager", "submit", "execute")


def test_what_has_left_the_file_is_cleaned_once_its_queue_is_empty(lab):
    stays, alone, head, worker = lab.add("stays", "alone", "head", "worker")
    personal = [{"kind": "personal", "labels": ["personal"], "source": "distro"}]
    south = [{"kind": kind, "labels": [kind], "pool": "south"} for kind in KINDS]
    south[0]["source"] = "distro"
    labels = {stays: ["personal"], alone: ["personal"], head: KINDS[:2], worker: KINDS[2:]}
    lab.write_experiment(labels, personal + south)
    lab.cli("up", check=True)
    head.run("condor_submit executable=/bin/true hold=true -queue 1 </dev/null", user=USER)
    lab.write_experiment({stays: ["personal"]}, personal)

    planned = lab.cli("plan", "--live", check=True).stdout
    refused = lab.cli("up")

    assert "alone: drain, stop and clean" in planned
    assert "head: stays: it has left the file, but its queue still holds 1 job(s)" in planned
    assert refused.returncode == 1
    assert "its queue still holds 1 job(s)" in refused.stderr
    assert is_clean(alone)
    assert "slot1@worker" in head.run("condor_status", user=USER).stdout

    head.run(
        "condor_rm -all; while condor_q -af ClusterId | grep -q .; do sleep 1; done", user=USER
    )
    removed = json.loads(lab.cli("up", "--json", check=True).stdout)["removed"]
    assert sorted(removed) == ["head", "worker"]
    assert is_clean(head)
    assert is_clean(worker)
    assert not is_clean(stays)


def test_a_rehearsal_of_mixed_sites_comes_and_goes_pool_by_pool(rehearse):
    pool, document = rehearse(site("lab", MANAGER, WORKER)), own_machines_example()
    machines(document).append({"labels": ["alone"]})
    document["deployment"]["htcondor"].append({"kind": "personal", "labels": ["alone"]})
    pool.path.write_text(yaml.safe_dump(document))

    pool.cli("up", "--pool", document["name"])
    assert len(pool.containers()) == 2
    mixed = pool.containers().keys()
    pool.cli("up", "--pool", "alone-1")
    assert "3 of 3 nodes are ready" in pool.cli("status").stdout

    down = json.loads(pool.cli("down", "--pool", document["name"], "--json").stdout)
    assert sorted(down["destroyed"]) == ["server-1", "worker-1"]
    assert len(pool.containers()) == 1
    assert mixed.isdisjoint(pool.containers())
    pool.cli("status", "--pool", "alone-1")
    pool.cli("down", "--pool", "alone-1")
    pool.assert_gone()
