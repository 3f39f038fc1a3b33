import pytest

from kiso_htcondor.base.errors import InputError, Place
from kiso_htcondor.load import statements
from kiso_htcondor.model.experiment import Statement
from kiso_htcondor.model.steps import Step
from kiso_htcondor.plan import overrides, unmanaged_files
from kiso_htcondor.plan.disruption import Action
from kiso_htcondor.plan.slots import SLOTS_FILE
from tests.unit.plan.world import EXECUTE, MANAGER, SUBMIT, World

FIRST_RELEASE = """\
SLOT_TYPE_1 = auto
SLOT_TYPE_1_PARTITIONABLE = $(SLOT_TYPE_0_PARTITIONABLE:true)
NUM_SLOTS_TYPE_1 = $(NUM_SLOTS:1)
# For the health check alone. As a backfill slot it takes nothing from the others.
SLOT_TYPE_9 = minimal, cpus=1, memory=32, gpus=0
SLOT_TYPE_9_SLOT_WEIGHT = 0
NUM_SLOTS_TYPE_9 = 1
SLOT_TYPE_9_BACKFILL = true
SLOT_TYPE_9_NAME_PREFIX = probe
"""
WORKING = {
    "MAX_SLOT_TYPES": "10",
    "NUM_SLOTS_TYPE_1": "1",
    "NUM_SLOTS_TYPE_9": "1",
    "SLOT_TYPE_9": "minimal, cpus=1, memory=32, gpus=0",
}


def world_with(folder, text, kind="execute"):
    (folder / "own.conf").write_text(f"# mine\n{text}\n")
    return World(folder, **{kind: {"config_file": "own.conf"}})


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("use role:get_htcondor_central_manager", "must agree on `use role:get_htcondor_central"),
        ("use ROLE : Personal", "(COLLECTOR_HOST) names port 0"),
    ],
)
def test_a_template_on_the_manager_is_refused_as_its_settings_would_be(tmp_path, line, said):
    with pytest.raises(InputError) as refusal:
        overrides.warnings(world_with(tmp_path, line, "manager").pool)
    [problem] = refusal.value.problems
    assert problem.place == Place("own.conf", 2)
    assert said in problem.message


def test_a_template_gets_one_warning_for_each_effect(tmp_path):
    found = overrides.warnings(world_with(tmp_path, "use ROLE : Personal").pool)
    assert [problem.message.partition(";")[0].partition(", and")[0] for problem in found] == [
        "`use ROLE:Personal` (COLLECTOR_HOST, CONDOR_HOST) replaces the manager's address",
        "`use ROLE:Personal` (DAEMON_LIST) overrides the pool's network or security settings",
    ]
    assert overrides.warnings(world_with(tmp_path, "use feature : GPUs, StaticSlots").pool) == []


def test_a_port_that_only_the_node_knows_is_refused_unless_it_is_the_pools(tmp_path):
    world = world_with(tmp_path, "include : /etc/site")

    def judged(port):
        found = [Statement("SHARED_PORT_PORT", port, Place("own.conf", 2))]
        return overrides.judge_effective(found, world.members["execute-1"], world.pool)

    assert len(judged("9618")) == 1
    with pytest.raises(InputError, match="on execute-1 this line makes it 9700"):
        judged("9700")


def test_another_files_template_is_harmful_only_where_ours_do_not_win(tmp_path):
    world = World(tmp_path)
    others = {"/d/1": "use security:recommended_v9_0", "/d/2": "use security:host_based"}
    world.alter("submit-1", other_config={**others, "/d/3": "use feature:OAUTH"})
    config = world.plan().nodes["submit-1"].config
    assert unmanaged_files.harmful_config(world.seen("submit-1"), config) == ["/d/2"]


@pytest.mark.parametrize(
    ("effective", "action"),
    [
        ({}, Action.RECONFIG),
        ({"MAX_SLOT_TYPES": "3"}, Action.RESTART),
        ({"NUM_SLOTS_TYPE_1": ""}, Action.RESTART),
        ({"SLOT_TYPE_9": "cpus=1"}, Action.RESTART),
    ],
)
def test_a_node_of_the_first_release_restarts_only_if_it_lacks_a_slot(tmp_path, effective, action):
    world = World(tmp_path)
    world.up()
    config = dict(world.seen("execute-1").config)
    del config[SLOTS_FILE]
    config["10-pool"] += FIRST_RELEASE
    world.alter("execute-1", config=config, legacy_slots=WORKING | effective)
    assert world.changes() == {"execute-1": action}


def test_a_missing_account_is_made_with_no_word_to_the_daemons(tmp_path):
    world = World(tmp_path)
    world.up()
    world.alter("execute-1", missing_accounts=("condor-slot1_1",))
    assert list(world.plan().nodes["execute-1"].steps) == [Step.CONFIGURE]


def test_nodes_that_share_their_entries_are_judged_once(tmp_path, monkeypatch):
    sites = {"lab": [[MANAGER], [SUBMIT], *[[EXECUTE]] * 50]}
    world = World(tmp_path, sites, execute={"config": {"DENY_READ": "x"}})
    judged = []
    monkeypatch.setattr(statements, "_written", None)
    monkeypatch.setattr(overrides, "holds_the_pool_together", lambda s: not judged.append(s))
    assert len(overrides.warnings(world.pool)) == len(judged) == 1
