"""One file with `ssh` sites beside Vagrant's or Kiso's."""

from dataclasses import replace

import pytest

from kiso_htcondor.base.progress import Progress
from kiso_htcondor.commands.down import down
from kiso_htcondor.inventory.identities import as_remembered
from kiso_htcondor.load import choose
from kiso_htcondor.sites.kiso import KisoSite
from kiso_htcondor.sites.sites import Sites
from kiso_htcondor.sites.vagrant import VagrantMachines
from tests.unit.load import files as texts
from tests.unit.sites.files import group, loaded, machines, site
from tests.unit.sites.test_identity import Vagrant


def server():
    return site("ssh", group("manager", "execute", address="203.0.113.1"))


def test_only_the_vagrant_machines_are_disposable(tmp_path):
    experiment = loaded(tmp_path, [server(), site("vagrant", group("execute"))])
    sites, kisos = Sites(experiment), replace(experiment.nodes[1], id="kiso/vagrant/vagrant/enos-0")
    assert list(map(sites.is_disposable, (*experiment.nodes, kisos))) == [False, True, False]


@pytest.mark.parametrize("command", ["up", "down"])
@pytest.mark.parametrize("moved", [False, True])
def test_a_vagrant_site_that_has_left_is_destroyed_but_for_what_an_ssh_site_lists(
    tmp_path, monkeypatch, command, moved
):
    vagrant, own = Vagrant(monkeypatch), server()
    vagrant.up(loaded(tmp_path, [own, site("vagrant", group("execute", number=2))]))
    if moved:
        machines(own).append(group("execute", address="192.168.56.245"))
    sites = Sites(loaded(tmp_path, [own]))

    if command == "up":
        sites.remove(sites.unwanted_by_id(), Progress())
    else:
        sites.destroy(Progress())

    assert [machine.name for machine in vagrant.destroyed] == ["execute-1", "execute-2"][moved:]


def test_an_ssh_machine_takes_no_name_that_vagrant_has_kept(tmp_path, monkeypatch):
    workers = [group("execute", label) for label in "ab"]
    Vagrant(monkeypatch).up(loaded(tmp_path, [site("vagrant", *workers), server()]))
    added = site("ssh", *machines(server()), group("execute", address="10.0.0.2"))
    experiment = loaded(tmp_path, [site("vagrant", workers[1]), added])
    sites = Sites(experiment)
    assert [node.name for node in sites.find()] == ["execute-2", "manager-1", "execute-2"]

    nodes = as_remembered(experiment, sites.find(), sites).nodes

    assert [node.name for node in nodes] == ["execute-2", "manager-1", "execute-1"]


def two_pools(north, south):
    entries = [
        f"    - {{kind: {kind}, labels: [{pool}], pool: {pool}}}\n"
        for pool in ("north", "south")
        for kind in ("central-manager", "submit", "execute")
    ]
    return texts.loaded(f"sites:\n{north}{south}deployment:\n  htcondor:\n{''.join(entries)}")


def test_vagrant_makes_only_the_chosen_pools_machines(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    started = []
    monkeypatch.setattr(VagrantMachines, "_start", lambda _, nodes, __: started.extend(nodes))
    experiment = two_pools(texts.site("vagrant", "{labels: [north]}, {labels: [south]}"), "")

    Sites(choose(experiment, "south")).create(Progress())

    assert [node.name for node in started] == ["south-1"]


@pytest.mark.parametrize(("other", "asked"), [("chameleon-edge", ["north-1"]), ("chameleon", [])])
def test_one_pool_releases_addresses_only_on_a_testbed_of_its_own(
    tmp_path, monkeypatch, other, asked
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(KisoSite, "release_public", lambda _, nodes, __: [n.name for n in nodes])
    north = texts.site("chameleon", "{labels: [north]}")
    experiment = choose(two_pools(north, texts.site(other, "{labels: [south]}")), "north")

    assert down(experiment, Sites(experiment), Progress(), force=False).released == asked
