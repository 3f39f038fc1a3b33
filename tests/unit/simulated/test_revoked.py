"""A revoked node stays out until `revoke --undo`, on simulated machines."""

import json

import pytest

from kiso_htcondor.base.errors import InputError, PoolError
from kiso_htcondor.commands.invite import invitation_for, invite
from kiso_htcondor.commands.revoke import lift_revocation, revoke_holder
from kiso_htcondor.model import node_files
from tests.unit.simulated.checks import assert_converges, changes_of
from tests.unit.simulated.laptop import E1, E2, EXECUTE, MANAGER, NEW, SUBMIT, M, S

pytestmark = pytest.mark.parametrize("laptop", ["own machines"], indirect=True)


def revoke(laptop, name):
    revoke_holder(*laptop.begin(), laptop.progress, name)


def undo(laptop, name):
    lift_revocation(*laptop.begin(), laptop.progress, name)


def in_pool(laptop):
    return {machine.address for machine, _ in laptop.world.advertised(laptop[M])}


def denied(machine):
    return machine.settings.get("DENY_READ", "")


COMMANDS = {
    "up": lambda laptop: laptop.up(),
    "up --force --wake": lambda laptop: laptop.up(force=True, wake=True),
    "rotate-key": lambda laptop: laptop.up(rotate_key=True),
    "invite": lambda laptop: invite(
        *laptop.begin(),
        laptop.progress,
        invitation_for("friend", ["execute"], 1),
        laptop.path.with_name("friend.token"),
    ),
}


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_it_gets_nothing_until_undo_and_then_a_new_token(pool, command):
    before = dict(pool[E1].files)
    revoke(pool, "execute-1")
    command(pool)
    pool.up()
    assert (in_pool(pool), pool[E1].files) == ({M, S, E2}, before)

    undo(pool, "execute-1")
    assert E1 not in in_pool(pool)
    assert_converges(pool)
    assert pool[E1].files[node_files.TOKEN] != before[node_files.TOKEN]


@pytest.mark.parametrize("alive", [True, False])
def test_the_pool_is_ready_without_it_and_says_so(pool, alive):
    revoke(pool, "execute-1")
    pool[E1].alive = alive
    assert {node.name: node.proof for node in pool.up().nodes}["execute-1"] == "revoked"
    assert any("revoke --undo execute-1" in line for line in pool.progress.lines)
    assert not any(changes_of(pool.preview()).values())
    status = pool.status()
    assert (status.healthy, status.nodes[2].state) == (True, "revoked")


@pytest.mark.parametrize(
    ("names", "verb"), [(["submit-1"], "submit"), (["execute-1", "execute-2"], "run")]
)
def test_a_pool_that_cannot_do_without_it_is_not_ready(pool, names, verb):
    for name in names:
        revoke(pool, name)
    with pytest.raises(PoolError, match=f"leaves no node to {verb} jobs"):
        pool.up()
    assert (in_pool(pool) & {S, E1, E2}, pool.status().healthy) == (
        {E1, E2} if verb == "submit" else {S},
        False,
    )


def test_it_stays_out_when_it_leaves_the_file_and_comes_back(pool):
    revoke(pool, "execute-2")
    del pool.kinds[E2]
    pool.up()
    pool.kinds[E2] = [EXECUTE]
    pool.up()
    assert E2 not in in_pool(pool)
    undo(pool, "execute-2")
    assert_converges(pool)


def test_one_that_the_first_release_revoked_stays_out(pool):
    revoke(pool, "execute-1")
    record = json.loads(pool[M].state(node_files.POOL_RECORD))
    del record["barred"]
    pool[M].files[f"{node_files.STATE_FOLDER}/{node_files.POOL_RECORD}"] = json.dumps(
        record
    ).encode()
    pool.up(rotate_key=True)
    pool.up()
    assert E1 not in in_pool(pool)


def test_undo_of_a_node_that_is_not_revoked_names_those_that_are(pool):
    revoke(pool, "execute-1")
    with pytest.raises(InputError, match=r"(?s)execute-2 is not revoked.*execute-1"):
        undo(pool, "execute-2")


@pytest.fixture
def queues(laptop):
    laptop.kinds |= {M: [MANAGER, SUBMIT], NEW: [SUBMIT]}
    laptop.up()
    return laptop


def name_of(laptop, address):
    return next(node.name for node in laptop.status().nodes if node.address == address)


def test_the_other_queues_deny_a_submit_node_at_once_and_until_undo(queues):
    name = name_of(queues, S)
    revoke(queues, name)
    assert S not in {address for address, _ in queues.world.trace}
    assert all("host2@readers.kiso-htcondor/*" in denied(queues[each]) for each in (M, NEW))
    assert not queues.up().changed
    queues.up_only("execute-1")  # as for a node that wakes
    assert S not in in_pool(queues)

    keys = {path: key for path, key in queues[NEW].files.items() if "/queue-" in path}
    undo(queues, name)
    assert_converges(queues)
    assert [denied(queues[each]) for each in (M, NEW)] == ["", ""]
    assert keys
    assert not keys.items() & queues[NEW].files.items()


def test_a_queue_that_cannot_be_told_fails_the_command_which_can_be_repeated(queues):
    name = name_of(queues, S)
    queues[NEW].alive = False
    with pytest.raises(PoolError, match=f"{name} may still read its queue") as failure:
        revoke(queues, name)
    assert [finding.address for finding in failure.value.findings] == [NEW]
    assert S not in in_pool(queues)
    queues[NEW].alive = True
    revoke(queues, name)
    assert "host2@" in denied(queues[NEW])
