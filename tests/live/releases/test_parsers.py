"""What we believe of templates and slots, put to the real parsers of the vendor's releases."""

import os
import re
import runpy
import subprocess

import pytest

from kiso_htcondor.bundled import TRIAL_PROGRAM
from kiso_htcondor.load.statements import parse
from kiso_htcondor.plan import launch
from kiso_htcondor.plan.overrides import holds_the_pool_together
from kiso_htcondor.plan.run_jobs import EXIT_HOOK_FILE
from kiso_htcondor.plan.slots import SLOTS_FILE
from plugins.module_utils.htcondor.accounts import slot_accounts
from tests.live import conda
from tests.unit.plan.world import World

CATEGORIES = ("ROLE", "SECURITY", "FEATURE", "POLICY", "EXPERIMENTAL")


@pytest.fixture(
    params=[*(pytest.param(v, marks=pytest.mark.long) for v in ("24.0", "24.12")), "25"]
)
def trial(request, tmp_path, monkeypatch):
    """The role's own trial, on a node that has only this release's parser."""
    monkeypatch.setenv("PATH", str(conda.htcondor_tools(request.param) / "bin"), os.pathsep)
    module = runpy.run_path(TRIAL_PROGRAM)
    (tmp_path / "root").touch()
    (tmp_path / "system").mkdir()
    paths = {"ROOT_FILE": tmp_path / "root", "SYSTEM_FOLDER": tmp_path / "system"}
    module["try_out"].__globals__.update(paths)
    return module


def templates():
    for category in CATEGORIES:
        listing = subprocess.run(
            ["condor_config_val", "use", category],
            env={**os.environ, "CONDOR_CONFIG": "ONLY_ENV"},
            capture_output=True,
            text=True,
        ).stdout
        yield from (f"{category}:{name}" for name in re.findall(r"(?m)^  (\w+)$", listing))


def vital(trial, text):
    """The settings that hold a pool together, as the parser finds them and as `check` does."""
    answer = trial["users_settings"]({"own": text}, ["own"], [])
    assert "settings" in answer, (text, answer)
    real = parse("".join(f"{setting.name} = x\n" for setting in answer["settings"]))
    return [{s.name for s in found if holds_the_pool_together(s)} for found in (real, parse(text))]


def test_check_knows_every_template(trial):
    every = list(templates())
    assert len(every) > 60
    missed = {}
    for template in every:
        real, known = vital(trial, f"use {template}(1, 2, 3, 4, SUM:5)\n")
        # The table is the sum of all releases, so it may name more than one of them sets.
        if real - known or (known and not real):
            missed[template] = real ^ known
    assert missed == {}


@pytest.mark.parametrize(
    "text",
    [
        "USE Role : submit,EXECUTE personal",
        "use security:Strong, host_based",
        "use feature : StartdCronOneShot(OAUTH, /bin/x, (KRB, 1)), Remote_Config",
        "use feature : ChildCollector(2) GPUs(-extra)",
        "AUTO_USE_SECURITY_Host_Based = 1 > 0",
    ],
)
def test_check_reads_a_use_line_as_the_parser_does(trial, text):
    real, known = vital(trial, text + "\n")
    assert real == known != set()


def test_what_an_include_sets_is_found_with_its_value(trial, tmp_path):
    (tmp_path / "site").write_text("L = WRITE\nALLOW_$(L) = *\nif false\nDENY_READ = *\nendif\n")
    files = {"1-ours": "ALLOW_WRITE = us\nALLOW_READ = us\n", "2": f"include : {tmp_path}/site\n"}
    found = trial["users_settings"](files, ["2"], [])["settings"]
    assert sorted(found) == [("ALLOW_WRITE", "*", "site", 2), ("L", "WRITE", "site", 1)]


def types(*numbers):
    return "".join(f"SLOT_TYPE_{n} = cpus=1\nNUM_SLOTS_TYPE_{n} = 1\n" for n in numbers)


DEFAULT = "slot1_1 slot1_2 slot1_3 probe2"


