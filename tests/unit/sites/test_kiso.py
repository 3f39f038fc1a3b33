import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from kiso_htcondor.base.errors import InputError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.load import load
from kiso_htcondor.model.login import SshLogin
from kiso_htcondor.sites.kiso_record import has_machines, remember
from kiso_htcondor.sites.sites import Sites

FILE = """
sites:
  - {site}
    resources:
      machines:
        - {{labels: [node], number: {number}}}
deployment:
  htcondor: [{{kind: personal, labels: [node]}}]
"""


@pytest.fixture(autouse=True)
def _in_the_experiments_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def experiment(kind, number=1, header=""):
    site = f"kind: {kind}" if kind == "vagrant" else f"kind: {kind}\n    rc_file: rc"
    Path("experiment.yml").write_text(header + FILE.format(site=site, number=number))
    return load(Path("experiment.yml"))


def kiso_up(kind):
    declared = experiment(kind)
    [node] = declared.nodes
    given = replace(
        node,
        name="enos-0",
        id=f"kiso/{kind}/{kind}/enos-0",
        address="10.0.0.1",
        login=SshLogin("127.0.0.1", port=2222),
        settings={"alias": "enos-0"},
    )
    Path("env").write_bytes(pickle.dumps({"labels": {}, "providers": []}))
    Path(".vagrant/machines/enos-0/libvirt").mkdir(parents=True)
    Path(".vagrant/machines/enos-0/libvirt/id").touch()
    remember(declared, {node.id: given}, Path("env").absolute())
    return given


def test_before_kiso_up_nodes_have_no_login_and_cannot_be_created():
    machines = Sites(experiment("fabric"))
    assert not has_machines(experiment("fabric").path)
    assert [(node.name, node.login) for node in machines.find()] == [("node-1", None)]
    with pytest.raises(InputError, match=r"(?s)experiment.yml:7: .*Run `kiso up` first"):
        machines.create(Progress())


def test_nodes_join_what_kiso_gave_to_the_file_as_it_is_now():
    given = kiso_up("fabric")
    machines = Sites(experiment("fabric", header="# moved down\n"))
    machines.remove([given.id], Progress())
    machines.destroy(Progress())
    [node] = machines.create(Progress())
    assert replace(node, place=given.place, settings=given.settings) == given
    assert node.place.line == given.place.line + 1
    assert (node.settings["alias"], node.settings["number"]) == ("enos-0", 1)
    assert machines.find() == [node]


def test_changed_machines_stop_create_and_make_find_warn(capsys):
    kiso_up("fabric")
    machines = Sites(experiment("fabric", number=3))
    change = "changed since `kiso up` ([node] on fabric: 1 then, 3 now)"
    assert [node.name for node in machines.find()] == ["enos-0"]
    assert change in capsys.readouterr().err
    with pytest.raises(InputError) as raised:
        machines.create(Progress())
    assert change in str(raised.value)


def test_vagrant_machines_are_forgotten_with_their_folder(monkeypatch, tmp_path):
    kiso_up("vagrant")
    declared = experiment("vagrant")
    monkeypatch.chdir("/")
    assert has_machines(declared.path)
    shutil.rmtree(tmp_path / ".vagrant")
    assert not has_machines(declared.path)


def test_other_machines_are_forgotten_only_once_kiso_has_dropped_its_providers():
    kiso_up("chameleon")
    assert has_machines(experiment("chameleon").path)
    Path("env").unlink()
    assert has_machines(experiment("chameleon").path)
    Path("env").write_bytes(pickle.dumps({"labels": {}}))
    assert not has_machines(experiment("chameleon").path)


@pytest.mark.parametrize("kind", ["vagrant", "chameleon"])
def test_machines_that_kiso_has_destroyed_are_known_to_be_gone(kind):
    given = kiso_up(kind)
    ids = (given.id, "kiso/vagrant/vagrant/enos-1", "ssh/10.0.0.1")
    assert list(map(Sites(experiment(kind)).went_with_kiso, ids)) == [False, True, False]
    shutil.rmtree(".vagrant")
    Path("env").write_bytes(pickle.dumps({"labels": {}}))
    assert list(map(Sites(experiment(kind)).went_with_kiso, ids)) == [True, True, False]
