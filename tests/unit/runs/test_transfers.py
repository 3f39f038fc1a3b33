"""Both directions, with this machine's shell and tar as the submit node."""

import contextlib
import os
import pwd
import random
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from kiso_htcondor.base.errors import InputError, StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.on_node.files import Entry
from kiso_htcondor.remote import host as host_module
from kiso_htcondor.remote.connect import host_at
from kiso_htcondor.remote.host import Host
from kiso_htcondor.runs.fetch.download import Download
from kiso_htcondor.runs.project.scan import read_folder
from kiso_htcondor.runs.store import run as stored
from kiso_htcondor.runs.store.output import Output, check_output, reserved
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
            (record / "run.json").write_text("{}")
        return sum(moved)

    def fetch(*more):
        moved.clear()
        where = {"record": str(record), "folder": str(node)}
        answer = run.call("run_results", "main", **where, since=None)
        with output.turn():
            output.prune({name for name, *_ in answer["entries"]}.__contains__)
        entries = [*(Entry(*entry) for entry in answer["entries"]), *more]
        missing = Download(host, user, output, Progress()).fetch(entries)
        return SimpleNamespace(size=sum(moved), missing=missing | answer["missing"])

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
    links = {"up": "..", "root": world.laptop / "input", "here": ".", "in": world.node / "input"}
    for name, target in links.items():
        (world.node / name).symlink_to(target)
    (world.node / "round").symlink_to("here/../../laptop")
    os.mkfifo(world.node / "pipe")
    assert sorted(world.fetch().missing) == ["up"]
    assert not (world.files / "root").is_symlink()
    assert (world.files / "root").read_text() == "mine"
    assert (world.files / "in").readlink() == Path("input")

    for name in ("root", "in", "up"):
        (world.node / name).unlink()
    write(world.node, {"root/input": b"theirs", "in": b"theirs"})
    (world.files / "root").unlink()
    (world.files / "root").symlink_to(world.laptop)
    names = ["../../laptop/input", str(world.laptop / "input")]
    forged = [Entry(name, "file", 6, 0, 0o644, "", 0, f"{world.node}/in") for name in names]
    assert list(world.fetch(*forged).missing) == names
    assert [path.read_text() for path in world.laptop.iterdir()] == ["mine"]
    assert (world.files / "root/input").read_text() == "theirs"
    assert not (world.files / "input").exists()


def rewrite(path, content):
    """As `cp -p` or `rsync` may: with the size and the time that it had."""
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_file_rewritten_with_its_size_and_time_is_fetched(world):
    write(world.laptop, {"input": b"old", "touched": b"same"})
    world.send()
    write(world.node, {"result": b"one"})
    world.fetch()
    for name, content in {"input": b"new", "touched": b"same", "result": b"two"}.items():
        rewrite(world.node / name, content)
    world.fetch()
    assert {n: text for n, (_, text) in tree(world.files).items()} == {
        "input": b"new",
        "result": b"two",
    }
    assert not world.output.put_aside


@pytest.mark.parametrize("content", [b"0123", LARGE], ids=["small", "large"])
def test_no_edit_of_a_result_is_lost(world, content):
    world.send()
    write(world.node, dict.fromkeys(["longer", "shorter", "alike", "gone", "copied"], content))
    world.fetch()
    edits = {"longer": content + b"!", "shorter": content[:-1], "gone": b"mine", "own": b"notes"}
    write(world.files, edits)
    rewrite(world.files / "alike", alike := b"!" + content[1:])
    rewrite(world.files / "copied", content)
    (world.node / "gone").unlink()
    world.fetch()

    def contents(folder):
        return {name: text for name, (_, text) in tree(folder).items()}

    assert contents(world.files) == contents(world.node) | {"own": edits.pop("own")}
    assert contents(world.output.path / "set-aside/1") == edits | {"alike": alike}
    write(world.files, {"longer": b"again"})
    world.fetch()
    assert contents(world.output.path / "set-aside/2") == {"longer": b"again"}


def test_a_result_that_has_gone_leaves_no_empty_folder(world):
    world.send()
    write(world.node, {"source": b"1"})
    world.fetch(Entry("jobs/7.0/deep/x", "file", 1, 0, 0o644, "", 0, f"{world.node}/source"))
    world.fetch()
    assert list(tree(world.files)) == ["source"]


def test_a_folder_that_is_gone_from_the_node_is_not_an_empty_one(world):
    world.send()
    write(world.node, {"result": b"the only copy"})
    world.fetch()
    shutil.rmtree(world.node)
    with pytest.raises(StepError, match="cannot be used"):
        world.fetch()
    assert (world.files / "result").exists()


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


def test_an_output_folder_is_kept_for_a_run_before_its_jobs_are_queued(tmp_path):
    with reserved(tmp_path / "new/out"), pytest.raises(InputError, match="another run"):
        reserved(tmp_path / "new/out").__enter__()
    assert not (tmp_path / "new").exists()
