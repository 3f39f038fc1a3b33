"""A personal pool and a distributed one, with a user whose home nobody else may enter.

They run Debian 13's HTCondor, and with --long that of Debian unstable too.
"""

from types import SimpleNamespace

import pytest

from tests.live import newest_release
from tests.live.lab import Lab
from tests.live.pool import EXECUTE, MANAGER, SUBMIT, up


@pytest.fixture(
    scope="package", params=["stable", pytest.param("unstable", marks=pytest.mark.long)]
)
def pools(request, tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lab"))
    newest = request.param == "unstable" and newest_release.download(lab.image)
    with lab:
        solo, head, worker = lab.add("solo", "head", "worker")
        for node in lab.nodes if newest else ():
            newest_release.offer(node, newest)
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
        assert worker.run("condor_version").stdout.startswith("$CondorVersion: 23.") != bool(newest)
        yield SimpleNamespace(
            lab=lab, solo=solo, head=head, worker=worker, write=write, first_report=report
        )
