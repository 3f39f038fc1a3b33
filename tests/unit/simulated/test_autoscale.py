"""The controller, and the other commands beside it, on simulated machines."""

import contextlib
import json

import pytest

from kiso_htcondor.autoscale.controller import Controller
from kiso_htcondor.base.errors import InputError, PoolError
from kiso_htcondor.commands.revoke import lift_revocation, revoke_holder
from kiso_htcondor.model import node_files
from kiso_htcondor.on_node import power
from kiso_htcondor.pool import LivePool
from kiso_htcondor.remote.connect import Connections
from tests.unit.simulated import fake_power
from tests.unit.simulated.checks import changes_of
from tests.unit.simulated.editing import edit_file
from tests.unit.simulated.fake_provider import API
from tests.unit.simulated.fakes import Clock
from tests.unit.simulated.laptop import E1, E2, EXECUTE, SUBMIT, M, S
from tests.unit.simulated.machine import CRASH, UNPARSABLE, Machine
from tests.unit.simulated.world import Fault, Killed

pytestmark = pytest.mark.parametrize("laptop", ["own machines"], indirect=True)


class Running:
    """A controller that does each transition at once, and a negotiator between its looks."""

    def __init__(self, laptop):
        self.laptop, self.said = laptop, []
        now = laptop.world.now
        experiment, sites = laptop.begin()
        laptop.world.now = now
        live = LivePool(Connections(), locks=None)
        self.controller = Controller(live, experiment, sites, self.said.append, self._at_once)

    def _at_once(self, work):
        work()
        if self.controller._bug:
            raise self.controller._bug

    def go_on(self, seconds):
        world = self.laptop.world
        end = world.now + seconds
        while world.now < end:
            self.controller.tick()
            negotiate(self.laptop)
        return self

    def actions(self, address):
        name = {E1: "execute-1", E2: "execute-2"}[address]
        return [decision.action for decision in self.said if decision.node == name]


def negotiate(laptop):
    world = laptop.world
    workers = [m for m, daemon in world.advertised(laptop[M]) if daemon == "startd"]
    for job in laptop[S].queue:
        free = (m.address for m in workers if len(world.running_on(m)) < fake_power.CPUS)
        job.runs_on = job.runs_on or next(free, None)


def alive(laptop):
    return [address for address in (E1, E2) if laptop[address].alive]


def states(laptop):
    return [node.state for node in laptop.status().nodes[2:]]


@pytest.fixture
def scaled(laptop, tmp_path, monkeypatch):
    (tmp_path / "manager").mkdir()
    for name in ("time", "tool_output"):
        monkeypatch.setattr(power, name, None)
    fakes = {
        "on_node.power.STATE": tmp_path / "manager",
        "on_node.power.LEASE": tmp_path / "lease",
        # No heartbeat runs here, and a simulated step takes a whole second.
        "on_node.power.LEASE_SECONDS": 100,
        "sites.ssh.switch": lambda *command, **keys: fake_power.switch(
            laptop.world, *command, **keys
        ),
        "reconcile.switching.time": Clock(laptop),
        "autoscale.controller._RETRY_SECONDS": 0,
        "autoscale.transitions.keep_setups": lambda *_: None,
    }
    for name, fake in fakes.items():
        monkeypatch.setattr(f"kiso_htcondor.{name}", fake)
    laptop.world.machines[API] = Machine(API)
    laptop.autoscale = {"idle_seconds": 20, "timeout_seconds": 30}
    laptop.up()
    return laptop


@pytest.fixture
def asleep(scaled):
    Running(scaled).go_on(90).controller.close()
    assert alive(scaled) == []
    return scaled


def test_nodes_wake_for_jobs_and_sleep_down_to_min(asleep):
    running = Running(asleep)
    jobs = [asleep.world.submit(S) for _ in range(5)]
    running.go_on(150)
    assert sorted(job.runs_on for job in jobs) == [E1] * 4 + [E2]
    asleep.autoscale["min"] = 1
    asleep.begin()
    asleep.world.finish(jobs)
    running.go_on(150)
    assert len(alive(asleep)) == 1
    assert sorted(states(asleep)) == ["asleep", "ready"]
    assert not [job for job in jobs if job.evicted_from]


