import json
from dataclasses import replace

import pytest

from kiso_htcondor.base.state import parse_record
from kiso_htcondor.model.records import SharedRecord
from kiso_htcondor.model.steps import Step
from kiso_htcondor.observe.workloads import Account, WorkloadFacts
from kiso_htcondor.plan.decommission import cleaning_steps
from kiso_htcondor.plan.disruption import Action
from kiso_htcondor.plan.wanted import Policy
from tests.unit.plan.world import EXECUTE, MANAGER, SMALL, SUBMIT, World, settings

SHARED = {"shared_dirs": ["/shared"]}
ALICE = Account("alice", 1500, 1500, (27, 1600, 1601), logs_in=True)
HOME = WorkloadFacts((ALICE,), {27: "sudo", 1500: "alice", 1600: "team", 1601: "staff"})


class Site(World):
    def __init__(self, folder, sites=SMALL, **keys):
        super().__init__(folder, sites, **{"manager": SHARED, **keys})
        [self.submit] = (name for name, m in self.members.items() if m.submits)
        self.workers = [name for name, m in self.members.items() if m.executes]
        self.alter(self.submit, workloads=HOME)

    def settle(self):
        """Run `up`, and do what the role would."""
        for name, node in self.up().nodes.items():
            if wanted := variables(node):
                held = tuple(Account(**account) for account in wanted["accounts"])
                facts = replace(
                    self.seen(name).workloads,
                    accounts=self.seen(name).workloads.accounts + held,
                    record=parse_record(
                        SharedRecord,
                        json.dumps({**wanted, "finished": True, "format": 1}),
                        "shared.json",
                    ),
                    mounted=frozenset(wanted["mounts"]),
                    exported=frozenset(
                        (folder, to)
                        for folder in wanted["exports"]
                        for to in wanted["exports"][folder]
                    ),
                )
                nfs = frozenset({"exportfs", "mount.nfs4"})
                packages = replace(self.seen(name).packages, commands=nfs)
                self.alter(name, workloads=facts, packages=packages)


def variables(node):
    step = node.steps.get(Step.SHARED_DIRS, {})
    return {name.removeprefix("htcondor_shared_dirs_"): value for name, value in step.items()}


def domains(plan):
    return {name: settings(node).get("FILESYSTEM_DOMAIN") for name, node in plan.nodes.items()}


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_only_the_submit_nodes_own_site_mounts_and_shares_its_domain(tmp_path):
    site = Site(
        tmp_path, {"near": [[MANAGER], [SUBMIT], [EXECUTE]], "far": [None] * 3 + [[EXECUTE]]}
    )
    plan, (near, far) = site.plan(), site.workers
    assert variables(plan.nodes[site.submit])["exports"] == {"/shared": ["10.0.0.3"]}
    assert 2049 in plan.nodes[site.submit].steps[Step.FIREWALL]["htcondor_firewall_ports"]
    assert variables(plan.nodes[near])["server"] == "10.0.0.2"
    assert variables(plan.nodes[far]) == {}
    assert {name for name, domain in domains(plan).items() if domain} == {site.submit, near}
    assert domains(plan)[near] == domains(plan)[site.submit]
    assert settings(plan.nodes[far])["STARTER_ALLOW_RUNAS_OWNER"] == "false"


def test_a_node_with_only_some_folders_keeps_its_own_domain(tmp_path):
    site = Site(
        tmp_path,
        manager={"shared_dirs": ["/a", "/a/b", "/c"]},
        execute={"shared_dirs": ["/a", "/a/b"]},
    )
    plan = site.plan()
    assert variables(plan.nodes[site.workers[0]])["mounts"] == ["/a"]
    assert list(variables(plan.nodes[site.submit])["exports"]) == ["/a"]
    assert domains(plan)[site.workers[0]] is None


@pytest.mark.parametrize(
    ("change", "words"),
    [({"container": True}, "container"), ({"addresses": ("8.0.0.1",)}, "public address 8.0.0.1")],
)
def test_a_node_that_must_not_mount_is_named_and_left_out(site, change, words):
    site.alter(site.workers[0], **change)
    plan = site.plan()
    [finding] = plan.findings
    assert (finding.node, words in finding.cause) == (site.workers[0], True)
    assert variables(plan.nodes[site.submit])["exports"] == {"/shared": ["10.0.0.4"]}
    assert domains(plan)[site.workers[0]] is None


def test_a_public_submit_node_exports_nothing(site):
    site.alter(site.submit, addresses=("8.0.0.1",))
    plan = site.plan()
    assert [finding.node for finding in plan.findings] == [site.submit]
    assert variables(plan.nodes[site.submit])["exports"] == {}


