"""No machine is destroyed with files that jobs made in its shared folders or volumes."""

import json

import pytest

from kiso_htcondor.base.errors import PoolError
from kiso_htcondor.load import load
from kiso_htcondor.model.steps import Step
from tests.unit.simulated import fake_roles
from tests.unit.simulated.laptop import E1, E2, S

RESULT = ["/data/result.txt", 12, 1_000]

pytestmark = pytest.mark.parametrize("laptop", ["disposable machines"], indirect=True)


@pytest.fixture
def pool(laptop, monkeypatch):
    """Its execute nodes have `laptop.volumes`."""
    plain, laptop.volumes = laptop._experiment, {"data": "/data:/data"}

    def with_volumes():
        laptop._loaded.clear()
        plain()
        document = json.loads(laptop.path.read_text())
        if laptop.volumes:
            document["deployment"]["htcondor"][-1]["docker_volumes"] = laptop.volumes
        laptop.path.write_text(json.dumps(document))
        return load(laptop.path)

    monkeypatch.setattr(laptop, "_experiment", with_volumes)
    monkeypatch.setitem(fake_roles._ROLES, Step.SHARED_DIRS, lambda *_, **__: None)
    laptop.up()
    return laptop


def go_down(laptop, **force):
    laptop.down(**force)


def leave(laptop, **force):
    laptop.kinds.pop(E2, None)
    laptop.up(**force)


def leave_and_go_down(laptop, **force):
    laptop.kinds.pop(E2, None)
    laptop.down(**force)


ENDINGS = pytest.mark.parametrize("end", [go_down, leave, leave_and_go_down])


@ENDINGS
def test_a_file_keeps_its_machine_until_forced(pool, end):
    pool[E2].job_files = [RESULT]
    with pytest.raises(PoolError, match=r"1 file\(s\) that jobs made in /data") as refused:
        end(pool)
    [finding] = refused.value.findings
    assert (finding.address, finding.evidence) == (E2, "/data/result.txt")
    assert "ssh execute-2 -- sudo tar -cf - -C / -- data >execute-2.tar`" in finding.fix
    assert E2 in pool.recorded()
    assert pool[S].takes_jobs
    end(pool, force=True)
    assert E2 not in pool.world.machines


@ENDINGS
def test_a_file_that_a_run_has_fetched_does_not_count_until_it_changes(pool, end):
    pool[S].fetched_files = [RESULT]
    pool[E2].job_files = [[*RESULT[:2], 2_000]]
    with pytest.raises(PoolError, match="that jobs made"):
        end(pool)
    pool[E2].job_files = [RESULT]
    end(pool)
    assert E2 not in pool.world.machines


@ENDINGS
def test_a_machine_that_is_halted_is_not_empty(pool, end):
    pool[E2].alive = False
    with pytest.raises(PoolError, match="/data cannot be checked"):
        end(pool)
    assert E2 in pool.world.machines


def test_files_still_count_when_the_key_has_left_the_file(pool):
    pool[E1].job_files, pool.volumes = [RESULT], {}
    pool.up()
    with pytest.raises(PoolError, match="that jobs made"):
        pool.down()


def test_new_machines_do_not_answer_for_the_folders_of_destroyed_ones(pool):
    pool.down()
    pool.volumes = {}
    pool.up()
    pool[E2].alive = False
    leave(pool)
    assert E2 not in pool.world.machines


@ENDINGS
def test_a_file_made_during_the_drain_keeps_the_machine(pool, end, monkeypatch):
    def write(world, machine, **_):
        machine.job_files = [RESULT]

    monkeypatch.setitem(fake_roles._ROLES, Step.DRAIN, write)
    with pytest.raises(PoolError, match="that jobs made"):
        leave(pool)
    pool.kinds.pop(E2, None)
    with pytest.raises(PoolError, match="that jobs made"):
        end(pool)
    assert pool[E2].job_files