def test_up_and_its_preview_ask_no_sleeper_and_the_pool_is_healthy(asleep):
    asleep.config[EXECUTE] = {"WORD": "new"}
    assert changes_of(asleep.preview())["execute-1"] == ["take the change when it wakes"]
    assert [node.proof for node in asleep.up(rotate_key=True).nodes[2:]] == [
        "asleep; gets the change when it wakes"
    ] * 2
    assert {address for address, _ in asleep.world.trace} == {M, S}
    assert asleep.status().healthy
    assert {address for address, _ in asleep.world.trace} == {M, S}

    job = asleep.world.submit(S)
    Running(asleep).go_on(60)
    assert asleep[job.runs_on].settings_at_start["WORD"] == "new"


def test_a_setting_that_sleepers_could_not_parse_changes_nothing(asleep):
    asleep.config[EXECUTE] = {"WORD": UNPARSABLE}
    for command in (asleep.preview, asleep.up):
        with pytest.raises(InputError, match="HTCondor rejects this line"):
            command()
        assert asleep.steps() == {}


def test_a_node_that_was_stopped_by_hand_is_woken_as_previewed(asleep):
    asleep.up(wake=True)
    asleep[E1].alive = False
    assert changes_of(asleep.preview())["execute-1"] == ["wake it, and bring it up to date"]
    assert alive(asleep) == [E2]
    asleep.up()
    assert alive(asleep) == [E1, E2]


@pytest.mark.parametrize("change", ["min", "wake", "no autoscale"])
def test_up_wakes_what_it_needs(asleep, change):
    asleep.autoscale = None if change == "no autoscale" else {"min": int(change == "min")}
    proofs = [node.proof for node in asleep.up(wake=change == "wake").nodes[2:]]
    assert proofs == ["ran a job", "asleep" if change == "min" else "ran a job"]
    assert states(asleep) == ["ready", "asleep" if change == "min" else "ready"]


def test_a_dead_node_is_not_taken_for_a_sleeping_one(scaled):
    scaled[E1].alive = False
    assert states(scaled) == ["dead", "ready"]
    scaled.world.broken_switches.add(("on", E1))
    with pytest.raises(PoolError, match="`on` command failed"):
        scaled.up()


def test_an_edit_that_up_has_not_applied_reaches_no_node(asleep):
    running = Running(asleep)
    asleep.config[SUBMIT] = asleep.config[EXECUTE] = {"WORD": "draft"}
    asleep.begin()
    job = asleep.world.submit(S)
    running.go_on(60)
    assert "WORD" not in asleep[job.runs_on].settings | asleep[S].settings
    running.controller.close()
    assert [decision.action for decision in Running(asleep).go_on(20).said] == ["hold"]


def test_a_controller_follows_up_and_holds_back_after_a_rollback(asleep):
    running = Running(asleep)
    asleep.config[SUBMIT] = {"WORD": "new"}
    asleep.up()
    job = asleep.world.submit(S)
    running.go_on(60)
    assert (job.runs_on, asleep[S].settings["WORD"]) == (E1, "new")

    asleep.config["central-manager"] = {"NEGOTIATOR_DEBUG": CRASH}
    with pytest.raises(PoolError, match="put back"):
        asleep.up()
    for _ in range(4):
        asleep.world.submit(S)
    assert running.go_on(60).said[-1].action == "hold"
    assert "negotiator" in asleep[M].daemons


@pytest.mark.parametrize("fault", ["start", "join"])
def test_a_failing_node_is_stopped_tried_with_back_off_and_left_alone(asleep, fault):
    if fault == "start":
        asleep.world.broken_switches.add(("on", E1))
    else:
        asleep[E1].version = None
        asleep.world.always_failing.add((E1, "INSTALL"))
    jobs = [asleep.world.submit(S) for _ in range(8)]
    running = Running(asleep).go_on(1500)
    assert running.actions(E1).count("wake") == running.actions(E1).count("asleep") == 5
    assert running.actions(E1).count("give-up") == 1
    assert (alive(asleep), sum(job.runs_on == E2 for job in jobs)) == ([E2], 4)
    times = [moment for moment, node, is_on in power.history() if node.endswith(E1)][2:]
    rests = [on - off for off, on in zip(times[1::2], times[2::2], strict=False)]
    assert all(rest >= least for rest, least in zip(rests, (5, 15, 45, 135), strict=True))
    status = asleep.status()
    assert not status.healthy
    assert "it failed to wake 5 times, so it is left alone: " in status.nodes[2].cause

    asleep.world.broken_switches.clear()
    asleep.world.always_failing.clear()
    asleep.up()
    assert states(asleep) == ["ready", "ready"]


