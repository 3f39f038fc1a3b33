"""The real Kiso, in this process, with made-up hosts and without the engine."""

import pickle
import shutil
from pathlib import Path

import pytest
import yaml

from kiso_htcondor.base.errors import Finding, InputError, PoolError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.commands import up as engine
from kiso_htcondor.load import assign, load
from kiso_htcondor.model.login import SshLogin
from kiso_htcondor.observe.observation import Observation, User
from kiso_htcondor.plan.scripts import due_scripts
from kiso_htcondor.sites.kiso_record import known_hosts_file
from kiso_htcondor.sites.sites import Sites
from tests.unit.plugin.conftest import EXAMPLES

pytestmark = [pytest.mark.kiso, pytest.mark.filterwarnings("ignore::DeprecationWarning")]

KEYS = ["htcondor", "htcondor_pool"]


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def line_of(path, text):
    return path.read_text().partition(text)[0].count("\n") + 1


@pytest.mark.parametrize("key", KEYS)
def test_up_deploys_the_file_on_kisos_hosts(kiso, experiment_file, key):
    edit(experiment_file, "htcondor:", f"{key}:")
    edit(experiment_file, "labels: [manager]\n", "labels: [manager]\n      version: 24.10.1\n")
    other = experiment_file.rename("other name.yaml")

    result = kiso.run("up", str(other))

    assert result.exit_code == 0, result.output
    assert result.output.count("is deploying the HTCondor pool") == 1
    assert "the pool is ready" in result.output
    [pool] = kiso.deployed.pools
    assert [(member.name, member.node.address) for member in pool.members] == [
        ("enos-0", "192.168.56.245"),
        ("enos-1-1", "192.168.56.244"),
        ("enos-1-2", "192.168.56.243"),
        ("enos-1-3", "192.168.56.242"),
    ]
    assert (pool.head.options.version, pool.head.options.pegasus) == ("24.10.1", False)
    assert Sites(load(other)).find() == list(kiso.deployed.nodes)
    assert kiso.policy.wake  # Kiso goes on to log in to every machine


@pytest.mark.parametrize("key", KEYS)
def test_kiso_lets_docker_for_jobs_through(kiso, experiment_file, key):
    edit(experiment_file, "htcondor:", f"{key}:")
    edit(experiment_file, "- kind: execute\n", "- kind: execute\n      docker_for_jobs: false\n")
    assert kiso.run("up").exit_code == 0
    assert kiso.deployed.path == experiment_file
    assert [m.options.docker_for_jobs for m in kiso.deployed.members] == [None, False, False, False]


def test_a_script_is_left_to_kiso_until_its_text_changes(kiso, experiment_file, monkeypatch):
    def due(*users):
        experiment = load(experiment_file)
        [_, worker, *_] = assign(experiment, Sites(experiment).find()).members
        seen = Observation("", "", (), None, users=tuple(User(name, 1001) for name in users))
        return [script.text for script in due_scripts(worker, seen)]

    monkeypatch.setattr(kiso.task, "_install_software", lambda *_: None)
    shell = "software: {shell: [{labels: [execute], script: first}]}\n"
    edit(experiment_file, "deployment:\n", f"{shell}deployment:\n")
    assert kiso.run("up").exit_code == 0
    assert due("kiso") == []
    assert due() == ["first"]  # it has come back bare
    edit(experiment_file, "script: first", "script: second")
    assert due("kiso") == ["second"]


def test_a_version_is_read_as_it_is_written(kiso, experiment_file):
    edit(experiment_file, "labels: [manager]\n", "labels: [manager]\n      version: 25.0\n")
    assert kiso.run("up").exit_code == 0
    assert kiso.deployed.members[0].options.version == "25.0"


def test_the_plugin_adds_nothing_to_env(kiso):
    before = pickle.dumps([host.extra for host in kiso.hosts])
    assert kiso.run("up").exit_code == 0
    env = pickle.loads(Path("output/env").read_bytes())
    kisos_own = {"config", "config_file", "config_type", "remote_wd", "resultdir", "version", "wd"}
    assert set(env) == kisos_own | {"labels", "providers"}
    assert pickle.dumps([host.extra for host in kiso.hosts]) == before


