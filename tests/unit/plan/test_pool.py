import json

import jwt
import pytest

from kiso_htcondor.base.errors import InputError, Place
from kiso_htcondor.base.state import format_record
from kiso_htcondor.condor import timing
from kiso_htcondor.model.steps import Step
from kiso_htcondor.plan import config, overrides
from kiso_htcondor.plan.disruption import Action
from tests.unit.plan.world import EXECUTE, KEY, MANAGER, SUBMIT, World, settings

BOSS = "central-manager-1"


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    world.up()
    return world


def claims(token):
    return jwt.decode(token, options={"verify_signature": False})


def test_the_key_stays_on_the_manager_and_tokens_have_only_their_kinds_scopes(world):
    assert [name for name in world.members if world.seen(name).signing_key] == [BOSS]
    own_keys = [key for name in world.members for key in world.seen(name).own_keys.items()]
    assert len({key for _, key in own_keys} - {KEY}) == len(world.members) - 1
    assert {
        (jwt.get_unverified_header(token)["kid"], claims(token)["scope"])
        for token in world.seen(BOSS).token.split()
    } == {(name, "condor:/READ condor:/ADMINISTRATOR") for name, _ in own_keys}
    common = "condor:/READ condor:/ADVERTISE_MASTER condor:/ADVERTISE_"
    assert claims(world.seen("submit-1").token)["scope"] == f"{common}SCHEDD"
    assert claims(world.seen("execute-1").token)["scope"] == f"{common}STARTD"
    assert claims(world.seen("submit-1").user_token)["scope"] == "condor:/READ"


def test_no_secret_shows_in_a_repr(world):
    text = repr(world.plan(rotate_key=True, spare_key=b"k" * 64)) + repr(world.by_id)
    assert "eyJ" not in text
    assert "kkkk" not in text


def test_a_second_laptop_rotates_nothing(world):
    assert world.changes(spare_key=b"another laptop's") == {}


def test_rotating_replaces_every_token_and_restarts_only_the_collector(world):
    actions = world.changes(spare_key=b"new" * 20, rotate_key=True)
    assert actions.pop(BOSS) is Action.RESTART_COLLECTOR
    assert actions == dict.fromkeys(("submit-1", "execute-1", "execute-2"), Action.RECONFIG)


@pytest.mark.parametrize(
    ("text", "action"),
    [
        ("START = false", Action.RECONFIG),
        ("use policy : Limit_Job_Runtimes(60)", Action.RECONFIG),
        ("# NUM_CPUS = 2", Action.RECONFIG),
        ("NOTE @=end\nNUM_CPUS = 2\n@end", Action.RECONFIG),
        ("NOTE = a \\\nNUM_CPUS = 2", Action.RECONFIG),
        ("num_cpus = 2", Action.RESTART),
        ("STARTD.MEMORY = 100", Action.RESTART),
        ("use feature : StaticSlots", Action.RESTART),
    ],
)
def test_a_change_takes_the_least_action_and_so_does_its_removal(world, text, action):
    (world.folder / "own.conf").write_text(text)
    world.write(execute={"config_file": "own.conf"})
    assert world.changes() == {"execute-1": action, "execute-2": action}
    assert (Step.DRAIN in world.plan().nodes["execute-1"].steps) == (action is Action.RESTART)
    assert Step.DRAIN not in world.plan(force=True).nodes["execute-1"].steps
    world.up()
    world.write()
    assert world.changes()["execute-1"] is action


def test_a_macro_that_a_restart_setting_uses_needs_a_restart_too(world):
    world.write(execute={"config": {"NUM_CPUS": "$(MINE)", "MINE": 2}})
    world.up()
    world.write(execute={"config": {"NUM_CPUS": "$(MINE)", "MINE": 3}})
    assert world.changes()["execute-1"] is Action.RESTART


def test_an_interrupted_change_is_finished(world):
    world.alter("execute-1", pending="restart")
    world.alter("execute-2", pending="reconfig")
    assert world.changes() == {"execute-1": Action.RESTART, "execute-2": Action.RECONFIG}


def test_adding_a_node_leaves_every_daemon_alone(world):
    world.write({"lab": [[MANAGER], [SUBMIT], [EXECUTE], [EXECUTE], [EXECUTE]]})
    assert world.changes() == {BOSS: Action.NOTHING, "execute-3": Action.RESTART}


def test_removing_a_node_revokes_it_and_leaves_the_renumbered_one_alone(world):
    token_id = claims(world.seen("execute-1").token)["jti"]
    world.write({"lab": [[MANAGER], [SUBMIT], None, [EXECUTE]]})
    assert world.changes() == {BOSS: Action.RECONFIG}
    assert token_id in settings(world.up().nodes[BOSS])["SEC_TOKEN_REVOCATION_EXPR"]

    world.write()
    world.up()
    assert claims(world.seen("execute-1").token)["jti"] != token_id


