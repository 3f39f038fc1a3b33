"""A pool is made, left alone, grown, reconfigured and upgraded."""

from unittest import mock

import pytest

from kiso_htcondor.base.errors import InputError, PoolError
from kiso_htcondor.remote import connect
from tests.unit.simulated.checks import assert_as_in_file, assert_converges, losing_nothing
from tests.unit.simulated.laptop import E1, E2, EXECUTE, NEW, SUBMIT, M, S
from tests.unit.simulated.world import Fault

SET_UP = ["INSTALL", "CONFIGURE", "START"]


def test_a_fresh_pool_is_set_up_and_proven_by_jobs(laptop):
    report = laptop.up()
    assert laptop.steps() == dict.fromkeys([M, S, E1, E2], SET_UP)
    assert_as_in_file(laptop)
    proofs = [node.proof for node in report.nodes]
    assert proofs == ["matched a job", "submitted a job", "ran a job", "ran a job"]


def test_an_unchanged_pool_is_only_asked(pool):
    report = pool.up()
    assert not report.changed
    assert {what for _, what in pool.world.trace} == {"observe", "ads", "dial"}


def test_past_the_limit_on_logins_a_second_pass_begins_with_those_that_are_open(pool, monkeypatch):
    open_channel = mock.Mock(wraps=connect.open_channel)
    monkeypatch.setattr(connect, "open_channel", open_channel)
    monkeypatch.setattr(connect, "OPEN_CONNECTIONS", 3)
    pool.up()
    logins = [call.args[0].host for call in open_channel.call_args_list]
    assert logins[-6:] == [M, S, E1, E2, M, S]  # the look at all, the listing, and the dials


def test_a_node_that_has_restarted_needs_a_new_proof(pool):
    pool[E2].start(pool.world.now)
    assert [node.address for node in pool.up().nodes if node.proof == "ran a job"] == [E2]


def test_growing_disturbs_no_daemon(pool):
    pool.world.submit(S, runs_on=E1)
    pool.kinds = {NEW: [EXECUTE], **pool.kinds}
    with losing_nothing(pool):
        report = pool.up()
    assert pool.steps() == {NEW: SET_UP, M: ["CONFIGURE"]}
    assert_as_in_file(pool)
    names = {node.address: node.name for node in report.nodes}
    assert [names[E1], names[E2], names[NEW]] == ["execute-1", "execute-2", "execute-3"]


def test_a_setting_that_daemons_read_again_restarts_nothing(pool):
    job = pool.world.submit(S, runs_on=E1)
    pool.config[EXECUTE]["RANK"] = "1"
    pool.up()
    assert pool.steps() == {address: ["CONFIGURE", "RELOAD"] for address in (E1, E2)}
    assert job.runs_on == E1
    assert_as_in_file(pool)


def test_a_restart_lets_running_jobs_finish(pool):
    job = pool.world.submit(S, runs_on=E1)
    pool.config[EXECUTE]["NUM_CPUS"] = "2"
    pool.up()
    assert (job.seconds, job.evicted_from) == (0, None)
    assert_as_in_file(pool)


def test_a_job_that_outlasts_the_drain_is_evicted_only_by_force(pool):
    job = pool.world.submit(S, runs_on=E1, seconds=9000)
    pool.config[EXECUTE]["NUM_CPUS"] = "2"
    with pytest.raises(PoolError, match=r"execute-1 .* 1 job\(s\) still run after 600 s"):
        pool.up()
    assert (job.runs_on, pool[E1].settings_on_disk().get("NUM_CPUS")) == (E1, None)
    assert pool[E2].settings_at_start["NUM_CPUS"] == "2"
    pool.up(force=True)
    assert (job.evicted_from, pool[S].queue) == (E1, [job])
    assert_as_in_file(pool)


def test_an_upgrade_goes_in_waves_as_previewed(pool):
    pool.version = "25.0"
    waves = pool.preview().waves
    assert pool.steps() == {}
    assert waves == [["central-manager-1"], ["submit-1"], ["execute-1"], ["execute-2"]]
    pool.up()
    played = [entry for entry in pool.world.trace if entry[1] in ("INSTALL", "START")]
    assert played == [(a, step) for a in (M, S, E1, E2) for step in ("INSTALL", "START")]
    assert_as_in_file(pool)


