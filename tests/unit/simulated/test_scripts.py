"""`software: shell`, on simulated machines."""

import pytest

from kiso_htcondor.base.errors import InputError, PoolError
from kiso_htcondor.inventory.identities import as_remembered
from kiso_htcondor.reconcile.scripts import name_skipped_software
from kiso_htcondor.sites.sites import Sites
from tests.unit.simulated.checks import changes_of
from tests.unit.simulated.editing import edit_file
from tests.unit.simulated.laptop import E1, E2, EXECUTE, NEW, SUBMIT, M, S

pytestmark = pytest.mark.parametrize("laptop", ["own machines"], indirect=True)


@pytest.fixture
def scripts(laptop):
    def scripts(*items, **software):
        shell = [{"labels": labels, "script": text} for labels, text in items]
        edit_file(laptop, lambda document: document.update(software={"shell": shell, **software}))

    return scripts


def ran(laptop):
    machines = laptop.world.machines.items()
    return {a: log.decode().split() for a, m in machines if (log := m.files.get("/log"))}


def test_each_text_runs_once_on_each_node_that_has_its_label(laptop, scripts):
    scripts(([EXECUTE, SUBMIT], "a"), ([EXECUTE], "b"), ([EXECUTE], "a"))
    laptop.up()
    assert ran(laptop) == {S: ["a"], E1: ["a", "b"], E2: ["a", "b"]}
    assert not laptop.up().changed

    laptop.kinds[NEW] = [EXECUTE]
    scripts(([EXECUTE], "edited"), ([EXECUTE, SUBMIT], "a"))
    [change] = changes_of(laptop.preview())["execute-1"]
    assert change.startswith("run the script at ")
    assert laptop.up().changed
    assert laptop.steps()[E1] == ["SCRIPTS"]
    assert (ran(laptop)[E1], ran(laptop)[NEW]) == (["a", "b", "edited"], ["edited", "a"])


def test_a_failure_fails_up_and_the_node_takes_no_job(laptop, scripts):
    scripts(([EXECUTE], "a"), ([EXECUTE], "3"), ([EXECUTE], "b"))
    with pytest.raises(PoolError, match=r"the script at .*experiment.yml:\d+ failed"):
        laptop.up()
    assert not laptop[E1].daemons
    scripts(([EXECUTE], "a"), ([EXECUTE], "mended"), ([EXECUTE], "b"))
    laptop.up()
    assert ran(laptop)[E1] == ["a", "mended", "b"]


def test_a_script_beside_a_new_key_rotates_it_once(pool, scripts):
    scripts(([EXECUTE], "a"))
    pool.up(rotate_key=True)
    assert pool.steps()[M].count("CONFIGURE") == 1


def test_a_machine_in_no_pool_runs_its_scripts_unless_a_pool_is_chosen(pool, scripts):
    pool.kinds[NEW] = ["database"]
    scripts((["database"], "a"))
    pool.up(pool.status().pools[0].name)
    assert any("database-1 are skipped" in line for line in pool.progress.lines)
    assert ran(pool) == {}
    assert pool.up().changed
    assert not pool.up().changed
    assert (ran(pool), pool[NEW].version) == ({NEW: ["a"]}, None)


def test_a_rehearsal_skips_them_and_all_that_is_skipped_is_named(laptop, scripts):
    scripts(([EXECUTE], "a"), ollama=[{"labels": [EXECUTE]}])
    declared, _ = laptop.begin()
    sites = Sites(declared, local=True)
    rehearsed = as_remembered(declared, declared.nodes, sites)
    assert not any(member.scripts for member in rehearsed.members)
    name_skipped_software(declared, rehearsed, sites, laptop.progress)
    script, ollama = laptop.progress.lines
    assert f"{declared.scripts[0].place} is skipped: a rehearsal" in script
    assert "`software: ollama` is skipped" in ollama


@pytest.mark.parametrize(
    ("item", "words"),
    [
        ({"labels": ["exceute"], "script": "a"}, "did you mean"),
        ({"labels": [EXECUTE]}, "`script`"),
        ({"labels": [EXECUTE], "script": ["a"]}, "`script`"),
        ({"labels": [EXECUTE], "script": "a", "executible": "sh"}, "`executable`"),
        ({"labels": [[]], "script": "a"}, "labels"),
        ("echo", "shell"),
    ],
    ids=str,
)
def test_a_mistake_is_named_with_its_line(laptop, item, words):
    edit_file(laptop, lambda document: document.update(software={"shell": [item]}))
    with pytest.raises(InputError, match=words) as refusal:
        laptop.up()
    assert all(problem.place.line for problem in refusal.value.problems)
    assert laptop.world.trace == []