def test_up_forgets_the_host_keys_of_the_last_one(kiso, experiment_file):
    known_hosts = known_hosts_file(experiment_file)
    known_hosts.parent.mkdir(parents=True)
    known_hosts.touch()
    kiso.run("up")
    assert kiso.deployed.nodes[0].login.known_hosts == str(known_hosts)
    assert not known_hosts.exists()


def test_a_failed_pool_ends_up_with_the_diagnosis_alone(kiso, monkeypatch):
    def fail(*_, **__):
        raise PoolError(
            [Finding("its disk is full", "Free some.", node="enos-0", code="disk_full")]
        )

    monkeypatch.setattr(engine, "up", fail)
    result = kiso.run("up")
    assert result.exit_code == 1
    assert "enos-0: its disk is full\n  fix: Free some." in result.output
    assert "Success" not in result.output
    assert "Traceback" not in result.output
    assert "providers" in pickle.loads(Path("output/env").read_bytes())  # for `kiso down`


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize(
    "mistake",
    ["gpu: false", "gpus: 7", "config_file: absent.conf", "config: {SHARED_PORT_PORT: 0}"],
)
def test_a_mistake_is_named_with_its_line_and_does_not_stop_down(
    kiso, experiment_file, key, mistake
):
    edit(experiment_file, "htcondor:", f"{key}:")
    assert kiso.run("up").exit_code == 0
    edit(experiment_file, "- kind: execute\n", f"- kind: execute\n      {mistake}\n")

    result = kiso.run("check")

    assert result.exit_code == 2
    assert f"experiment.yml:{line_of(experiment_file, mistake)}: " in result.output
    assert "Traceback" not in result.output
    assert kiso.run("down").exit_code == 0


def test_both_keys_together_are_refused(kiso, experiment_file):
    second = "  htcondor_pool: [{kind: personal, labels: [execute]}]\n"
    edit(experiment_file, "deployment:\n", f"deployment:\n{second}")
    result = kiso.run("up")
    assert result.exit_code == 2
    assert "htcondor_pool" in result.output
    assert kiso.deployed is None


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize(("label", "exit_code"), [("submit", 0), ("execute", 2)])
def test_a_pegasus_experiment_needs_a_submit_node(kiso, experiment_file, key, label, exit_code):
    edit(experiment_file, "htcondor:", f"{key}:")
    workflow = f"  - {{kind: pegasus, name: flow, main: x, submit_node_labels: [{label}]}}\n"
    edit(experiment_file, "experiments:\n", f"experiments:\n{workflow}")
    result = kiso.run("up")
    assert result.exit_code == exit_code
    if exit_code:
        assert "experiment flow has no submit node" in result.output
    else:
        assert kiso.deployed.members[0].options.pegasus


def test_kisos_own_pegasus_check_still_sees_the_entries(kiso, experiment_file):
    document = yaml.safe_load(experiment_file.read_text())
    experiment_file.unlink()
    workflow = {"kind": "pegasus", "name": "flow", "main": "x", "submit_node_labels": ["execute"]}
    with pytest.raises(ValueError, match="do not map"):
        kiso.task.check(document | {"experiments": [workflow]})


def test_check_warns_about_a_label_that_kiso_may_move(kiso, experiment_file):
    edit(experiment_file, "labels: [manager]\n", "labels: [kiso.manager.1]\n")
    assert "may move" not in kiso.run("check").output
    edit(experiment_file, "kiso.manager.1", "kiso.execute.1")
    assert "kiso.execute.1 may move" in kiso.run("check").output


def test_check_warns_about_a_setting_that_can_break_the_pool(kiso, experiment_file):
    edit(experiment_file, "- kind: execute\n", "- kind: execute\n      config: {CONDOR_HOST: x}\n")
    assert "CONDOR_HOST replaces the manager's address" in kiso.run("check").output


def test_the_personal_example_passes(kiso):
    assert kiso.run("check", str(EXAMPLES / "personal/experiment.yml")).exit_code == 0


def test_a_script_that_calls_kiso_has_its_file_found(kiso, experiment_file):
    Path("unrelated.yml").write_text("[")
    shutil.copy(EXAMPLES / "personal/experiment.yml", "personal.yml")
    kiso.task.up(experiment_file, env="output")
    assert kiso.deployed.path == experiment_file


