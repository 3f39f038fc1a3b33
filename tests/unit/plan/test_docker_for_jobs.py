import json
from dataclasses import replace

import pytest

from kiso_htcondor.doctor.docker_refusals import Refusal, explain, fixes_by_node
from kiso_htcondor.load import load
from kiso_htcondor.model.steps import Step
from kiso_htcondor.observe import workloads
from kiso_htcondor.plan.decommission import cleaning_steps
from kiso_htcondor.plan.disruption import Action
from kiso_htcondor.plan.docker_for_jobs import MACRO_FILE, SLOT_ACCOUNT
from kiso_htcondor.plan.wanted import Policy
from tests.unit.plan.world import EXECUTE, MANAGER, SMALL, SUBMIT, World

DOCKER = "software: {docker: {labels: [execute]}}\n"
PEGASUS = "experiments: [{kind: pegasus}]\n"
ON, OFF = {"docker_for_jobs": True}, {"docker_for_jobs": False}
WORKERS = ["execute-1", "execute-2"]
PASSWD = """\
condor-slot1_1:x:990:990:kiso-htcondor:/nonexistent:/usr/sbin/nologin
condor-probe2:x:989:989:kiso-htcondor:/nonexistent:/usr/sbin/nologin
alice:x:1000:1000::/home/alice:/bin/sh
"""


class DockerWorld(World):
    def write(self, sites=SMALL, sections="", **keys):
        super().write(sites, **keys)
        path = self.folder / "experiment.yml"
        path.write_text(path.read_text() + sections)
        [self.pool] = load(path).pools
        self.members = {member.name: member for member in self.pool.members}

    def with_docker(self):
        for name in self.members:
            self.set_group(name)
        return self

    def set_group(self, name, members=(), added=None):
        """`added` is what the role has noted, or None where it gives no right."""
        sections = {
            "workload.passwd": PASSWD,
            "workload.group": f"docker:x:103:{','.join(members)}",
        }
        macro = {}
        if added is not None:
            sections["workload.docker"] = json.dumps({"format": 1, "added_users": added})
            macro = {MACRO_FILE: "KISO_DOCKER_GROUP = ,103\n"}
        programs = {"docker": "/usr/bin/docker"}
        self.alter(name, workloads=workloads.parse(sections), other_config=macro, programs=programs)

    def settle(self):
        plan = self.up()
        for name, (allowed, users) in asked(plan).items():
            self.set_group(name, *([["condor-slot1_1", *users], users] if allowed else []))
        return plan


def asked(plan):
    steps = {name: node.steps.get(Step.DOCKER_FOR_JOBS) for name, node in plan.nodes.items()}
    return {name: tuple(variables.values()) for name, variables in steps.items() if variables}


def warns_of_root(plan):
    return any("any job is root on execute-1, execute-2" in text for text in plan.warnings)


@pytest.mark.parametrize(
    ("sections", "keys", "allowed"),
    [
        (DOCKER + PEGASUS, {}, True),
        (DOCKER + PEGASUS, OFF, False),
        (DOCKER, {}, False),
        (DOCKER, {"pegasus": True}, False),
        (PEGASUS, {}, False),
        (DOCKER, ON, True),
    ],
)
def test_a_new_pool(tmp_path, sections, keys, allowed):
    plan = DockerWorld(tmp_path, sections=sections, manager=keys).with_docker().plan()
    assert asked(plan) == (dict.fromkeys(WORKERS, (True, [])) if allowed else {})
    assert warns_of_root(plan) is allowed


def test_the_first_up_covers_the_docker_that_it_installs(tmp_path):
    plan = DockerWorld(tmp_path, sections=DOCKER + PEGASUS).plan()
    assert list(asked(plan)) == WORKERS


def test_a_living_pool_never_gains_it_by_default(tmp_path):
    world = DockerWorld(tmp_path, sections=DOCKER).with_docker()
    world.settle()
    assert not world.seen(world.pool.head.name).pool_record.docker_for_jobs
    world.write(sections=DOCKER + PEGASUS)
    assert asked(world.plan()) == {}


