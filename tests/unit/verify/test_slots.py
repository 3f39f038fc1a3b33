import pytest

from kiso_htcondor.condor.ads import Ad
from kiso_htcondor.condor.collector import Listing
from kiso_htcondor.on_node.ads import refusal
from kiso_htcondor.verify.slots import closure, judge_closures
from tests.unit.plan.world import World

SLOT = {
    "Machine": "host",
    "Name": "slot1@host",
    "Daemon": "startd",
    "Age": 0,
    "Start": True,
    "TotalSlotCpus": 2,
    "TotalSlotMemory": 900,
    "TotalSlotDisk": 9000,
}
PROBE = SLOT | {"Name": "probe2@host", "KisoProbeSlot": True}


def closed(world, *slots):
    ads = map(Ad.parse, [PROBE, *slots])
    return closure(world.members["execute-1"], Listing(ads, {"execute-1": "host"}, 9))


@pytest.mark.parametrize(
    ("slots", "cause"),
    [
        ([SLOT], None),
        ([SLOT | {"Refuses": "always"}, SLOT], None),
        ([], "it has no slot for them"),
        ([SLOT | {"Draining": True}], "it is drained"),
        ([SLOT | {"TotalSlotMemory": 1}], "its slots have no memory"),
        ([SLOT | {"TotalSlotCpus": 0}], "its slots have no CPUs"),
        ([SLOT | {"TotalSlotMemory": 0}, SLOT | {"Refuses": "always"}], "START is false"),
        ([SLOT | {"Refuses": "now"}], "START is false at present"),
    ],
)
def test_a_node_is_closed_when_none_of_its_job_slots_could_start_a_job(tmp_path, slots, cause):
    found = closed(World(tmp_path), *slots)
    assert (found and found.finding.cause.removeprefix("it takes no jobs: ")) == cause


def test_only_lasting_closures_of_every_node_break_the_pool(tmp_path):
    world = World(tmp_path)
    always, now = (closed(world, SLOT | {"Refuses": when}) for when in ("always", "now"))

    def broken(*closures):
        by_name = dict(zip(("execute-1", "execute-2"), closures, strict=False))
        return {finding.broken for finding in judge_closures(world.pool, by_name)}

    assert broken(always, always) == {True}
    assert broken(always) == broken(always, now) == {False}


@pytest.mark.parametrize(
    ("slot", "expected"),
    [
        ({"Start": False}, "always"),
        ({"Start": "/Expr(StartJobs)/", "StartJobs": False}, "always"),
        ({"Start": '/Expr(Site == "time")/', "Site": "state"}, "always"),
        ({"Start": "/Expr(Quiet)/", "Quiet": "/Expr(KeyboardIdle > 900)/"}, "now"),
        ({"Start": "/Expr(time() > 4000000000)/"}, "now"),
    ],
)
def test_a_false_start_lasts_unless_it_rests_on_something_that_changes(slot, expected):
    assert refusal(slot) == expected