def test_a_wave_that_fails_ends_the_upgrade(pool):
    pool.version = "25.0"
    pool.world.faults[S, "INSTALL"] = Fault.FAILS
    with pytest.raises(PoolError, match=r"execute-2 .* the upgrade failed on another node"):
        pool.up()
    assert pool.steps().keys() == {M, S}
    assert_converges(pool)


def test_a_wave_whose_daemons_do_not_come_back_ends_the_upgrade(pool):
    pool.version, pool.config[SUBMIT]["SCHEDD_DEBUG"] = "25.0", "crash"
    with pytest.raises(PoolError, match=r"submit-1 .* condor_schedd keeps crashing"):
        pool.up()
    assert pool.steps().keys() == {M, S}


def test_a_new_key_voids_the_old_tokens(pool):
    old = pool[E1].token
    pool.up(rotate_key=True)
    assert_as_in_file(pool)
    pool[E1].token = old
    assert not pool[M].admits(pool[E1], "READ")


def test_a_dead_node_is_named_and_keeps_its_place_while_the_others_change(pool):
    pool[E1].alive = False
    pool.config[EXECUTE]["RANK"] = "1"
    with pytest.raises(PoolError) as failure:
        pool.up()
    assert [(f.node, f.cause) for f in failure.value.findings] == [
        ("execute-1", "it does not answer")
    ]
    assert pool.steps().keys() == {E2}
    assert E1 in pool.recorded()


def test_without_the_manager_only_bare_nodes_are_touched(pool):
    pool[M].alive = False
    pool.kinds[NEW] = pool.kinds.pop(E2)
    with pytest.raises(PoolError, match=r"central-manager-1 .* does not answer"):
        pool.up()
    assert pool.steps() == {NEW: ["INSTALL"]}
    assert pool[E2].daemons


@pytest.mark.parametrize("laptop", ["own machines"], indirect=True)
def test_one_machine_under_two_addresses_is_refused(pool):
    pool.world.machines[NEW], pool.kinds[NEW] = pool[S], [EXECUTE]
    with pytest.raises(InputError, match="execute-3 is the same machine as submit-1"):
        pool.up()
    assert pool.steps() == {}


def test_only_asks_and_changes_no_other_execute_node(pool):
    pool.kinds[NEW], pool.config[EXECUTE]["RANK"] = [EXECUTE], "1"
    done = pool.up_only("execute-3")
    assert {E1, E2}.isdisjoint(address for address, _ in pool.world.trace)
    assert pool.steps() == {NEW: SET_UP, M: ["CONFIGURE"]}
    assert done.proofs["execute-3"] == "ran a job"
    assert pool.recorded() == pool.kinds.keys()


def test_only_keeps_the_proofs_of_the_other_nodes(pool):
    pool.kinds[NEW] = [EXECUTE]
    pool.up_only("execute-3")
    pool.up()
    assert (S, "probe_jobs") not in pool.world.trace


def test_only_lets_no_node_leave(pool):
    pool.kinds[NEW] = [EXECUTE]
    del pool.kinds[E2]
    pool.up_only("execute-1")
    assert E2 in pool.recorded()
    assert pool[M].admits(pool[E2], "ADVERTISE_STARTD")
    assert pool.up().removed == ["host4"]


def test_status_tells_the_states_apart_and_changes_nothing(pool):
    pool.world.submit(S, runs_on=E1)
    pool.world.submit(S)
    report = pool.status()
    assert (report.healthy, report.queue) == (True, {"running": 1, "idle": 1, "held": 0})
    pool[E1].alive, pool[E2].token = False, "lost"
    pool.world.stop(pool[S])
    report = pool.status()
    assert [node.state for node in report.nodes] == ["ready", "stopped", "dead", "missing"]
    assert not report.healthy
    assert "Jobs: unknown" in str(report)
    assert {what for _, what in pool.world.trace} == {"look", "ads"}