def test_the_default_stays_until_the_key_ends_it_for_good(tmp_path):
    world = DockerWorld(tmp_path, sections=DOCKER + PEGASUS).with_docker()
    world.settle()
    world.write()
    assert world.changes() == {}
    assert warns_of_root(world.plan())

    world.write(manager=OFF)
    assert set(world.changes().values()) == {Action.NOTHING}
    assert asked(world.settle()) == dict.fromkeys(WORKERS, (False, []))
    world.write(sections=DOCKER + PEGASUS)
    assert asked(world.plan()) == {}


def test_an_execute_entry_overrides_the_pool_even_on_the_managers_node(tmp_path):
    sites = {"lab": [[MANAGER, SUBMIT, EXECUTE]]}
    assert asked(DockerWorld(tmp_path, sites, manager=ON, execute=OFF).with_docker().plan()) == {}


@pytest.mark.parametrize(
    ("members", "added", "keys", "due"),
    [
        (["condor-slot1_1"], [], ON, {}),
        ([], [], ON, {"execute-1": (True, [])}),
        (["condor-slot1_1", "alice"], ["alice"], ON, {"execute-1": (True, [])}),
        (["condor-slot1_1"], None, {}, {"execute-1": (False, [])}),
        (["alice", "condor"], None, {}, {}),
    ],
    ids=["right", "slot taken out", "user left over", "slot put in by hand", "not ours"],
)
def test_drift(tmp_path, members, added, keys, due):
    world = DockerWorld(tmp_path, manager=keys).with_docker()
    world.settle()
    world.set_group("execute-1", members, added)
    assert asked(world.plan()) == due


def test_new_slots_get_it(tmp_path):
    world = DockerWorld(tmp_path, manager=ON).with_docker()
    world.settle()
    world.write(manager=ON, execute={"config": {"NUM_CPUS": 64}})
    assert list(asked(world.plan())) == WORKERS


def test_users_join_only_where_jobs_run_under_their_own_account(tmp_path):
    personal = DockerWorld(tmp_path, {"lab": [["personal"]]}, personal=ON).with_docker()
    assert list(asked(personal.plan()).values()) == [(True, ["alice"])]
    sites = {"lab": [[MANAGER], [SUBMIT, EXECUTE], [EXECUTE]]}
    sharing = DockerWorld(tmp_path, sites, manager=ON | {"shared_dirs": ["/shared"]}).with_docker()
    assert list(asked(sharing.plan()).values()) == [(True, ["alice"]), (True, [])]


@pytest.mark.parametrize("programs", [{}, {"docker": "/usr/bin/docker"}], ids=["none", "Podman"])
def test_a_node_without_docker_engine_is_named(tmp_path, programs):
    world = DockerWorld(tmp_path, manager=ON)
    world.alter("execute-1", programs=programs)
    plan = world.plan()
    assert asked(plan) == {}
    assert "has no effect on execute-1, execute-2" in plan.warnings[0]


def test_a_node_that_leaves_loses_it(tmp_path):
    world = DockerWorld(tmp_path, manager=ON).with_docker()
    world.settle()
    steps = cleaning_steps(world.seen("execute-1"), Policy(), uninstall=False)
    assert list(steps[Step.DOCKER_FOR_JOBS].values()) == [False, []]


def test_which_accounts_are_a_slots():
    names = ["slot1", "slot1_12", "gpu2_1", "probe", "probe2", "user1500"]
    assert [name for name in names if SLOT_ACCOUNT.fullmatch(f"condor-{name}")] == names[:3]


def test_doctor_names_the_key_until_the_node_lets_jobs_in(tmp_path):
    world = DockerWorld(tmp_path).with_docker()
    world.settle()
    refusal = Refusal("7.0", False, "execute-1", "permission denied")

    def findings(*refusals):
        fixes = fixes_by_node(world.pool, {name: world.seen(name) for name in world.members})
        return explain(world.members["submit-1"], refusals, fixes)

    [note] = findings(refusal)
    assert (note.job, note.broken) == ("7.0", False)
    assert "`docker_for_jobs: true`" in note.fix
    [fault] = findings(refusal, replace(refusal, held=True))
    assert fault.broken
    assert "1 more" in fault.cause
    world.write(manager=ON)
    assert findings(refusal)[0].fix.startswith("Run `kiso-htcondor up`")
    world.settle()
    assert findings(refusal) == []
