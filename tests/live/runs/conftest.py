"""One distributed pool for all the tests of runs. Each test leaves its queue empty.

It runs Debian 13's HTCondor, and with --long that of Debian unstable too.
"""

from types import SimpleNamespace

import pytest

from tests.live import newest_release
from tests.live.lab import Lab
from tests.live.pool import EXECUTE, MANAGER, SUBMIT, entries, up

# Two make-believe GPUs, for the example that asks for one.
WORKER = {"NUM_CPUS": 4, "GPU_DISCOVERY_EXTRA": "-extra -simulate:1,2"}


@pytest.fixture(
    scope="package", params=["stable", pytest.param("unstable", marks=pytest.mark.long)]
)
def pool(request, tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lab"))
    newest = request.param == "unstable" and newest_release.download(lab.image)
    with lab:
        head, worker = lab.add("head", "worker")
        for node in lab.nodes if newest else ():
            newest_release.offer(node, newest)

        def write(**options):
            labels = {head: [MANAGER, SUBMIT], worker: [EXECUTE]}
            return lab.write_experiment(labels, entries(execute={"config": WORKER}), **options)

        write()
        up(lab)
        assert head.run("condor_version").stdout.startswith("$CondorVersion: 23.") != bool(newest)
        yield SimpleNamespace(lab=lab, head=head, worker=worker, write=write)