@pytest.mark.parametrize(
    ("text", "slots"),
    [
        ("", DEFAULT),
        ("MAX_SLOT_TYPES = 3\n" + types(1, 2, 3), "slot1 slot2 slot3 probe4"),
        ("STARTD.MAX_SLOT_TYPES = 1 + 1\n" + types(2), "slot1 probe2"),
        (f"SLOT_TYPE_1 = cpus=64\nif defined NOTHING\n{types(2)}endif", DEFAULT),
        (f"if ! defined NOTHING\n{types(2)}endif", "slot1 probe2"),
        ("NUM_SLOTS_TYPE_1 = 0\nNUM_SLOTS_TYPE_2 =", DEFAULT),
        ("MAX_SLOT_TYPES = 2\n" + types(5), DEFAULT),
        (types(9), "slot1 probe2"),
        (types(1, 10), "slot1 probe2 slot3"),
        ("MAX_SLOT_TYPES = 20\n" + types(20), "probe1 slot2"),
        ("STARTD.NUM_SLOTS_TYPE_3 = $(NUM_CPUS) * 1", "slot1 slot2 probe3"),
        ("use feature : StaticSlots", "slot1 slot2 probe3"),
        ("use FEATURE : partitionableslot(9, 50%)", DEFAULT),
        ("SLOT_TYPE_0_PARTITIONABLE = false", "slot1 slot2 probe3"),
        ("SLOT_TYPE_1_PARTITIONABLE = false", "slot1 probe2"),
        (types(1) + "STARTD_RESOURCE_PREFIX = core", "core1 probe2"),
    ],
)
def test_every_slot_has_an_account_and_the_probe_has_a_slot(trial, tmp_path, text, slots):
    (tmp_path / "own.conf").write_text(f"NUM_CPUS = 2\n{text}\n")
    files = World(tmp_path, execute={"config_file": "own.conf"}).plan().nodes["execute-1"].config
    assert max(files.keys() - {EXIT_HOOK_FILE, *launch.programs()}) == SLOTS_FILE
    values, _ = trial["try_out"](files, [])
    assert slot_accounts(values) == [f"condor-{slot}" for slot in slots.split()]
    if slots == DEFAULT and "use" not in text:
        assert values["SLOT_TYPE_1"] == "auto"


OAUTH = {"box_plugin.py", "gdrive_plugin.py", "onedrive_plugin.py"}
MINE = "FILETRANSFER_PLUGINS = $(FILETRANSFER_PLUGINS), /opt/mine\n"


@pytest.mark.parametrize(
    ("keys", "nodes_own", "dropped", "added"),
    [
        ({}, "", OAUTH, set()),
        ({"execute": {"config_file": "mine.conf"}}, "", OAUTH, {"mine"}),
        ({}, MINE, set(), set()),
        ({"submit": {"config": {"DAEMON_LIST": "$(DAEMON_LIST) CREDD"}}}, "", set(), set()),
        ({"submit": {"config_file": "oauth.conf"}}, "", set(), set()),
    ],
)
def test_only_plugins_that_cannot_work_are_left_out(
    trial, tmp_path, keys, nodes_own, dropped, added
):
    def plugins(files):
        listed = trial["try_out"](files, [])[0]["FILETRANSFER_PLUGINS"]
        return {path.rpartition("/")[2] for path in re.findall(r"[^ ,]+", listed)}

    (tmp_path / "mine.conf").write_text(MINE)
    (tmp_path / "oauth.conf").write_text("use feature : OAUTH\n")
    (tmp_path / "system/10-own").write_text(nodes_own)
    # The parser lists only what a file sets.
    listing = {"0": "FILETRANSFER_PLUGINS = $(FILETRANSFER_PLUGINS) ,\n"}
    before = plugins(listing)
    assert before > OAUTH
    files = World(tmp_path, **keys).plan().nodes["execute-1"].config
    assert plugins({**files, "99": listing["0"]}) == before - dropped | added
