"""A site that is reached through one of its workers, as Chameleon's is, and that has scripts."""

import pytest
import yaml

from tests.live.autoscale.scaled import Scaled
from tests.live.lab import USER
from tests.live.pool import EXECUTE, MANAGER, Job, changed, command, up

pytestmark = pytest.mark.long

NOTE = 'echo "{} $(id -un) $PWD {{{{ 1 + 1 }}}} é" | sudo tee -a /var/log/scripts'


def with_scripts(lab, *scripts):
    file = lab.folder / "experiment.yml"
    document = yaml.safe_load(file.read_text())
    shell = [{"labels": labels, "script": text} for labels, text in scripts]
    file.write_text(yaml.safe_dump(document | {"software": {"shell": shell}}))


def notes(node):
    lines = node.run("cat /var/log/scripts", check=False).stdout.splitlines()
    return [line.removesuffix(" /tmp {{ 1 + 1 }} é") for line in lines]


def test_the_gateway_never_sleeps_and_a_woken_node_runs_new_scripts_first(lab):
    lab.install()
    lab.site("far", direct=False)
    head, gateway, worker = lab.add("head", "gateway", "worker", site="far")
    gateway.attach_floating()
    gateway.public_address = None  # the file does not tell whose address that is
    worker.run("useradd -m kiso; echo 'kiso ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/kiso")
    scaled = Scaled(lab, head, [gateway, worker])
    first = [EXECUTE], NOTE.format("first") + "\nsleep 600 &"
    with_scripts(lab, first, first)
    assert "execute-1 never sleeps" in up(lab)["stderr"]
    assert [notes(node) for node in lab.nodes] == [[], [f"first {USER}"], ["first kiso"]]

    with_scripts(lab, first, ([MANAGER], "echo no such package >&2; exit 3"))
    [finding] = up(lab, status=1)["findings"]
    assert finding["cause"].endswith("failed with exit status 3")
    assert (finding["address"], finding["evidence"]) == (head.address, "no such package")
    with_scripts(lab, first)
    assert changed(up(lab)) == {}

    controller = scaled.controller()
    controller.says("asleep", "execute-2")
    with_scripts(lab, first, ([EXECUTE], NOTE.format("second")))
    assert changed(up(lab)).keys() == {gateway.address}
    job = Job.shell(head, "tail -n1 /var/log/scripts", on="worker")
    assert job.output().startswith("second kiso")
    assert notes(worker) == ["first kiso", "second kiso"]
    controller.end()
    assert "execute-1" not in controller.nodes("sleep")

    command(lab, "down", "--force")
    assert scaled.running() == {"execute-1"}
    gateway.run("test ! -e /var/lib/kiso-htcondor")