def test_a_script_may_give_kiso_a_mapping(kiso, experiment_file):
    from jsonschema import ValidationError

    document = yaml.safe_load(experiment_file.read_text())
    execute = document["deployment"]["htcondor"][2]
    execute["config"] = {"NUM_CPUS": 2}  # so the file in this folder is another experiment's
    kiso.hosts[1].extra["has_docker"] = True

    kiso.task.up(document, env="output")

    manager, worker, other, _ = kiso.deployed.members
    assert kiso.deployed.path != experiment_file
    assert (worker.name, worker.node.zone) == ("enos-1-1", "vagrant")
    assert [(item.name, item.value) for item in worker.entries[0].config] == [("NUM_CPUS", "2")]
    assert (worker.options.software, other.options.software) == ({"docker"}, set())
    assert manager.options.pegasus
    assert worker.options.pegasus
    assert not manager.options.file_has_docker_and_pegasus

    execute["labels"] = ["nobody"]
    with pytest.raises(InputError, match="unknown label"):
        kiso.task.check(document)
    execute["gpu"] = False
    with pytest.raises(ValidationError):
        kiso.task.check(document)


@pytest.fixture
def with_a_server(kiso, experiment_file):
    """Kiso's first machine runs no HTCondor, and the server does what it did."""
    document = yaml.safe_load(experiment_file.read_text())
    manager, submit, _ = document["deployment"]["htcondor"]
    server = {"labels": ["server", "execute"], "address": "203.0.113.1"}
    manager["ssh_site"] = {"user": "alice", "resources": {"machines": [server]}}
    manager["labels"], submit["labels"] = ["server"], ["server"]
    experiment_file.write_text(yaml.safe_dump(document))
    return document


@pytest.mark.parametrize("given", ["file", "mapping"])
def test_an_ssh_site_shares_the_pool_with_kisos_hosts(kiso, experiment_file, with_a_server, given):
    if given == "mapping":
        experiment_file.unlink()
    kiso.task.up(experiment_file if given == "file" else with_a_server, env="output")

    [pool] = kiso.deployed.pools
    assert [member.name for member in pool.members] == [
        *(f"enos-1-{number}" for number in (1, 2, 3)),
        "server-1",
    ]
    assert pool.head.node.login == SshLogin("203.0.113.1", "alice")
    assert "kiso.execute.4" in pool.head.node.labels


def test_an_ssh_site_may_change_without_kiso(kiso, experiment_file, with_a_server):
    assert kiso.run("up").exit_code == 0
    Path(".vagrant/machines/enos-0/libvirt").mkdir(parents=True)
    Path(".vagrant/machines/enos-0/libvirt/id").touch()
    site = with_a_server["deployment"]["htcondor"][0]["ssh_site"]
    site["resources"]["machines"].append({"labels": ["execute"], "address": "10.0.0.2"})
    experiment_file.write_text(yaml.safe_dump(with_a_server))

    nodes = Sites(load(experiment_file)).create(Progress())

    assert [node.name for node in nodes[3:]] == ["enos-1-3", "server-1", "execute-4"]


@pytest.mark.parametrize("given", ["file", "mapping"])
def test_check_refuses_a_vagrant_manager_of_an_ssh_site(
    kiso, experiment_file, with_a_server, given
):
    with_a_server["deployment"]["htcondor"][0]["labels"] = ["manager"]
    experiment_file.write_text(yaml.safe_dump(with_a_server) if given == "file" else "")
    with pytest.raises(InputError, match="Vagrant machines have no public address"):
        kiso.task.check(with_a_server)


def test_an_ssh_site_is_no_submit_node_for_kisos_experiments(kiso, experiment_file, with_a_server):
    edit(experiment_file, "htcondor:", "htcondor_pool:")
    workflow = "- {kind: pegasus, name: flow, main: x, submit_node_labels: [execute]}\n"
    edit(experiment_file, "experiments:\n", f"experiments:\n{workflow}")
    assert "experiment flow has no submit node" in kiso.run("check").output


def test_a_bad_token_file_stops_kiso_before_it_makes_machines(kiso, experiment_file):
    document = yaml.safe_load(experiment_file.read_text())
    join = {"manager": "10.0.0.1", "token_file": "absent.token"}
    document["deployment"]["htcondor"] = [{"kind": "execute", "labels": ["execute"], "join": join}]
    experiment_file.write_text(yaml.safe_dump(document))

    result = kiso.run("up")

    assert result.exit_code == 2
    assert "absent.token" in result.output
    assert "is deploying" not in result.output