def test_jobs_take_the_submitters_ids_but_no_system_or_foreign_group(site):
    other = Account("alice", 1700, 1700, logs_in=True)
    site.alter(site.workers[0], workloads=WorkloadFacts((other,), {27: "sudo", 1601: "admins"}))
    plan = site.plan()
    node = plan.nodes[site.workers[0]]
    assert settings(node)["STARTER.USERID_MAP"] == "alice=1500,1500,1600$(KISO_DOCKER_GROUP)"
    assert variables(node)["accounts"] == [{"name": "condor-user1500", "uid": 1500, "gid": 1500}]
    assert plan.warnings == ()


@pytest.mark.parametrize(
    ("facts", "words"),
    [
        (WorkloadFacts((Account("dave", 1500, 100),)), "user id 1500 belongs to dave"),
        (WorkloadFacts(groups={1500: "docker"}), "group id 1500 belongs to docker"),
    ],
)
def test_jobs_never_take_ids_that_are_someone_elses(site, facts, words):
    site.alter(site.workers[0], workloads=facts)
    plan = site.plan()
    [warning] = plan.warnings
    assert words in warning
    for name, named in [(site.workers[0], False), (site.submit, False), (site.workers[1], True)]:
        assert ("alice" in plan.nodes[name].config["10-pool"]) is named


def test_sudo_on_the_execute_node_alone_is_worth_a_warning(site):
    site.alter(site.workers[0], workloads=WorkloadFacts((replace(ALICE, has_sudo=True),)))
    [warning] = site.plan().warnings
    assert "these have sudo: alice." in warning


def test_a_node_that_does_not_answer_changes_no_other(site):
    site.settle()
    assert site.changes() == {}
    assert site.changes(unseen=[site.submit]) == {}
    assert site.changes(unseen=[site.workers[0]]) == {}


@pytest.mark.parametrize("silent", [1, 2], ids=["alone", "beside a silent node"])
def test_a_revoked_node_loses_its_export(site, silent):
    site.settle()
    manager, lost = site.pool.head.name, site.members[site.workers[0]].node
    record = replace(site.seen(manager).pool_record, barred={lost.id: "host3"})
    site.alter(manager, pool_record=record)
    plan = site.plan(unseen=site.workers[:silent])
    assert variables(plan.nodes[site.submit])["exports"] == {"/shared": ["10.0.0.4"]}


@pytest.mark.parametrize(
    ("who", "damage", "change"),
    [
        ("submit", {"exported": frozenset()}, "export /shared"),
        ("submit", {"missing_folders": ("/shared",)}, "provide the folders /shared"),
        ("worker", {"mounted": frozenset()}, "mount /shared"),
        ("worker", {"accounts": ()}, "match the submitters' user ids"),
    ],
)
def test_damage_is_mended(site, who, damage, change):
    site.settle()
    name = site.submit if who == "submit" else site.workers[0]
    site.alter(name, workloads=replace(site.seen(name).workloads, **damage))
    assert change in site.plan().nodes[name].changes


def test_taking_the_key_out_undoes_it_without_a_restart(site):
    site.settle()
    assert cleaning_steps(site.seen(site.submit), Policy(), uninstall=True)[Step.SHARED_DIRS] == {}
    site.write()
    plan = site.plan()
    for name in (site.submit, *site.workers):
        assert set(map(bool, variables(plan.nodes[name]).values())) == {False}
        assert plan.nodes[name].action is Action.RECONFIG


def test_volumes_are_made_where_root_can_and_bound_in_both_runtimes(tmp_path):
    volumes = {"out": "/shared/out:/out", "data": "/srv/my data:/shared:ro"}
    site = Site(tmp_path, manager={**SHARED, "docker_volumes": volumes})
    plan = site.plan()
    node = plan.nodes[site.workers[0]]
    assert variables(plan.nodes[site.submit])["folders"] == ["/shared", "/shared/out"]
    assert variables(node)["folders"] == ["/srv/my data"]
    assert settings(node)["DOCKER_MOUNT_VOLUMES"] == "out, data"
    assert settings(node)["DOCKER_VOLUME_DIR_DATA"] == "/srv/my data:/shared:ro"
    assert '"/shared/out:/out "' in settings(node)["SINGULARITY_BIND_EXPR"]
    assert "-B '/srv/my data:/shared:ro'" in settings(node)["SINGULARITY_EXTRA_ARGUMENTS"]
