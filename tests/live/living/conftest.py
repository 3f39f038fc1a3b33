"""One pool for all the tests of this folder. Each finds it healthy, with an empty queue."""

import pytest

from tests.live.lab import Lab, wait_until
from tests.live.pool import EXECUTE, MANAGER, SUBMIT, entries, up


class Pool:
    def __init__(self, lab):
        self.lab = lab
        lab.install()
        self.manager, self.first, self.second = lab.add("manager", "first", "second")
        self.nodes = [self.manager, self.first, self.second]

    def write(self, first=None, labels=None, **keys):
        """`first` is the `config` of that node alone; `labels` replace some nodes' labels."""
        usual = {
            self.manager: [MANAGER, SUBMIT],
            self.first: [EXECUTE, "first"],
            self.second: [EXECUTE],
        }
        own = [{"kind": EXECUTE, "labels": ["first"], "config": first}] if first else []
        labels = {node: own for node, own in (usual | (labels or {})).items() if own}
        self.lab.write_experiment(labels, entries(**keys) + own)


@pytest.fixture(scope="package")
def shared_pool(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        yield Pool(lab)


@pytest.fixture
def pool(shared_pool):
    shared_pool.write()
    up(shared_pool.lab, "--force")
    yield shared_pool
    shared_pool.manager.run("condor_rm -all", check=False)
    wait_until(
        lambda: not shared_pool.manager.run("condor_q -all -af ClusterId", check=False).stdout
    )
    shared_pool.manager.run("truncate -cs0 /var/spool/condor/history")
