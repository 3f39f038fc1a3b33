"""One distributed pool for all the tests of runs. Each test leaves its queue empty.

It runs Debian 13's HTCondor, and with --long that of Debian unstable too.
"""

from types import SimpleNamespace

import pytest

from tests.live.lab import RELEASES, Lab
from tests.live.pool import EXECUTE, MANAGER, SUBMIT, entries, up

# Two make-believe GPUs, for the example that asks for one.
WORKER = {"NUM_CPUS": 4, "GPU_DISCOVERY_EXTRA": "-extra -simulate:1,2"}


@pytest.fixture(scope="package", params=RELEASES)
def pool(request, tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        lab.install(request.param)
        head, worker = lab.add("head", "worker")

        def write(**options):
            labels = {head: [MANAGER, SUBMIT], worker: [EXECUTE]}
            return lab.write_experiment(labels, entries(execute={"config": WORKER}), **options)

        write()
        up(lab)
        assert request.param in head.run("condor_version").stdout
        yield SimpleNamespace(lab=lab, head=head, worker=worker, write=write)
