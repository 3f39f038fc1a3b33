"""A machine keeps its id and name while others come and go. Commit 884041c wrote format_1/."""

import json
import random
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from kiso_htcondor.base.errors import InputError, StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.base.state import format_record, parse_record, read_record, state_folder
from kiso_htcondor.inventory.identities import (
    as_recorded,
    as_remembered,
    forget_names,
    remember_nodes,
)
from kiso_htcondor.model.login import SshLogin
from kiso_htcondor.model.records import MemberRecord, NodeRecord, PoolRecord
from kiso_htcondor.sites.kiso_record import remember
from kiso_htcondor.sites.local.layout import Layout as Seating
from kiso_htcondor.sites.sites import Sites
from kiso_htcondor.sites.vagrant import VagrantMachines
from kiso_htcondor.sites.vagrant.layout import Layout
from kiso_htcondor.sites.vagrant.program import Program
from tests.unit.sites.files import (
    group,
    loaded,
    machines,
    mixed_sites,
    site,
    ssh_sites,
    vagrant_sites,
)

OLD = Path(__file__).with_name("format_1")


def install(name, experiment, folder=""):
    target = state_folder(experiment.path) / folder
    target.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(OLD / name, target))


def pool_record(experiment):
    [pool] = experiment.pools
    members = {
        n.id: MemberRecord(n.name, n.site, n.testbed, n.address, [], n.name, "token", n.login)
        for n in experiment.nodes
    }
    return parse_record(PoolRecord, format_record(PoolRecord(members, [], {}, pool.name)), "pool")


class Vagrant:
    """Each of these three does the part of `up` that settles who is who, and returns the nodes."""

    def __init__(self, monkeypatch):
        self.destroyed = []
        monkeypatch.setattr(Layout, "instance", lambda _, machine: machine.name)
        monkeypatch.setattr(Program, "__init__", lambda *_: None)
        monkeypatch.setattr(Program, "destroy", lambda _, gone: self.destroyed.extend(gone))

    def up(self, experiment):
        Layout(experiment).follow_file()
        machines = VagrantMachines(experiment)
        machines.remove(machines.unwanted(), Progress())
        return Sites(experiment).find()


class Rehearsal:
    def __init__(self, layout=None):
        self.layout = layout or Seating({}, {})

    def up(self, experiment):
        nodes = self.layout.recognise(experiment.nodes)
        self.layout.describe(nodes)
        addresses = [self.layout.place(node).address for node in nodes]
        for node_id in self.layout.seats.keys() - {node.id for node in nodes}:
            self.layout.forget(node_id)
        self.layout = parse_record(Seating, format_record(self.layout), "layout")
        return [replace(node, address=at) for node, at in zip(nodes, addresses, strict=True)]


class OwnMachines:
    def __init__(self, record=None, wiped=False):
        self.record, self.wiped = record, wiped

    def up(self, experiment):
        sites = Sites(experiment)
        if self.wiped:
            forget_names(experiment, sites)
        experiment = as_remembered(experiment, sites.find(), sites)
        records = {experiment.pools[0].head.name: self.record} if self.record else {}
        self.experiment = as_recorded(experiment, records, sites)
        remember_nodes(self.experiment, sites)
        self.record = pool_record(self.experiment)
        return self.experiment.nodes


@pytest.mark.parametrize("old", [False, True])
def test_more_fabric_nodes_do_not_rename_the_chameleon_node(tmp_path, old):
    sites = mixed_sites()
    rehearsal = Rehearsal(read_record(Seating, OLD / "layout.json") if old else None)
    if not old:
        rehearsal.up(loaded(tmp_path, sites))
    machines(sites[0])[1]["number"] = 3

    nodes = rehearsal.up(loaded(tmp_path, sites))

    assert [(node.name, node.site, node.address) for node in nodes] == [
        ("manager-1", "fabric", "10.213.1.11"),
        ("execute-1", "fabric", "10.213.1.12"),
        ("execute-2", "fabric", "10.213.1.13"),
        ("execute-4", "fabric", "10.213.1.15"),
        ("execute-3", "chameleon", "10.213.2.14"),
    ]
    assert loaded(tmp_path, sites).nodes[-1].name == "execute-4", "as in a fresh pool"


