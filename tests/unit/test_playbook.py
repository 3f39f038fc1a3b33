import json
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from kiso_htcondor.apply import playbook, process
from kiso_htcondor.apply.work import Work
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.model.steps import Step
from kiso_htcondor.remote.connect import Connections
from tests.live.lab import wait_until
from tests.stand_ins.nodes import as_declared, make_node


@pytest.mark.parametrize("ahead", [False, True])
def test_ansible_reaches_the_relay_under_a_tmpdir_too_long_for_a_socket(
    tmp_path, monkeypatch, ahead
):
    long = tmp_path / ("long" * 30)
    long.mkdir()
    monkeypatch.setenv("TMPDIR", str(long))
    monkeypatch.setattr(tempfile, "tempdir", None)
    absent = as_declared(make_node("node", "ssh", "127.0.0.1"))
    work = Work(absent, "python3", {Step.DRAIN: {"htcondor_service_state": "drained"}})

    with (
        closing(Connections()) as connections,
        closing(process.Ansible(tmp_path / "log")) as ansible,
    ):
        if ahead:
            ansible.load_ahead(3)
        plays = [playbook.apply([work], connections, Progress(), ansible) for _ in range(1 + ahead)]

    assert {outcomes["node"].error.cause for outcomes in plays} == {"the machine does not exist"}


LOAD_AHEAD = """
import os, pathlib, signal, sys
from kiso_htcondor.apply.process import Ansible
signal.signal(signal.SIGTERM, signal.SIG_IGN)  # so that Ansible misses it
ansible = Ansible(pathlib.Path(sys.argv[1]))
ansible.load_ahead(1)
print(ansible._ahead.folder, flush=True)
"""


@pytest.mark.parametrize("ending", ["ansible.close()", "os.kill(os.getpid(), 9)"])
def test_ansible_that_gets_no_play_leaves_nothing(tmp_path, ending):
    program = [sys.executable, "-c", LOAD_AHEAD + ending, tmp_path / "log"]
    done = subprocess.run(program, capture_output=True, text=True, timeout=120)
    folder = Path(done.stdout.strip())

    assert folder.name.startswith("kiso-htcondor-")
    assert wait_until(lambda: not folder.exists())


def test_ansible_takes_up_the_settings_that_keep_it_from_spinning(tmp_path):
    (tmp_path / "ansible.cfg").write_text(process._config_file(15))
    dump = [sys.executable, "-m", "ansible.cli.config", "dump", "--only-changed", "--format=json"]
    environment = process._environment(tmp_path)
    result = subprocess.run(dump, env=environment, input=b"", capture_output=True, check=True)
    settings = {item.get("name"): item.get("value") for item in json.loads(result.stdout)}
    assert settings["DEFAULT_INTERNAL_POLL_INTERVAL"] == 0.08
    assert settings["ANSIBLE_PIPELINING"] is True