def test_a_node_that_does_not_answer_is_not_revoked(world):
    assert world.changes(unseen=["execute-1"]) == {}


def test_only_unmanaged_files_that_would_win_over_ours_are_set_aside(world):
    strays = {
        "00-minicondor": "CONDOR_HOST = 127.0.0.1",
        "10-mine": "START = false",
        "20-deny": "DENY_WRITE = *",
        "20-deny~": "DENY_WRITE = *",
        "30-prefixed": "COLLECTOR.SEC_READ_AUTHENTICATION = OPTIONAL",
        "01-kiso": "use ROLE: Execute",
    }
    world.alter("submit-1", other_config={f"/d/{name}": text for name, text in strays.items()})
    variables = world.plan().nodes["submit-1"].steps[Step.CONFIGURE]
    assert variables["htcondor_configure_set_aside"] == [
        "/d/01-kiso",
        "/d/20-deny",
        "/d/30-prefixed",
    ]


@pytest.mark.parametrize(
    "config",
    [
        {"COLLECTOR_PORT": 9700},
        {"SHARED_PORT_PORT": "$(PORT)", "PORT": 9700},
        {"COLLECTOR_HOST": "$(CONDOR_HOST):9700"},
    ],
)
def test_every_node_follows_the_managers_port(world, config):
    world.write(manager={"config": config})
    node = world.plan().nodes["execute-1"]
    assert settings(node)["COLLECTOR_HOST"] == "$(CONDOR_HOST):9700"
    assert node.steps[Step.FIREWALL]["htcondor_firewall_ports"] == [9700]
    assert len(overrides.warnings(world.pool)) == 1


def test_tokens_follow_the_managers_trust_domain_or_the_line_is_refused(world):
    (world.folder / "own.conf").write_text("\nTRUST_DOMAIN = my.lab\n")
    world.write(manager={"config_file": "own.conf"})
    world.up()
    assert claims(world.seen("execute-1").token)["iss"] == "my.lab"

    (world.folder / "own.conf").write_text("\nTRUST_DOMAIN = $(FULL_HOSTNAME)\n")
    world.write(manager={"config_file": "own.conf"})
    with pytest.raises(InputError) as refusal:
        overrides.warnings(world.pool)
    assert refusal.value.problems[0].place.line == 2


def test_a_value_cannot_become_a_setting_and_its_lines_lead_back_to_the_file(world):
    world.write(execute={"config": {"A": "x\n@end\nDAEMON_LIST = MASTER", "B": "y\\", "C": "z"}})
    node = world.plan().nodes["execute-1"]
    assert (settings(node)["DAEMON_LIST"], settings(node)["C"]) == (
        "MASTER, STARTD, KISO_INSTALLER",
        "z",
    )
    name, text = next(item for item in node.config.items() if item[0].endswith("2-config"))
    lines = (world.folder / "experiment.yml").read_text().splitlines()
    place = config.users_place(node.member, name, text.splitlines().index("C = z") + 1)
    assert place == Place(str(world.folder / "experiment.yml"), lines.index("      C: z") + 1)


def test_intervals_grow_with_the_pool():
    assert [timing.intervals(size) for size in (4, 100, 101, 1000)] == [
        *((15, 1), (15, 1), (60, 5), (300, 20))
    ]


def test_ads_outlive_the_users_own_update_interval(world):
    assert settings(world.plan().nodes[BOSS])["CLASSAD_LIFETIME"] == "300"
    world.write(execute={"config": {"UPDATE_INTERVAL": 600}})
    assert timing.slowest_update(world.pool) == 600
    assert settings(world.plan().nodes[BOSS])["CLASSAD_LIFETIME"] == "1800"


def test_jobs_are_matched_only_with_nodes_that_have_been_heard_from_lately(world):
    def constraint():
        return settings(world.plan().nodes[BOSS])["NEGOTIATOR_SLOT_CONSTRAINT"]

    assert constraint() == "time() - LastHeardFrom <= 40"
    world.write(execute={"config": {"UPDATE_INTERVAL": 600}})
    assert constraint() == "time() - LastHeardFrom <= 1210"


def test_the_stored_records_have_format_1(world):
    record = json.loads(format_record(world.seen(BOSS).pool_record))
    assert (record["format"], sorted(record)) == (
        1,
        [
            *("barred", "docker_for_jobs", "domain", "format", "guests", "members", "name"),
            *("packages", "revoked", "visitors"),
        ],
    )
    assert sorted(record["members"]["lab/10.0.0.3"]) == [
        *("address", "kinds", "login", "machine", "name", "site", "testbed", "token_id")
    ]
    assert json.loads(format_record(world.seen("execute-1").node_record))["format"] == 1