@pytest.mark.parametrize("old", [False, True])
def test_the_vagrant_machine_that_left_the_middle_is_the_one_destroyed(tmp_path, monkeypatch, old):
    vagrant, sites = Vagrant(monkeypatch), vagrant_sites()
    if old:
        install("machines.json", loaded(tmp_path, sites), "vagrant")
    else:
        vagrant.up(loaded(tmp_path, sites))
    del machines(sites[0])[2]

    assert list(Sites(loaded(tmp_path, sites)).unwanted_by_id().values()) == ["execute-2"]
    nodes = vagrant.up(loaded(tmp_path, sites))

    assert [(machine.name, machine.cpus) for machine in vagrant.destroyed] == [("execute-2", 3)]
    assert [node.name for node in nodes] == ["manager-1", "execute-1", "execute-3"]


def test_an_edited_machine_is_still_itself_when_its_neighbour_goes(tmp_path, monkeypatch):
    vagrant = Vagrant(monkeypatch)
    workers = [group("execute", label) for label in "abc"]
    vagrant.up(loaded(tmp_path, [site("vagrant", group("manager"), *workers)]))
    workers[2]["flavour"] = "big"

    nodes = vagrant.up(loaded(tmp_path, [site("vagrant", group("manager"), *workers[::2])]))

    assert [node.name for node in nodes] == ["manager-1", "execute-1", "execute-3"]


@pytest.mark.parametrize(("left", "destroyed"), [("ac", [2]), ("b", [1, 3])])
def test_an_old_record_that_cannot_tell_which_machine_left_destroys_none(
    tmp_path, monkeypatch, left, destroyed
):
    vagrant = Vagrant(monkeypatch)
    sites = [site("vagrant", group("manager"), *(group("execute", label) for label in "abc"))]
    file = install("machines.json", loaded(tmp_path, sites), "vagrant")
    record = json.loads(file.read_text())
    for machine in record["machines"]:
        machine.update(cpus=1, memory=512)
    file.write_text(json.dumps(record))
    fewer = [site("vagrant", group("manager"), *(group("execute", label) for label in left))]

    for command in (vagrant.up, lambda experiment: Sites(experiment).unwanted_by_id()):
        with pytest.raises(InputError, match="did not record which is which"):
            command(loaded(tmp_path, fewer))
    vagrant.up(loaded(tmp_path, sites))
    vagrant.up(loaded(tmp_path, fewer))

    assert [machine.name for machine in vagrant.destroyed] == [f"execute-{n}" for n in destroyed]


def old_record(file):
    """Less an empty key, which only the logins of a rehearsal filled. Those are made anew."""
    return json.loads((OLD / file).read_text().replace('"network_namespace": null,', ""))


def test_old_vagrant_machines_open_whole(tmp_path, monkeypatch):
    vagrant, experiment = Vagrant(monkeypatch), loaded(tmp_path, vagrant_sites())
    file = install("machines.json", experiment, "vagrant")

    assert Layout(experiment).follow_file() == []
    nodes = vagrant.up(experiment)

    assert [(node.id, node.login.port) for node in nodes] == [
        (node.id, 2200 + number) for number, node in enumerate(experiment.nodes)
    ]
    then, now = old_record(file.name)["machines"], json.loads(file.read_text())["machines"]
    for before, after in zip(then, now, strict=True):
        assert before.pop("login").items() <= after["login"].items()
        assert before.items() <= after.items()


def test_an_old_rehearsal_of_unnamed_ssh_sites_opens_whole(tmp_path):
    layout = read_record(Seating, OLD / "layout_ssh.json")
    experiment = loaded(tmp_path, ssh_sites())
    rehearsal = Rehearsal(read_record(Seating, OLD / "layout_ssh.json"))

    assert [n.name for n in rehearsal.up(experiment)] == [n.name for n in experiment.nodes]
    assert (rehearsal.layout.seats, rehearsal.layout.zones) == (layout.seats, layout.zones)


