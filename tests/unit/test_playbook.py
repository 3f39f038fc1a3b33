import json
import subprocess
import sys

from kiso_htcondor.apply import playbook


def test_ansible_takes_up_the_settings_that_keep_it_from_spinning(tmp_path):
    (tmp_path / "ansible.cfg").write_text(playbook._config_file(15))
    dump = [sys.executable, "-m", "ansible.cli.config", "dump", "--only-changed", "--format=json"]
    environment = playbook._environment(tmp_path)
    result = subprocess.run(dump, env=environment, input=b"", capture_output=True, check=True)
    settings = {item.get("name"): item.get("value") for item in json.loads(result.stdout)}
    assert settings["DEFAULT_INTERNAL_POLL_INTERVAL"] == 0.08
    assert settings["ANSIBLE_PIPELINING"] is True
