"""The role's decisions. tests/live/packages has it with real apt and dnf."""

import json

import pytest

from plugins.module_utils.htcondor import pending
from plugins.module_utils.htcondor.errors import ModuleError
from plugins.module_utils.htcondor.packages import commands, node
from plugins.modules import htcondor_install as packages

Answer = commands.Answer
DONE, LOCKED = Answer(0, ""), Answer(100, "E: Could not get lock /x. It is held by process 0")
FLAKY = Answer(100, "E: Failed to fetch x  Connection reset")


@pytest.fixture(autouse=True)
def _in_a_folder_and_no_time(tmp_path, monkeypatch):
    monkeypatch.setattr(node, "RECORD", tmp_path / "packages.json")
    monkeypatch.setattr(pending, "PENDING", tmp_path / "pending")
    monkeypatch.setattr(commands, "LOCK_POLL", 0)
    monkeypatch.setattr(commands, "RETRY_PAUSES", (0, 0, 0))


@pytest.mark.parametrize(
    "answers",
    [
        [*[LOCKED] * 9, FLAKY, LOCKED, DONE],
        [FLAKY] * 4,
        [Answer(100, "E: Failed to fetch x  404  Not Found")],
        [Answer(100, "E: Failed to fetch x  because: SHA1 is not considered secure")],
        [Answer(100, "E: Unable to locate package x")],
    ],
)
def test_only_what_may_pass_is_tried_again(answers):
    left = iter(answers)
    assert commands.with_retries(left.__next__, "installing") == answers[-1]
    assert not list(left)


def test_a_lock_that_is_never_freed_and_a_full_disk_are_named(monkeypatch):
    monkeypatch.setattr(commands, "LOCK_PATIENCE", -1)
    with pytest.raises(ModuleError, match="process 0 has held the package lock"):
        commands.with_retries(lambda: LOCKED, "installing")
    with pytest.raises(ModuleError, match="the disk is full"):
        commands.with_retries(lambda: Answer(1, "No space left on device"), "installing")


def test_a_note_of_the_first_release_opens_whole():
    stored = {
        "format": 1,
        "source": "distro",
        "asked": ["a"],
        "packages": ["a", "b"],
        "files": ["c"],
    }
    node.RECORD.write_text(json.dumps(stored))
    assert node.PackageRecord.read() == node.PackageRecord("distro", {"a"}, {"a", "b"}, {"c"})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "damaged"),
        ("[]", "damaged"),
        ('{"format": 1}', "damaged"),
        ('{"format": 2}', "up to 1"),
    ],
)
def test_a_note_that_cannot_be_read_is_never_taken_as_empty(text, cause):
    node.RECORD.write_text(text)
    with pytest.raises(ModuleError, match=cause):
        node.PackageRecord.read()


def test_a_repository_that_fails_leaves_the_files_as_they_were(tmp_path):
    record, old, new = node.PackageRecord(), tmp_path / "old", tmp_path / "new"
    record.write_file(old, b"before")

    def change_and_fail():
        with record.undoing_files_on_failure():
            record.write_file(old, b"after")
            record.write_file(new, b"after")
            raise ModuleError("code", "unsigned", "")

    with pytest.raises(ModuleError):
        change_and_fail()
    assert (old.read_bytes(), new.exists()) == (b"before", False)
    assert node.PackageRecord.read().files == {str(old)}


class Manager:
    refresh_errors = ""

    def __init__(self, *versions):
        self.versions, self.retries = versions, True

    def installed(self):
        return {}

    def condor_versions(self):
        return self.versions

    def stop_retrying(self):
        self.retries = False

    def install(self, *_):
        raise ModuleError("code", "a download failed", "")


def installation(manager, releases=("*",), avoided=(), build=""):
    wanted = packages.Wanted(
        "present", "http://x.invalid", "25.0", releases, avoided, "", [], [], [], build
    )
    return packages.Installation(manager, node.PackageRecord(), wanted)


def test_the_newest_release_that_matches_and_is_not_avoided_is_chosen():
    manager = Manager("1:25.1.0-1", "25.0.12-1", "25.0.11-2", "25.0.11-1", "25.0.9-1")
    assert installation(manager, ["25.0.*"], ["25.0.12"]).choose_version() == "25.0.11-2"
    assert installation(manager).choose_version() == "1:25.1.0-1"
    with pytest.raises(ModuleError, match=r"matches 24\.\*"):
        installation(manager, ["24.*"]).choose_version()


def test_the_build_that_was_planned_is_taken_and_no_other():
    manager = Manager("25.0.15-1", "25.0.14-1")
    assert installation(manager, build="25.0.14-1").choose_version() == "25.0.14-1"
    with pytest.raises(ModuleError, match=r"25\.0\.16-1 was on offer"):
        installation(manager, build="25.0.16-1").choose_version()


@pytest.mark.parametrize(("build", "fetches"), [("", 1), ("25.0.15-1", 1), ("25.0.14-1", 0)])
def test_the_nodes_own_lists_are_fetched_unless_they_have_the_planned_build(build, fetches):
    own, fetched = installation(Manager(), build=build), []
    own.source = packages.DISTRO
    own.manager.refresh = lambda: fetched.append("25.0.15-1")
    own.manager.condor_versions = lambda: [*fetched, "25.0.14-1"]
    assert own.choose_version() == (build or "25.0.15-1")
    assert len(fetched) == fetches


def test_an_optional_package_that_fails_is_noted_and_stops_nothing():
    trying = installation(Manager())
    trying.try_installing(["curl"])
    assert trying.notes == ["curl is left out, and jobs cannot use it: a download failed"]
    assert node.PackageRecord.read().unavailable == {"curl"}
    assert not trying.manager.retries


@pytest.mark.parametrize("in_a_pool", [True, False])
def test_an_upgrade_notes_the_restart_before_it_begins(tmp_path, in_a_pool):
    if in_a_pool:
        (tmp_path / "node.json").touch()
    upgrade = installation(Manager("25.0.9-1"))
    upgrade.condor, upgrade.needs_source = "24.0.1-1", False
    with pytest.raises(ModuleError, match="a download failed"):
        upgrade.apply()
    assert [path.read_text() for path in tmp_path.glob("pending")] == ["restart"] * in_a_pool