@pytest.mark.parametrize("order", [1, -1])
def test_an_old_manager_names_the_nodes_for_a_wiped_laptop(tmp_path, order):
    """A token is a function of the node's id, so the same id is the same token."""
    sites = ssh_sites()
    then = {n.id: (n.name, n.zone, n.login) for n in loaded(tmp_path, sites).nodes}
    record = read_record(PoolRecord, OLD / "pool.json")
    assert then.keys() == record.members.keys()
    machines(sites[0])[1] = group("execute", address="10.0.0.9")

    nodes = OwnMachines(record).up(loaded(tmp_path, sites[::order]))

    now = {n.id: (n.name, n.zone, n.login) for n in nodes}
    assert now.pop("ssh/10.0.0.9")[0] == "execute-5"
    assert now.keys() == then.keys() - {"ssh/10.0.0.2"}
    for node_id in ("ssh/10.0.0.1", "ssh/10.0.0.3", "ssh-2/10.0.0.3"):
        assert now[node_id] == then[node_id]
    assert now["ssh-2/10.0.0.2"][:2] == then["ssh-2/10.0.0.2"][:2]


@pytest.mark.parametrize(
    ("shape", "file", "added"),
    [
        (NodeRecord, "node.json", {"links": [], "domain": "kiso-htcondor"}),
        (
            PoolRecord,
            "pool.json",
            {"name": None, "docker_for_jobs": False}
            | {"domain": "kiso-htcondor", "visitors": {}, "guests": {}, "barred": {}},
        ),
    ],
)
def test_a_nodes_old_records_lose_nothing_and_need_every_key(shape, file, added):
    old = old_record(file)

    again = json.loads(format_record(read_record(shape, OLD / file)))
    assert not any(each.pop("open_build") for each in again.get("packages", {}).values())
    assert again == old | added
    for lost in old:
        with pytest.raises(StepError, match="damaged"):
            parse_record(shape, json.dumps({k: v for k, v in old.items() if k != lost}), file)


def test_the_laptop_knows_the_names_when_the_manager_is_dead(tmp_path):
    sites = ssh_sites()
    before = {node.id: node.name for node in OwnMachines().up(loaded(tmp_path, sites))}
    experiment = loaded(tmp_path, sites[::-1])

    remembered = as_remembered(experiment, experiment.nodes, Sites(experiment))

    assert {node.id: node.name for node in remembered.nodes} == before


def test_a_pool_keeps_the_name_that_it_was_given(tmp_path):
    own = OwnMachines()
    own.up(loaded(tmp_path, ssh_sites(), name="first"))
    own.up(loaded(tmp_path, ssh_sites(), name="second"))

    assert [pool.name for pool in own.experiment.pools] == ["first"]


@pytest.mark.parametrize("old", [False, True])
def test_kisos_machines_keep_their_own_sites_keys_when_the_sites_swap(tmp_path, old, capsys):
    sites = mixed_sites()
    experiment = loaded(tmp_path, sites)
    install("kiso.json", experiment)
    before = Sites(experiment).create(Progress())
    if not old:
        pairs = zip(before, experiment.nodes, strict=True)
        remember(experiment, {d.id: replace(n, settings={}) for n, d in pairs}, None)

    after = Sites(loaded(tmp_path, sites[::-1])).create(Progress())

    assert [(n.name, n.id, n.login) for n in after] == [(n.name, n.id, n.login) for n in before]
    assert after[-1].login == SshLogin("10.20.0.5", "cc", 22, use_ssh_config=False)
    assert [n.settings.get("lease_name") for n in after] == [None, None, None, "first"]
    assert capsys.readouterr().err == ""


def test_a_kiso_node_keeps_its_name_when_a_namesake_joins_at_another_site(tmp_path):
    experiment = loaded(tmp_path, mixed_sites())
    install("kiso.json", experiment)
    sites = Sites(experiment)
    *others, last = sites.find()
    record = pool_record(as_remembered(experiment, [*others, last], sites))
    namesakes = [replace(last, name="enos--0-uc"), replace(last, id="new", name="enos--0-tacc")]
    grown = as_remembered(experiment, [*others, *namesakes], sites)

    nodes = as_recorded(grown, {others[0].name: record}, sites).nodes

    assert [node.name for node in nodes[-2:]] == ["enos--0", "enos--0-tacc"]


@pytest.mark.parametrize("text", ['{"format": 1}', '{"format": 1, "nodes": 3, "machines": [{}]}'])
@pytest.mark.parametrize("file", ["kiso.json", "vagrant/machines.json", "names.json"])
def test_a_record_of_the_wrong_shape_is_damaged(tmp_path, file, text):
    experiment = loaded(tmp_path, vagrant_sites())
    (state_folder(experiment.path) / "vagrant").mkdir(parents=True)
    (state_folder(experiment.path) / file).write_text(text)
    sites = Sites(experiment)

    with pytest.raises(StepError, match=f"{file} is damaged"):
        as_remembered(experiment, sites.find(), sites)