def test_a_machine_that_will_not_stop_is_reported(scaled):
    scaled.world.broken_switches.add(("off", E1))
    running = Running(scaled).go_on(600)
    assert running.actions(E1).count("failure") == 5
    assert "it failed to stop 5 times, and may still be running" in scaled.status().nodes[2].cause


@pytest.mark.parametrize(("address", "daemon"), [(S, "schedd"), (M, "collector")])
def test_what_cannot_be_read_stops_nothing(scaled, address, daemon):
    scaled[address].daemons -= {daemon}
    running = Running(scaled).go_on(300)
    assert alive(scaled) == [E1, E2]
    assert [d.action for d in running.said if "cannot be read" in d.reason] == ["hold"]


def test_a_silent_node_is_stopped_only_once_no_job_is_on_it(scaled):
    job = scaled.world.submit(S, runs_on=E1)
    running = Running(scaled).go_on(10)
    scaled[E1].alive = False
    assert running.go_on(400).actions(E1) == []
    scaled.world.finish([job])
    assert running.go_on(30).actions(E1) == ["sleep", "asleep"]


def test_a_revoked_node_is_not_woken(asleep):
    revoke_holder(*asleep.begin(), asleep.progress, "execute-1")
    for _ in range(8):
        asleep.world.submit(S)
    Running(asleep).go_on(100)
    assert alive(asleep) == [E2]


def test_up_wakes_no_revoked_node_and_one_that_is_let_back_takes_jobs(asleep):
    revoke_holder(*asleep.begin(), asleep.progress, "execute-1")
    asleep.up(wake=True)
    assert alive(asleep) == [E2]
    assert list(power.kept("slots", [f"lab/{E1}", f"lab/{E2}"])) == [f"lab/{E2}"]
    lift_revocation(*asleep.begin(), asleep.progress, "execute-1")
    assert asleep.up().nodes[2].proof == "ran a job"
    jobs = [asleep.world.submit(S) for _ in range(8)]
    Running(asleep).go_on(100)
    assert {job.runs_on for job in jobs} == {E1, E2}


def test_slots_that_visitors_hold_are_neither_free_nor_idle(asleep):
    asleep.autoscale["min"] = 1
    asleep.up()
    asleep.world.machines[fake_power.VISITOR] = Machine(fake_power.VISITOR)
    for _ in range(fake_power.CPUS):
        asleep.world.submit(fake_power.VISITOR, runs_on=E1)
    running, job = Running(asleep), asleep.world.submit(S)
    running.go_on(60)
    assert job.runs_on == E2
    asleep.world.finish([job])
    running.go_on(200)
    assert (alive(asleep), running.actions(E1)) == ([E1], [])


def behind_e1(document):
    for machine in document["sites"][0]["resources"]["machines"]:
        machine |= {"gateway": f"me@{E1}"} if machine["address"] != E1 else {}


@pytest.mark.parametrize("known_by", ["the file", "logins"])
def test_a_gateway_never_sleeps_nor_does_down_stop_it(scaled, known_by):
    if known_by == "the file":
        edit_file(scaled, behind_e1)
    else:
        scaled.world.reached_from[E2] = E1
    scaled.up()
    assert any("execute-1 never sleeps" in line for line in scaled.progress.lines)
    running = Running(scaled).go_on(200)
    running.controller.finish(wind_down=True)
    running.controller.close()
    assert (alive(scaled), running.actions(E1)) == ([E1], [])
    assert "end" not in [decision.action for decision in running.said]
    scaled.up()  # which does not see the node behind it
    Running(scaled).go_on(200).controller.close()
    assert alive(scaled) == [E1]
    scaled.down()
    assert alive(scaled) == [E1]


