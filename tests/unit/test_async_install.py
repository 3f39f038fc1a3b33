"""Head starts, with this machine's shell in place of the nodes'."""

import os
import shutil
import signal
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest

from kiso_htcondor.apply import async_install
from kiso_htcondor.apply.async_install import AsyncInstalls
from kiso_htcondor.apply.work import Work
from kiso_htcondor.base.errors import UnreachableError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.model.login import SshLogin
from kiso_htcondor.model.steps import Step
from tests.live.lab import wait_until
from tests.stand_ins.nodes import make_node

pytestmark = pytest.mark.skipif(
    not (shutil.which("flock") and shutil.which("setsid")), reason="needs a node's tools"
)

MODULE = b"""echo $PPID $$ >>began; echo 'progress: old news' >&2
until [ -e ../go ]; do sleep 0.02; done
echo "it's $(umask)"; echo complaint >&2; exit 3
"""
COMMAND = "sh -c 'exec sh'"


class Nodes:
    """Each has a folder, in which its commands run."""

    def __init__(self, folder):
        self.folder, self.dead, self.asked = folder, set(), []

    def work(self, name, *earlier, version="24"):
        (self.folder / name).mkdir()
        steps = {**{step: {} for step in earlier}, Step.INSTALL: {"version": version}}
        return Work(make_node(name, "ssh", name, SshLogin(name)), "python3", steps)

    def host(self, node):
        def run(command, stdin):
            self.asked.append(node.name)
            if node.name in self.dead:
                raise UnreachableError("it is gone", "Find it.")
            return SimpleNamespace(status=self.run(node.name, command, stdin)[0])

        return SimpleNamespace(run=run)

    def run(self, name, command, stdin=MODULE):
        options = {"input": stdin, "capture_output": True, "umask": 0o022, "timeout": 60}
        done = subprocess.run(["sh", "-c", command], cwd=self.folder / name, **options)
        return done.returncode, done.stdout, done.stderr

    def began(self, name):
        file = self.folder / name / "began"
        return file.read_text().splitlines() if file.exists() else []

    def finish(self, starts, work):
        (self.folder / "go").touch()
        return self.run(work.node.name, starts.command_for(work, COMMAND, MODULE))


@pytest.fixture
def nodes(tmp_path, monkeypatch):
    monkeypatch.setattr(async_install, "FOLDER", "run folder")
    yield Nodes(tmp_path)
    (tmp_path / "go").touch()


def lead(nodes, *work):
    starts = AsyncInstalls(work, 1, nodes, Progress())
    assert starts.command_for(work[0], COMMAND, MODULE) == COMMAND
    return closing(starts)


def test_a_waiting_node_installs_once_and_its_task_gets_the_outcome(nodes):
    first, second = nodes.work("first"), nodes.work("second")
    with lead(nodes, first, second) as starts:
        wait_until(lambda: nodes.began("second"))
        assert nodes.finish(starts, second) == (3, b"it's 0022\n", b"complaint\n")
    assert len(nodes.began("second")) == 1
    assert [path.name for path in (nodes.folder / "second").iterdir()] == ["began"]


def test_an_async_install_that_was_killed_is_made_up_for(nodes):
    first, second = nodes.work("first"), nodes.work("second")
    with lead(nodes, first, second) as starts:
        [process_ids] = wait_until(lambda: nodes.began("second"))
        group = os.getpgid(int(process_ids.split()[1]))
        assert group != os.getpgrp()
        os.killpg(group, signal.SIGKILL)
        assert nodes.finish(starts, second)[:2] == (3, b"it's 0022\n")
    assert len(nodes.began("second")) == 2


def test_a_node_that_was_away_installs_in_its_turn(nodes):
    first, second = nodes.work("first"), nodes.work("second")
    nodes.dead.add("second")
    with lead(nodes, first, second) as starts:
        wait_until(lambda: nodes.asked)
        assert nodes.finish(starts, second)[:2] == (3, b"it's 0022\n")


def test_only_nodes_that_are_alike_and_ready_start_early(nodes):
    named = nodes.work("named", Step.HOST_NAME)
    others = nodes.work("other", version="25"), nodes.work("busy", Step.DRAIN)
    with lead(nodes, nodes.work("first"), named, *others, nodes.work("last")) as starts:
        starts.note_done(others[1], {Step.DRAIN})
        wait_until(lambda: nodes.began("last"))
        assert nodes.asked == ["last"]
        starts.note_done(named, {Step.HOST_NAME})
        wait_until(lambda: nodes.began("named"))
        assert nodes.asked == ["last", "named"]


@pytest.mark.parametrize(("workers", "order"), [(2, "acb"), (3, "abc")])
def test_in_a_large_pool_one_of_each_signature_goes_first(nodes, workers, order):
    work = [nodes.work("a"), nodes.work("b"), nodes.work("c", version="25")]
    with closing(AsyncInstalls(work, workers, nodes, Progress())) as starts:
        assert "".join(each.node.name for each in starts.order) == order