def test_no_vagrant_machine_is_made_for_a_file_that_needs_kiso(tmp_path):
    experiment = loaded(tmp_path, [site("vagrant", group("other")), *mixed_sites()])

    with pytest.raises(InputError, match="machines on fabric are made by Kiso"):
        Sites(experiment).create(Progress())
    assert not state_folder(experiment.path).exists()


class Editor:
    """Edits a file at random. A second label tells each entry from the others."""

    def __init__(self, seed, kinds):
        self.random, self.kinds, self.made = random.Random(seed), kinds, 0
        self.sites = [self.site(kinds[0])]
        manager = self.machine(self.sites[0]) | {"labels": ["manager", "tag"]}
        if kinds[0] == "ssh":
            manager["public_address"] = "203.0.113.1"
        machines(self.sites[0]).append(manager)
        self.kept = list(machines(self.sites[0]))

    def site(self, kind):
        self.made += 1
        own = {"ssh": "gateway", "chameleon": "lease_name", "fabric": "name_prefix"}.get(kind)
        new = site(kind, **({own: f"own{self.made}"} if own else {}))
        machines(new).append(self.machine(new))
        return new

    def machine(self, at):
        self.made += 1
        new = group("execute", f"tag{self.made}")
        if at["kind"] == "ssh":
            free = {f"10.0.0.{n}" for n in range(1, 16)} - {m["address"] for m in machines(at)}
            new["address"] = self.random.choice(sorted(free))
        if at["kind"] == "chameleon-edge":
            new |= {"machine_name": "pi", "container": {"name": "a", "image": "b"}}
        return new

    def edit(self):
        at = self.random.choice(self.sites)
        own = machines(at)
        one = self.random.choice(own)
        change = self.random.choice(["add", "remove", "number", "shuffle", "add site", "drop site"])
        if change == "add":
            own.insert(self.random.randint(0, len(own)), self.machine(at))
        elif change == "remove" and one not in self.kept and len(own) > 1:
            own.remove(one)
        elif change == "number" and one not in self.kept and at["kind"] != "ssh":
            one["count" if at["kind"] == "chameleon-edge" else "number"] = self.random.randint(1, 3)
        elif change == "add site" and self.kinds != ["vagrant"]:
            self.sites.insert(0, self.site(self.random.choice(self.kinds)))
        elif change == "drop site" and self.kept[0] not in own:
            self.sites.remove(at)
        else:
            self.random.shuffle(own)
            self.random.shuffle(self.sites)


def by_entry(nodes):
    entries = {}
    for node in nodes:
        identity = (node.id, node.name, node.site, node.zone, node.address)
        entries.setdefault(node.labels[1], []).append(identity)
    return entries


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("world", ["vagrant", "ssh", "wiped", "local-ssh", "local-testbeds"])
def test_random_edits_move_no_other_machine(tmp_path, monkeypatch, world, seed):
    if world == "vagrant":
        kinds, pool = ["vagrant"], Vagrant(monkeypatch)
    elif world.startswith("local"):
        testbeds = ["fabric", "chameleon", "chameleon-edge"]
        kinds, pool = ["ssh"] if world == "local-ssh" else testbeds, Rehearsal()
    else:
        kinds, pool = ["ssh"], OwnMachines(wiped=world == "wiped")
    editor, before = Editor(seed, kinds), {}
    for _ in range(14):
        editor.edit()
        nodes = pool.up(loaded(tmp_path, editor.sites))
        after = by_entry(nodes)

        assert len({n.id for n in nodes}) == len({n.name for n in nodes}) == len(nodes)
        for tag in before.keys() & after.keys():
            stayed = min(len(before[tag]), len(after[tag]))
            assert after[tag][:stayed] == before[tag][:stayed]
        if world == "vagrant":
            left = {old[0] for own in before.values() for old in own} - {n.id for n in nodes}
            assert {machine.node_id for machine in pool.destroyed} == left
            pool.destroyed.clear()
        before = after
    assert by_entry(pool.up(loaded(tmp_path, editor.sites))) == before
