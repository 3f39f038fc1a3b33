"""A personal pool and a distributed one, with a user whose home nobody else may enter.

They run Debian 13's HTCondor, and with --long that of Debian unstable too.
"""

from types import SimpleNamespace

import pytest

from tests.live.lab import RELEASES, Lab
from tests.live.pool import EXECUTE, MANAGER, SUBMIT, up


@pytest.fixture(scope="package", params=RELEASES)
def pools(request, tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        lab.install(request.param)
        solo, head, worker = lab.add("solo", "head", "worker")
        for node in (solo, head):
            node.run("useradd -m -s /bin/bash alice; chmod 700 /home/alice")

        def write(**config):
            entries = [
                {"kind": "personal", "labels": ["solo"], "config": {"NUM_CPUS": 4}},
                {"kind": MANAGER, "labels": ["head"]},
                {"kind": SUBMIT, "labels": ["head"]},
                *(
                    {"kind": EXECUTE, "labels": [n], "config": {"NUM_CPUS": 4, **config.get(n, {})}}
                    for n in ("head", "worker")
                ),
            ]
            lab.write_experiment({node: [node.hostname] for node in lab.nodes}, entries)

        write()
        report = up(lab)
        assert request.param in worker.run("condor_version").stdout
        yield SimpleNamespace(
            lab=lab, solo=solo, head=head, worker=worker, write=write, first_report=report
        )
