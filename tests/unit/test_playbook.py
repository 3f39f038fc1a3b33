import json
import subprocess
import sys
import tempfile
from contextlib import closing

from kiso_htcondor.apply import playbook
from kiso_htcondor.apply.work import Work
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.model.steps import Step
from kiso_htcondor.remote.connect import Connections
from tests.stand_ins.nodes import as_declared, make_node


def test_ansible_reaches_the_relay_under_a_tmpdir_too_long_for_a_socket(tmp_path, monkeypatch):
    long = tmp_path / ("long" * 30)
    long.mkdir()
    monkeypatch.setenv("TMPDIR", str(long))
    monkeypatch.setattr(tempfile, "tempdir", None)
    absent = as_declared(make_node("node", "ssh", "127.0.0.1"))
    work = Work(absent, "python3", {Step.DRAIN: {"htcondor_service_state": "drained"}})

    with closing(Connections()) as connections:
        outcomes = playbook.apply([work], connections, Progress(), tmp_path / "log")

    assert outcomes["node"].error.cause == "the machine does not exist"


def test_ansible_takes_up_the_settings_that_keep_it_from_spinning(tmp_path):
    (tmp_path / "ansible.cfg").write_text(playbook._config_file(15))
    dump = [sys.executable, "-m", "ansible.cli.config", "dump", "--only-changed", "--format=json"]
    environment = playbook._environment(tmp_path)
    result = subprocess.run(dump, env=environment, input=b"", capture_output=True, check=True)
    settings = {item.get("name"): item.get("value") for item in json.loads(result.stdout)}
    assert settings["DEFAULT_INTERNAL_POLL_INTERVAL"] == 0.08
    assert settings["ANSIBLE_PIPELINING"] is True
