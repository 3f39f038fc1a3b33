"""Both directions, with this machine's shell and tar as the submit node."""

import contextlib
import os
import pwd
import random
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from kiso_htcondor.errors import InputError, StepError
from kiso_htcondor.progress import Progress
from kiso_htcondor.remote import host as host_module
from kiso_htcondor.remote.connect import host_at
from kiso_htcondor.remote.host import Host
from kiso_htcondor.runs import stored
from kiso_htcondor.runs.download import Download, Entry
from kiso_htcondor.runs.folder import read_folder
from kiso_htcondor.runs.output import Output, check_output
from kiso_htcondor.runs.transfer import Meter
from kiso_htcondor.runs.upload import upload
from tests.stand_ins.shell import ShellNode
from tests.stand_ins.ssh_server import SshServer, new_key, node_at

NAMES = ["-rf", "a b/c'd\"", "new\nline", "é/" + "long" * 50, "back\\slash", "$(id)", "[*]"]
LARGE = random.Random(1).randbytes(5 << 20)  # more than Edge takes in one call


@pytest.fixture(params=["streams", "calls"])
def host(request, tmp_path, monkeypatch):
    monkeypatch.setattr(host_module, "_as", lambda _, command: command)  # `runuser` needs root
    if request.param == "calls":
        yield Host(lambda: contextlib.nullcontext(ShellNode(tmp_path)))
        return
    (tmp_path / "home/.ssh").mkdir(parents=True)
    new_key(tmp_path / "home/.ssh/id_ed25519")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    server = SshServer(tmp_path / "server")
    with contextlib.closing(server), host_at(node_at(server).login) as host:
        yield host


@pytest.fixture
def world(host, tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "RUNS_FOLDER", str(tmp_path / "records"))
    laptop, node, record = tmp_path / "laptop", tmp_path / "runs/one", tmp_path / "records/one"
    laptop.mkdir()
    record.mkdir(parents=True)
    host.python = sys.executable
    about = stored.RunRecord("job.sub", False, [], str(node), str(laptop), ".")
    user = pwd.getpwuid(os.getuid()).pw_name
    run = stored.StoredRun("one", user, about, SimpleNamespace(name="head"), host)
    output, moved = Output(tmp_path / "out", "one"), []
    monkeypatch.setattr(Meter, "add", lambda _, size: moved.append(size))

    def send(*, submitted=True):
        moved.clear()
        upload(run, read_folder(laptop, ()), Progress())
        if submitted:
            (record / "run.json").touch()
        return sum(moved)

    def fetch(*more):
        moved.clear()
        where = {"record": str(record), "folder": str(node)}
        entries = run.call("run_records", "results", **where, since=None)["entries"]
        download = Download(run, output, Progress())
        download.fetch([*(Entry(*entry) for entry in entries), *more])
        return SimpleNamespace(size=sum(moved), **vars(download))

    return SimpleNamespace(**locals(), files=output.files)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def tree(folder):
    return {
        str(path.relative_to(folder)): (path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in folder.rglob("*")
    }


def test_a_folder_arrives_as_it_is_and_only_what_jobs_touch_comes_back(world):
    write(world.laptop, {name: name.encode() for name in NAMES} | {"large": LARGE, "none": b""})
    (world.laptop / "empty").mkdir()
    (world.laptop / "link").symlink_to("large")
    (world.laptop / "-rf").chmod(0o555)
    world.send()
    assert tree(world.node) == tree(world.laptop)
    assert (world.fetch().size, tree(world.files)) == (0, {})

    made = {f"made/{name}": b"x" for name in NAMES} | {"made/large": LARGE, "none": b"changed"}
    write(world.node, made)
    (world.node / "made/hard").hardlink_to(world.node / "made/-rf")
    assert not world.fetch().missing
    assert tree(world.files / "made") == tree(world.node / "made")
    assert {path.name for path in world.files.iterdir()} == {"made", "none"}
    assert world.fetch().size == 0


def test_only_edits_go_again_and_results_stay(world):
    write(world.laptop, {"same": LARGE, "edited": b"old", "gone": b"", "state": b"0", "mode": b""})
    world.send()
    write(world.node, {"state": b"1", "result": b"kept"})
    write(world.laptop, {"edited": b"new"})
    (world.laptop / "gone").unlink()
    (world.laptop / "mode").chmod(0o755)

    assert world.send() == len(b"new")
    assert ((world.node / "edited").read_text(), (world.node / "gone").exists()) == ("new", False)
    assert os.access(world.node / "mode", os.X_OK)
    world.fetch()
    assert {n: text for n, (_, text) in tree(world.files).items()} == {
        "state": b"1",
        "result": b"kept",
    }


@pytest.mark.parametrize("start", [LARGE[: 1 << 20], bytes(1 << 20)], ids=["same", "other"])
def test_the_start_of_a_file_is_kept_only_if_it_is_the_same(world, start):
    expected = len(LARGE) - len(start) * LARGE.startswith(start)
    write(world.laptop, {"in": LARGE})
    write(world.node, {"in": start, "stale/file": b"from an upload that was never submitted"})
    assert world.send() == expected
    assert tree(world.node) == tree(world.laptop)

    write(world.node, {"cut": LARGE, "grown": LARGE})
    Path(world.output.partial("cut")).write_bytes(start)
    write(world.files, {"grown": start})
    assert world.fetch().size == 2 * expected
    assert {content for _, content in tree(world.files).values()} == {LARGE}


def test_no_name_or_link_leads_out_of_the_results(world, tmp_path):
    write(world.laptop, {"input": b"mine"})
    world.send()
    links = {"up": "../laptop", "root": world.laptop, "here": ".", "in": world.node / "input"}
    for name, target in links.items():
        (world.node / name).symlink_to(target)
    (world.node / "round").symlink_to("here/../../laptop")
    os.mkfifo(world.node / "pipe")
    assert sorted(world.fetch().outward_links) == ["root", "round", "up"]
    assert (world.files / "in").readlink() == Path("input")

    for name in ("root", "in"):
        (world.node / name).unlink()
    write(world.node, {"root/input": b"theirs", "in": b"theirs"})
    (world.files / "root").symlink_to(world.laptop)
    names = ["../../laptop/input", str(world.laptop / "input")]
    assert list(world.fetch(*(Entry(n, "file", 1, 0, 0o644, "") for n in names)).missing) == names
    assert [path.read_text() for path in world.laptop.iterdir()] == ["mine"]
    assert (world.files / "root/input").read_text() == "theirs"
    assert not (world.files / "input").exists()


def test_a_result_that_cannot_be_placed_is_named_and_the_rest_arrive(world):
    world.send()
    write(world.node, {"a": b"1", "b": b"2"})
    write(world.files, {"a/mine": b""})
    assert list(world.fetch().missing) == ["a"]
    assert (world.files / "b").read_text() == "2"


def test_a_full_disk_here_is_an_error_and_not_a_missing_file(world):
    world.send()
    write(world.node, {"result": b"x" * 300_000})
    partial = Path(world.output.partial("result"))
    partial.symlink_to("/dev/full")
    with pytest.raises(StepError, match="disk is too full"):
        world.fetch()
    partial.unlink()
    assert world.fetch().size == 300_000


def test_an_output_folder_belongs_to_one_run(tmp_path):
    Output(tmp_path / "out", "one")
    check_output(tmp_path / "out", "one")
    write(tmp_path, {"files/input": b""})
    for path, words in [
        ("out", "run one"),
        (".", "replace its files"),
        ("files/input/x", "folder"),
    ]:
        with pytest.raises(InputError, match=words):
            check_output(tmp_path / path, "two")
