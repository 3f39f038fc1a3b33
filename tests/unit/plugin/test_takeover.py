"""Each test starts the real Kiso afresh, because the takeover happens as it is imported."""

import json
import os
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest

from kiso_htcondor.load import load, pool_schema
from kiso_htcondor.plugin.entry import KEYS
from kiso_htcondor.sites.kiso_record import remember

IMPORT_BUILT_IN = """
from kiso.deployment.htcondor import configuration, installer
BuiltIn = installer.HTCondorInstaller
"""
# `kiso up` without machines: every step but the deployment is left out, and so is its work.
UP = """
import sys
from unittest import mock
from kiso import __main__, task
with (
    mock.patch.object(task, "_init_sites"),
    mock.patch.object(task, "_install_commons"),
    mock.patch("kiso_htcondor.plugin.stages.deploy", lambda entries, env: print("ours", entries)),
):
    __main__.kiso(["up"])
"""
SPY_ON_BUILT_IN = "BuiltIn.__call__ = lambda self, env: print('built-in')\n"
RENAME = "Rename the key `htcondor` to `htcondor_pool`"


def python(code, **env):
    return subprocess.run(
        [sys.executable, "-c", code], env=os.environ | env, capture_output=True, text=True
    )


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_entries_have_every_key_of_the_schema():
    assert set(KEYS) == set(pool_schema()["items"]["properties"])


def test_importing_the_plugin_loads_no_stage():
    code = "import sys, kiso_htcondor.plugin; print(*sys.modules)"
    modules = python(code, KISO_HTCONDOR_TAKEOVER="0").stdout.split()
    assert "kiso_htcondor.plugin" in modules
    heavy = {"ansible", "paramiko", "jsonschema", "kiso_htcondor.commands", "kiso_htcondor.load"}
    assert heavy.isdisjoint(modules)


@pytest.mark.kiso
@pytest.mark.parametrize(
    ("first", "order"),
    [("kiso", ["htcondor", "htcondor_pool"]), ("kiso-htcondor", ["htcondor_pool", "htcondor"])],
)
def test_the_key_is_ours_in_either_load_order(experiment_file, tmp_path, first, order):
    metadata = Path(distribution(first)._path)
    (tmp_path / "first").mkdir()
    (tmp_path / "first" / metadata.name).symlink_to(metadata)
    edit(experiment_file, "- kind: execute\n", "- kind: execute\n      config: {NUM_CPUS: 2}\n")
    show_order = (
        "import json, importlib.metadata as m\n"
        "print(json.dumps([point.name for point in m.entry_points(group='kiso.deployment')]))\n"
    )

    result = python(show_order + UP, PYTHONPATH=str(tmp_path / "first"))

    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout.splitlines()[0]) == order
    assert "{'kind': 'execute', 'labels': ['execute'], 'config': {'NUM_CPUS': 2}}" in result.stdout
    assert RENAME not in result.stderr


@pytest.mark.kiso
def test_the_switch_gives_the_built_in_back(experiment_file):
    result = python(IMPORT_BUILT_IN + SPY_ON_BUILT_IN + UP, KISO_HTCONDOR_TAKEOVER="0")
    assert result.returncode == 0, result.stderr
    assert "built-in" in result.stdout
    assert "ours" not in result.stdout
    assert RENAME not in result.stderr


@pytest.mark.kiso
@pytest.mark.parametrize(
    "change",
    [
        "BuiltIn.install = lambda self, env: None",
        "BuiltIn.check = lambda self, label_to_machines, strict=False: None",
        "BuiltIn.config_type = list[dataclasses.make_dataclass('E', ['kind', ('port', int, 1)])]",
        "BuiltIn.config_type = list[dataclasses.make_dataclass('E', ['kind'], frozen=True)]",
        "BuiltIn.config_type = dict",
    ],
)
def test_a_changed_kiso_starts_warns_and_serves_our_own_key(experiment_file, change):
    edit(experiment_file, "htcondor:", "htcondor_pool:")
    result = python(f"import dataclasses\n{IMPORT_BUILT_IN}{change}\n{UP}")
    assert result.returncode == 0, result.stderr
    assert result.stderr.count(RENAME) == 1
    assert "ours [{'kind': 'central-manager'" in result.stdout


@pytest.mark.kiso
def test_a_changed_kiso_runs_its_installer_only_on_a_pool_that_is_not_ours(experiment_file):
    code = f"{IMPORT_BUILT_IN}{SPY_ON_BUILT_IN}BuiltIn.install = lambda self: None\n{UP}"
    result = python(code)
    assert "built-in" in result.stdout
    assert RENAME in result.stderr

    remember(load(experiment_file), {}, None)
    result = python(code)
    assert result.returncode == 1
    assert "built-in" not in result.stdout
    assert "would restart this pool, and kill its jobs" in result.stderr
    assert "Traceback" not in result.stderr
