"""The module that runs scripts, with real shells."""

import getpass
import os
import pwd
import shutil

import pytest

from tests.unit.roles.importing import import_module, result_of

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("runuser"), reason="needs root and runuser"
)


@pytest.fixture
def role(tmp_path, monkeypatch):
    role = import_module("htcondor_scripts", monkeypatch, tmp_path / "node")
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(role, "FOLDER", str(tmp_path / "tmp"))
    monkeypatch.setattr(role, "account", lambda: pwd.getpwnam(getpass.getuser()))
    return role


def script(name, text, executable="/bin/sh"):
    return {"id": name, "name": name, "executable": executable, "text": text}


def test_a_failure_ends_the_run_and_only_what_succeeded_is_not_run_again(role, tmp_path):
    first, last = (script(name, f"echo {name} >>log") for name in ("first", "last"))
    failing = script("second", "seq 5000; printf 'caf\\351' >&2; false; echo on", "/bin/sh -e")
    result = result_of(role.run_new, scripts=[first, failing, last])
    assert result["msg"] == "second failed with exit status 1"
    assert result["evidence"].splitlines() == [*map(str, range(4992, 5001)), "caf\ufffd"]
    assert result_of(role.run_new, scripts=[first, last, last])["changed"]
    assert result_of(role.run_new, scripts=[first, last])["changed"] is False
    assert {p.name: p.read_text() for p in (tmp_path / "tmp").iterdir()} == {"log": "first\nlast\n"}


def test_a_script_gets_no_input_and_may_leave_a_daemon(role, tmp_path):
    daemon = "cat; (for _ in $(seq 300); do [ -e go ] && break; sleep 0.1; done; touch ended) &"
    assert result_of(role.run_new, scripts=[script("daemon", daemon)])["changed"]
    assert result_of(role.run_new, scripts=[script("next", "test ! -e ended; touch go", "sh -e")])[
        "changed"
    ]


def test_a_missing_executable_is_named(role):
    assert (
        "/bin/absent"
        in result_of(role.run_new, scripts=[script("one", "", "/bin/absent")])["evidence"]
    )


def test_the_state_folder_is_open_under_any_umask(role):
    role.DONE.parent.rmdir()
    result_of(role.run_new, scripts=[])
    assert role.DONE.parent.stat().st_mode & 0o777 == 0o755


def test_check_mode_names_only_new_scripts_and_runs_none(role, tmp_path):
    old, new = script("old", "true"), script("new", "touch ran")
    result_of(role.run_new, scripts=[old])
    predicted = result_of(role.run_new, check_mode=True, scripts=[old, new])
    assert (predicted["changed"], predicted["diff"]) == (True, [{"prepared": "run new\n"}])
    assert not (tmp_path / "tmp/ran").exists()
    assert result_of(role.run_new, scripts=[old, new]) == predicted
