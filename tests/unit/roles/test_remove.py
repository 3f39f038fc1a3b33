import pytest

from plugins.module_utils.htcondor.changes import Changes
from tests.unit.roles.importing import import_module


@pytest.fixture
def role(tmp_path, monkeypatch):
    return import_module("htcondor_remove", monkeypatch, tmp_path / "node")


def test_a_link_goes_without_what_it_points_to(tmp_path):
    (tmp_path / "results").mkdir()
    (tmp_path / "results/out").touch()
    (tmp_path / "link").symlink_to(tmp_path / "results")
    changes = Changes()
    changes.remove(tmp_path / "link", tmp_path / "link")
    assert len(changes.diff) == 1
    assert (tmp_path / "results/out").exists()


def test_files_are_put_back_only_where_nothing_would_be_lost(role, tmp_path):
    aside = role.SET_ASIDE / tmp_path.relative_to("/")
    aside.mkdir(parents=True)
    for name in ("free", "free.1~", "taken"):
        (aside / name).write_text("set aside")
    (tmp_path / "taken").write_text("newer")
    role.put_back_set_aside(Changes())
    assert [(tmp_path / name).read_text() for name in ("free", "taken")] == ["set aside", "newer"]
    assert sorted(path.name for path in aside.iterdir()) == ["free.1~", "taken"]
