import base64
import errno

import pytest

from plugins.module_utils.htcondor.changes import Changes
from tests.unit.roles.importing import import_module, move_paths


@pytest.fixture
def role(tmp_path, monkeypatch):
    module = import_module("htcondor_configure", monkeypatch, tmp_path)
    move_paths(module.trial, monkeypatch, tmp_path)
    for folder in (module.CONFIG, module.OWN_KEYS):
        folder.mkdir(exist_ok=True)
    return module


def replace(role, files, set_aside=(), changes=None, **params):
    usual = {"signing_key": "", "own_keys": {}, "token": "", "records": {}, "discard": []}
    given = {**usual, "takes": "reconfig", "files": files, **params}
    return role.replace_files(changes or Changes(), given, list(set_aside))


def config(role):
    return {path.name: path.read_text() for path in role.CONFIG.glob("[!.]*")}


def test_the_files_become_the_whole_folder_and_only_root_reads_secrets(role):
    replace(role, {"10": "A = 1", "50": "B = 1"}, signing_key=base64.b64encode(b"k"), token="t")
    assert {path.stat().st_mode & 0o777 for path in (role.SIGNING_KEY, role.TOKEN)} == {0o600}
    assert replace(role, {"10": ""})
    assert config(role) == {"10": ""}
    assert not role.SIGNING_KEY.exists()
    assert not role.TOKEN.exists()


def test_a_full_disk_leaves_the_old_configuration_whole(role, monkeypatch):
    replace(role, {"10": "old", "50": "old"}, takes="nothing")
    write = role.write_draft

    def fill_up(path, *more, **options):
        if path.name == "50":
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, *more, **options)

    monkeypatch.setattr(role, "write_draft", fill_up)
    with pytest.raises(OSError, match="No space"):
        replace(role, {"10": "new", "50": "new"})
    assert config(role) == {"10": "old", "50": "old"}
    assert not role.pending.PENDING.exists()


def test_a_restart_that_is_owed_outlives_a_milder_change(role):
    replace(role, {"10": "1"}, takes="restart")
    replace(role, {"10": "2"}, takes="reconfig")
    assert role.pending.PENDING.read_text() == "restart"


def test_a_file_that_is_set_aside_twice_keeps_both_texts(role):
    for text in ("first edit", "second edit"):
        (role.CONFIG / "10").write_text(text)
        replace(role, {"10": "ours"}, [role.CONFIG / "10"])
    kept = (role.STATE / "set-aside").rglob("10*")
    assert sorted(path.read_text() for path in kept) == ["first edit", "second edit"]
    assert config(role) == {"10": "ours"}


def test_check_mode_shows_the_real_runs_diff_without_a_secret_and_writes_nothing(role, tmp_path):
    def disk():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    replace(
        role, {"10": "A = 1", "50": ""}, signing_key=base64.b64encode(b"secret"), token="secret"
    )
    role.TOKEN.chmod(0o644)
    before, predicted, made = disk(), Changes(check_mode=True), Changes()
    assert replace(role, {"10": "A = 2"}, changes=predicted, token="another secret")
    assert disk() == before
    replace(role, {"10": "A = 2"}, changes=made, token="another secret")
    assert predicted.diff == made.diff
    assert (made.diff[0]["before"], made.diff[0]["after"]) == ("A = 1", "A = 2")
    assert len(made.diff) == 4
    assert "secret" not in str(made.diff).replace(str(tmp_path), "")


def test_a_key_that_is_not_base64_is_refused_and_the_files_stay(role):
    replace(role, {"10": "old"})
    with pytest.raises(role.ModuleError) as raised:
        replace(role, {"10": "new"}, signing_key="plain")
    assert (raised.value.code, config(role)) == ("option_invalid", {"10": "old"})