def test_a_gateway_counts_towards_min_and_sleeps_once_it_is_none(scaled):
    scaled.autoscale["min"] = 1
    scaled.world.reached_from[E1] = E2
    scaled.up()
    Running(scaled).go_on(200).controller.close()
    assert alive(scaled) == [E2]
    scaled.autoscale["min"] = 0
    scaled.world.reached_from.clear()
    scaled.up(wake=True)
    Running(scaled).go_on(200)
    assert alive(scaled) == []


def test_a_gateway_that_no_up_has_recorded_is_kept(scaled):
    """As on Chameleon, all are reached through an address that the file gives to no node."""
    edit_file(scaled, lambda document: document["sites"][0].update(gateway="203.0.113.9"))
    scaled.up()
    scaled.world.reached_from = dict.fromkeys((M, S, E1, E2), E2)
    running = Running(scaled).go_on(400)
    assert (alive(scaled), running.actions(E2)) == ([E2], ["sleep", "keep"])


def test_up_starts_a_stopped_gateway_before_it_asks_the_manager(asleep):
    edit_file(asleep, behind_e1)
    asleep.up()
    assert asleep.world.trace.index((API, "on")) < asleep.world.trace.index((M, "observe"))
    assert states(asleep) == ["ready", "asleep"]


def test_a_node_that_wakes_bare_runs_its_scripts_before_any_job(scaled):
    edit_file(
        scaled, lambda d: d.update(software={"shell": [{"labels": [EXECUTE], "script": "tools"}]})
    )
    scaled.up()
    Running(scaled).go_on(90).controller.close()
    scaled[E1].files, scaled[E1].version = {}, None
    jobs = [scaled.world.submit(S) for _ in range(8)]
    Running(scaled).go_on(150)
    assert {job.runs_on for job in jobs} == {E1, E2}
    assert [scaled[each].files["/log"] for each in (E1, E2)] == [b"tools\n"] * 2
    steps = scaled.steps()[E1]
    assert steps.index("INSTALL") < steps.index("SCRIPTS") < steps.index("START")


def test_a_second_controller_does_nothing_until_the_first_is_gone(asleep):
    first, second = Running(asleep).go_on(5), Running(asleep)
    job = asleep.world.submit(S)
    assert [decision.action for decision in second.go_on(50).said] == ["stand-by"]
    second.go_on(100)
    assert job.runs_on
    assert first.go_on(5).said[-1].action == "stand-by"


def test_a_sleeper_that_leaves_the_file_is_not_asked(asleep):
    del asleep.kinds[E2]
    assert asleep.up().removed == ["host4"]
    assert E2 not in {address for address, _ in asleep.world.trace}
    record = json.loads(asleep[M].state(node_files.POWER_RECORD))
    assert list(record["nodes"]) == [f"lab/{E1}"]


def test_down_wakes_cleans_and_stops_and_can_be_repeated(asleep):
    assert len(asleep.down().cleaned) == 4
    assert (alive(asleep), asleep[E1].files, asleep[E1].version) == ([], {}, None)
    assert asleep.down().cleaned == []
    assert [node.proof for node in asleep.up().nodes[2:]] == ["ran a job"] * 2


@pytest.mark.long
@pytest.mark.parametrize("fault", [Fault.KILLED, Fault.FAILS], ids=lambda fault: fault.name)
def test_a_fault_at_any_step_loses_no_job_and_leaves_no_machine_running(asleep, fault):
    def cycle(running, job):
        running.go_on(1)
        if job.runs_on:
            asleep.world.finish([job])
            running.go_on(45)

    saved, position = asleep.save(), 0
    while True:
        asleep.restore(saved)
        running, job = Running(asleep), asleep.world.submit(S)
        asleep.world.trace.clear()
        asleep.world.faults[position] = fault
        with contextlib.suppress(Killed):
            cycle(running, job)
        if asleep.world.faults:
            break
        asleep.world.sleep(100)
        successor = Running(asleep).go_on(100)
        assert job.runs_on or not job.seconds, position
        assert not job.evicted_from, position
        asleep.world.finish([job])
        successor.go_on(130)
        assert alive(asleep) == [], position
        position += 1
    assert position > 40
    assert alive(asleep) == []
