from kiso_htcondor.accounting.jobs import Attempt, Job
from kiso_htcondor.on_node.files import Entry
from kiso_htcondor.runs.fetch.collisions import place


def placed(own, *jobs, usual=(), streams=None):
    """Each job is the ids that it has had, and they ended in this order."""
    entries = [
        [Entry(name, "file", "empty" not in name, 0, 0o644, "", 0, name) for name in names]
        for names in (usual, own)
    ]
    job_log = [
        Job(ids[-1], ended=when, attempts=[Attempt(each, None, None, 0) for each in ids])
        for when, ids in enumerate(jobs, 1)
    ]
    done = place(*entries, job_log, streams or {})
    return {entry.name: entry.source for entry in done.entries}, done.collided


def test_a_copy_arrives_only_if_another_job_wrote_that_name():
    own = ["1.0/copies/a", "1.1/copies/a", "1.1/copies/b", "1.0/only/d/x", "1.1/only/d/x"]
    assert placed(own, ["1.1"], ["1.0"], usual=["a", "b"]) == (
        {"a": "a", "b": "b", "d/x": "1.0/only/d/x"}
        | {f"jobs/{job}/a": f"{job}/copies/a" for job in ("1.0", "1.1")}
        | {f"jobs/{job}/d/x": f"{job}/only/d/x" for job in ("1.0", "1.1")},
        ["a", "d/x"],
    )


def test_a_job_that_ran_again_replaces_its_own_files():
    own = ["10.0/only/d/x", "9.0/only/d/x", "9.0/only/d/early", "8.0/only/d/forgotten"]
    assert placed(own, ["9.0", "10.0"]) == (
        {"d/x": "10.0/only/d/x", "d/early": "9.0/only/d/early"},
        [],
    )


def test_streams_take_their_usual_names_and_empty_ones_do_not_collide():
    streams = {"out": {"1.0": "out", "1.1": "out"}}
    own = ["1.0.out", "1.1.out", "1.0/copies/empty", "1.1/copies/empty"]
    assert placed(own, ["1.0"], ["1.1"], usual=["out"], streams=streams) == (
        {"out": "1.1.out", "jobs/1.0/out": "1.0.out", "jobs/1.1/out": "1.1.out"},
        ["out"],
    )
